# shellcheck shell=sh
# Sourced by clone.sh: checks out a commit with its LFS files and its submodules. Git would fetch those from any host,
# and leaves a pointer or an empty folder for some that it does not fetch, so each is handled here.

export GIT_HTTP_LOW_SPEED_LIMIT=1 GIT_HTTP_LOW_SPEED_TIME=60 GIT_LFS_SKIP_SMUDGE=1

# stage WORD PATH: tells the operator what has failed, if the script ends now.
stage() {
  subject=$PWD/$2
  printf '%s %s' "$1" "${subject#/workspace/}" >/dev/termination-log
}

refuse() {
  printf '%s\n' "$1" >&2
  exit 1
}

# Nothing has run yet, so a transient fault is worth a few more tries.
persist() { "$@" || { sleep 2 && "$@"; } || { sleep 5 && "$@"; }; }

# Sets scheme, host, port and rest from an HTTP(S) URL, without its user.
split_url() {
  case $1 in
  https://*/*) scheme=https port=443 ;;
  http://*/*) scheme=http port=80 ;;
  *) refuse "The URL is not an HTTP(S) or SSH one with a path." ;;
  esac
  rest=${1#*://}
  host=${rest%%/*} rest=${rest#*/}
  host=$(printf %s "${host##*@}" | tr '[:upper:]' '[:lower:]')
  case $host in *\]) ;; *:*) port=${host##*:} host=${host%:*} ;; esac
  case $host in '' | *[!][a-z0-9.:_-]*) refuse "The URL has no valid host." ;; esac
  case $port in '' | *[!0-9]*) refuse "The URL has no valid port." ;; esac
}

# resolve URL PARENT: prints the HTTP(S) URL that a submodule's stands for. The pod has a token and no key for Git, so
# an SSH URL is read as the web address of the same repository.
resolve() (
  url=$1 parent=${2%/}
  case $url in
  ./* | ../*)
    while :; do
      case $url in
      ./*) url=${url#./} ;;
      ../*) url=${url#../} parent=${parent%/*} ;;
      *) break ;;
      esac
    done
    url=$parent/$url
    ;;
  ssh://*/*) url=$(over_https "${url#ssh://}" /) ;;
  *://*) ;;
  *:*) url=$(over_https "$url" :) ;;
  esac
  split_url "$url"
  # Git gets the parts that were checked, so it cannot read another host out of the URL.
  case $scheme:$port in https:443 | http:80) ;; *) host=$host:$port ;; esac
  printf '%s://%s/%s' "$scheme" "$host" "$rest"
)

# over_https ADDRESS SEPARATOR
over_https() (
  name=${1%%"$2"*} path=${1#*"$2"}
  name=${name##*@}
  split_url "https://${name%%:*}/"
  server=https://$host name=$host
  split_url "$DEPLOYER_GIT_URL"
  if [ "$host" = "$name" ]; then server=$scheme://$host:$port; fi
  printf '%s/%s' "$server" "${path#/}"
)

# check_host URL [HOST:PORT]: the host must be among those of the setting gitHosts, or be that one.
check_host() (
  split_url "$1"
  set -f
  for entry in ${DEPLOYER_GIT_HOSTS:-} ${2:-}; do
    case $entry in *\]) entry="$entry:*" ;; *:*) ;; *) entry="$entry:*" ;; esac
    # The brackets of an IPv6 address are no part of a glob.
    glob=$(printf %s "${entry%:*}" | sed 's/[][]/\\&/g')
    # shellcheck disable=SC2254
    case $host in $glob) case $port in ${entry##*:}) exit 0 ;; esac ;; esac
  done
  refuse "$host:$port is not among the hosts in the setting gitHosts."
)

first_lfs_pointer() {
  pointers=$(git -c core.quotePath=false grep -I -l '^version https://git-lfs.github.com/spec/' -- ':(attr:filter=lfs)') ||
    [ $? = 1 ] || exit
  printf '%s\n' "$pointers" | sed -n 1p
}

# fetch_lfs_files URL
fetch_lfs_files() {
  pointer=$(first_lfs_pointer)
  [ -n "$pointer" ] || return 0
  stage no-git-lfs "$pointer"
  git lfs install --local --skip-repo >/dev/null
  stage lfs-url "$pointer"
  endpoint=$(resolve "$(git lfs env | sed -n 's/^Endpoint=\([^ ]*\).*/\1/p')" "$1") # .lfsconfig may name another
  split_url "$1"
  check_host "$endpoint" "$host:$port"
  git config lfs.url "$endpoint"
  stage lfs "$pointer"
  persist git lfs pull --include= --exclude= || echo "Git LFS has failed." >&2
  pointer=$(first_lfs_pointer)
  if [ -n "$pointer" ]; then stage lfs "$pointer" && exit 1; fi
}

# check_out_submodule PARENT_URL PATH COMMIT
check_out_submodule() {
  stage submodule-url "$2"
  key=$(git config --file .gitmodules --name-only --fixed-value --get-regexp '^submodule\..*\.path$' "$2" | tail -n 1)
  if [ "$(git config --file .gitmodules "${key%.path}.update" 2>/dev/null)" = none ]; then
    rmdir -- "$2" # Ansible would take an empty folder for a role with no task
    return
  fi
  url=$(git config --file .gitmodules "${key%.path}.url" 2>/dev/null) || refuse ".gitmodules has no URL for it."
  url=$(resolve "$url" "$1")
  check_host "$url"
  stage submodule "$2"
  check_out "$PWD/$2" "$url" "$3"
}

# Not every server sends a commit by its id.
fetch() { git fetch --quiet --depth 1 origin "$1" || git fetch --quiet --tags origin; }

# check_out FOLDER URL COMMIT
check_out() (
  cd "$1" || exit
  git -c init.defaultBranch=main init --quiet
  git remote add origin "$2"
  persist fetch "$3"
  git -c advice.detachedHead=false checkout --quiet "$3"
  fetch_lfs_files "$2"
  tab=$(printf '\t')
  git ls-files --stage -z | tr '\0' '\n' | sed -n 's/^160000 //p' | while IFS= read -r entry; do
    check_out_submodule "$2" "${entry#*"$tab"}" "${entry%% *}"
  done
  : >/dev/termination-log
)
