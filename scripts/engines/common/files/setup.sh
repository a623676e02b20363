# shellcheck shell=sh
# Sourced by the checkout and the Ansible runner: sets up signals, a home, CAs and Git credentials, under any user id.

# Process 1 ignores a signal that it does not handle, and a shell handles none while a command is in the foreground.
trap 'kill ${!:-} 2>/dev/null || true; exit 143' TERM
run() {
  "$@" &
  wait $!
}

if [ "${HOME:-/}" = / ] || [ ! -w "$HOME" ]; then
  image_home=${HOME:-/}
  export HOME=/scratch/home
  mkdir -p "$HOME"
  # What the image keeps in its own home, such as collections, stays in reach.
  for folder in .ansible .local .ssh; do
    if [ -d "$image_home/$folder" ]; then cp -R "$image_home/$folder" "$HOME/" 2>/dev/null || true; fi
  done
fi
export USER="${USER:-$(id -un 2>/dev/null | grep -v '^[0-9]*$' || echo deployer)}"

if [ -f /deployer/ca.pem ]; then
  roots=$(mktemp /scratch/roots.XXXXXX)
  cat /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /deployer/ca.pem >"$roots" 2>/dev/null || true
  export GIT_SSL_CAINFO="$roots" SSL_CERT_FILE="$roots" REQUESTS_CA_BUNDLE="$roots" CURL_CA_BUNDLE="$roots"
fi

if [ -n "${https_proxy:-}${http_proxy:-}" ]; then
  no_proxy="${no_proxy:+$no_proxy,}${KUBERNETES_SERVICE_HOST:-localhost}"
  export no_proxy NO_PROXY="$no_proxy"
fi

# shellcheck source=scripts/engines/common/files/tidy.sh
. /deployer/tidy.sh
if [ -n "${GIT_PAT:-}" ]; then
  GIT_PAT=$(tidy "$GIT_PAT")
  GIT_USERNAME=$(tidy "${GIT_USERNAME:-}")
fi

export GIT_TERMINAL_PROMPT=0
if command -v git >/dev/null; then
  git config --global --replace-all safe.directory /workspace '^/workspace$'
  if [ -n "${GIT_PAT:-}" ]; then
    # Git asks this helper only for the one server, and the token stays in the environment.
    # shellcheck disable=SC2016
    git config --global "credential.$DEPLOYER_GIT_SERVER.helper" \
      '!f() { printf "username=%s\npassword=%s\n" "${GIT_USERNAME:-x-oauth-basic}" "$GIT_PAT"; }; f'
  fi
fi
