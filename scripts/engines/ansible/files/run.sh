#!/bin/sh
# Installs the requirements and runs the playbook. The termination message tells the operator where it stopped.
set -eu
if [ "${1:-}" != masked ]; then
  # The mounted values are read once, so that Ansible and the mask have the same, whatever becomes of their Secrets.
  if [ -d /deployer/secrets ]; then (umask 077 && python3 /deployer/secret_vars.py >/scratch/secrets.json); fi
  exec python3 -E /deployer/masked.py /bin/sh "$0" masked
fi
# shellcheck source=scripts/engines/common/files/setup.sh
. /deployer/setup.sh
# shellcheck source=scripts/engines/ansible/files/ssh.sh
. /deployer/ssh.sh

cd "${DEPLOYER_DIRECTORY:-/workspace}"
# Ansible ignores a file that it finds by itself in a folder that anyone may write, as a volume is.
for config in "$PWD/ansible.cfg" /workspace/ansible.cfg; do
  if [ -z "${ANSIBLE_CONFIG:-}" ] && [ -f "$config" ]; then export ANSIBLE_CONFIG="$config"; fi
done
# Or Ansible would only warn, and the plays for the inventory's hosts would be skipped. A folder may hold only variables.
if [ -e "${DEPLOYER_INVENTORY:-}" ] && [ -n "$(find -L "$DEPLOYER_INVENTORY" -maxdepth 1 -type f ! -name '.*' ! -name '*.md')" ]; then
  export ANSIBLE_INVENTORY_UNPARSED_FAILED="${ANSIBLE_INVENTORY_UNPARSED_FAILED:-true}"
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
beside=$(dirname "$DEPLOYER_PLAYBOOK")
mkdir -p "$beside/callback_plugins" "$beside/vars_plugins"
cp /deployer/deployer_report.py "$beside/callback_plugins/"
cp /deployer/deployer_fields.py "$beside/vars_plugins/"
printf '%s\n' 'deployer_report*' 'deployer_fields*' 'deployer_inventory*' >>/workspace/.git/info/exclude || true

# ansible-core 2.19 cannot read an inventory file with a comma in its path. It gets a link that is still beside
# group_vars, and still has the ending that plugins go by.
if [ -f "${DEPLOYER_INVENTORY:-}" ] && [ -z "${DEPLOYER_INVENTORY##*,*}" ]; then
  ln -s "${DEPLOYER_INVENTORY%/*}" /scratch/inventory
  link=/scratch/inventory/deployer_inventory_$(printf %s "${DEPLOYER_INVENTORY##*/}" | tr , _)
  ln -s "$DEPLOYER_INVENTORY" "$link"
  DEPLOYER_INVENTORY=$link
fi

set -- -e @/deployer/fields.json
if [ -n "${DEPLOYER_PARAMETERS:-}" ]; then set -- "$@" -e "@$DEPLOYER_PARAMETERS"; fi
set -- "$@" -e @/deployer/values.json
if [ -f /scratch/secrets.json ]; then set -- "$@" -e @/scratch/secrets.json; fi
set -- "$@" -e @/deployer/resource.json
if [ -n "${DEPLOYER_INVENTORY:-}" ]; then set -- "$@" -i "$DEPLOYER_INVENTORY"; fi
export PYTHONUNBUFFERED=1 # or the items and retries of a task reach the log only when it has ended
run ansible-playbook "$@" "$DEPLOYER_PLAYBOOK"
