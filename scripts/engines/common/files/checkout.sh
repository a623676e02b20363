# shellcheck shell=sh
# Sourced by clone.sh: checks out a commit with its LFS files and its submodules. Git would fetch those from any host, so
# it gets the URLs that the operator has checked. It may leave a pointer or an empty folder, so both are looked for.

export GIT_HTTP_LOW_SPEED_LIMIT=1 GIT_HTTP_LOW_SPEED_TIME=60 GIT_LFS_SKIP_SMUDGE=1
TAB=$(printf '\t')

# stage WORD PATH: tells the operator what has failed, if the script ends now.
stage() {
  subject=$PWD/$2
  printf '%s %s' "$1" "${subject#/workspace/}" >/dev/termination-log
}

# Nothing has run yet, so a transient fault is worth a few more tries.
persist() { "$@" || { sleep 2 && "$@"; } || { sleep 5 && "$@"; }; }

first_lfs_pointer() {
  pointers=$(git -c core.quotePath=false grep -I -l '^version https://git-lfs.github.com/spec/' -- ':(attr:filter=lfs)') ||
    [ $? = 1 ] || exit
  printf '%s\n' "$pointers" | sed -n 1p
}

# fetch_lfs_files SERVER: its URL, or why it may not be used.
fetch_lfs_files() {
  pointer=$(first_lfs_pointer)
  [ -n "$pointer" ] || return 0
  stage no-git-lfs "$pointer"
  git lfs install --local --skip-repo >/dev/null
  stage lfs-url "$pointer"
  case $1 in http://* | https://*) ;; *) printf '%s\n' "$1" >&2 && exit 1 ;; esac
  git config lfs.url "$1"
  stage lfs "$pointer"
  persist git lfs pull --include= --exclude= || echo "Git LFS has failed." >&2
  pointer=$(first_lfs_pointer)
  if [ -n "$pointer" ]; then stage lfs "$pointer" && exit 1; fi
}

# check_out_submodule PATH
check_out_submodule() {
  while IFS=$TAB read -r url commit lfs_server folder; do
    if [ "$folder" = "$PWD/$1" ]; then
      stage submodule "$1"
      check_out "$folder" "$url" "$commit" "$lfs_server"
      return
    fi
  done </deployer/submodules
  stage submodule-url "$1"
  key=$(git config --file .gitmodules --name-only --fixed-value --get-regexp '^submodule\..*\.path$' "$1" | tail -n 1)
  [ -n "$key" ] && [ "$(git config --file .gitmodules "${key%.path}.update")" = none ] || exit 1
  rmdir -- "$1" # Ansible would take an empty folder for a role with no task
}

# Not every server sends a commit by its id.
fetch() { git fetch --quiet --depth 1 origin "$1" || git fetch --quiet --tags origin; }

# check_out FOLDER URL COMMIT LFS_SERVER
check_out() (
  cd "$1" || exit
  git -c init.defaultBranch=main init --quiet
  git remote add origin "$2"
  persist fetch "$3"
  git -c advice.detachedHead=false checkout --quiet "$3"
  fetch_lfs_files "$4"
  git ls-files --stage -z | tr '\0' '\n' | sed -n "s/^160000 [^$TAB]*$TAB//p" | while IFS= read -r path; do
    check_out_submodule "$path"
  done
  : >/dev/termination-log
)
