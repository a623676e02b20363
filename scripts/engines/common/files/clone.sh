#!/bin/sh
# Checks out the commit that the Deployment recorded, wherever its tag or branch has moved since.
set -eu
if [ "${1:-}" != masked ] && command -v python3 >/dev/null; then
  exec python3 -E /deployer/masked.py /bin/sh "$0" masked
fi
# shellcheck source=scripts/engines/common/files/setup.sh
. /deployer/setup.sh

# The image in the setting gitImage need not have Python. Git itself prints no password, so only a line that has the
# token or a proxy's URL, or that the server wrote, can hold a secret.
show_safe_lines() {
  while IFS= read -r line; do
    case $line in remote:* | *"${GIT_PAT:-remote:}"* | *://*@*) line="<redacted>" ;; esac
    printf '%s\n' "$line"
  done </scratch/clone.log
}
if [ "${1:-}" != masked ]; then
  exec 2>/scratch/clone.log
  trap show_safe_lines EXIT
fi

# shellcheck source=scripts/engines/common/files/checkout.sh
. /deployer/checkout.sh

# The Ansible runner has this copy as its /etc/passwd, so that it can add the user that it runs as.
cat /etc/passwd >/scratch/passwd || true
run check_out /workspace "$DEPLOYER_GIT_URL" "$DEPLOYER_COMMIT" "$DEPLOYER_LFS_SERVER"
echo "Checked out $DEPLOYER_COMMIT"
