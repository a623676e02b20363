#!/bin/sh
# Checks out the commit that the Deployment recorded, wherever its tag or branch has moved since.
set -eu
if [ "${1:-}" != masked ] && command -v python3 >/dev/null; then
  exec python3 -E /deployer/masked.py /bin/sh "$0" masked
fi
# shellcheck source=scripts/engines/ansible/files/setup.sh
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

export GIT_HTTP_LOW_SPEED_LIMIT=1 GIT_HTTP_LOW_SPEED_TIME=60

fetch() {
  # Not every server sends a commit by its id.
  run git fetch --quiet --depth 1 origin "$DEPLOYER_COMMIT" ||
    run git fetch --quiet --tags origin
}

git -c init.defaultBranch=main init --quiet /workspace
git remote add origin "$DEPLOYER_GIT_URL"
# Nothing has run yet, so a passing fault is worth a few more tries.
fetch || { sleep 2 && fetch; } || { sleep 5 && fetch; }
git -c advice.detachedHead=false checkout --quiet "$DEPLOYER_COMMIT"
echo "Checked out $DEPLOYER_COMMIT"
