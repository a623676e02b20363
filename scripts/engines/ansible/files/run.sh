#!/bin/sh
# Installs the requirements and runs the playbook. The termination message tells the operator where it stopped.
set -eu
if [ "${1:-}" != masked ]; then
  # The mounted values are read once, so that Ansible and the mask have the same, whatever becomes of their Secrets.
  if [ -d /deployer/secrets ]; then (umask 077 && python3 /deployer/secret_vars.py >/scratch/secrets.json); fi
  exec python3 -E /deployer/masked.py /bin/sh "$0" masked
fi
# shellcheck source=scripts/engines/ansible/files/setup.sh
. /deployer/setup.sh

cd "${DEPLOYER_DIRECTORY:-/workspace}"
# Ansible ignores a file that it finds by itself in a folder that anyone may write, as a volume is.
for config in "$PWD/ansible.cfg" /workspace/ansible.cfg; do
  if [ -z "${ANSIBLE_CONFIG:-}" ] && [ -f "$config" ]; then export ANSIBLE_CONFIG="$config"; fi
done
# The default is in the home that /etc/passwd names, and this user may have no entry there.
if ! id -un >/dev/null 2>&1 || [ "$HOME" = /scratch/home ]; then
  export ANSIBLE_REMOTE_TMP="${ANSIBLE_REMOTE_TMP:-/tmp/.ansible-$USER}"
fi

if [ -n "${DEPLOYER_REQUIREMENTS:-}" ]; then
  echo requirements >/dev/termination-log
  # Galaxy goes by the file's ending.
  requirements=$DEPLOYER_REQUIREMENTS
  case $requirements in *.yml | *.yaml) ;; *) cp "$requirements" "$requirements.yml" && requirements=$requirements.yml ;; esac
  run ansible-galaxy install -r "$requirements"
  : >/dev/termination-log
fi

# A plugin beside the playbook is loaded whatever ansible.cfg says.
plugins=$(dirname "$DEPLOYER_PLAYBOOK")/callback_plugins
mkdir -p "$plugins"
cp /deployer/deployer_report.py "$plugins/"
echo 'deployer_report*' >>/workspace/.git/info/exclude || true

set -- -e @/deployer/fields.json
if [ -n "${DEPLOYER_PARAMETERS:-}" ]; then set -- "$@" -e "@$DEPLOYER_PARAMETERS"; fi
set -- "$@" -e @/deployer/values.json
if [ -f /scratch/secrets.json ]; then set -- "$@" -e @/scratch/secrets.json; fi
set -- "$@" -e @/deployer/resource.json
if [ -n "${DEPLOYER_INVENTORY:-}" ]; then set -- "$@" -i "$DEPLOYER_INVENTORY"; fi
run ansible-playbook "$@" "$DEPLOYER_PLAYBOOK"
