#!/bin/sh
# Runs main.py under masked.py, which keeps the Secrets' values out of the log and the termination message.
set -eu
if [ "${1:-}" != masked ]; then
  if ! helm version --short | grep -q '^v4\.' || ! command -v kubectl >/dev/null || ! python3 -c 'str | None'; then
    echo "image The image needs Helm 4, kubectl, and Python 3.10 or later." >/dev/termination-log
    exit 1
  fi
  # The mounted values are read once, so that Helm and the mask have the same, whatever becomes of their Secrets.
  if [ -d /deployer/secrets ]; then (umask 077 && cp -RL /deployer/secrets/. /scratch/secrets); fi
  exec python3 -E /deployer/masked.py /bin/sh "$0" masked
fi
# shellcheck source=scripts/engines/common/files/setup.sh
. /deployer/setup.sh
exec python3 -E -u /deployer/main.py
