#!/bin/sh
# Checks out the commit that the Deployment recorded, wherever its tag or branch has moved since.
set -eu
# shellcheck source=scripts/engines/ansible/files/setup.sh
. /deployer/setup.sh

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
