# shellcheck shell=sh
# Sourced by run.sh: gives the user an entry in /etc/passwd, and the files of spec.ansible.sshSecret.

# ssh refuses to run for a user with no entry. It looks for ~/.ssh in the entry's home, as Ansible does for ~/.ansible.
# The file is mounted at /etc/passwd, so it is rewritten in place.
uid=$(id -u)
others=$(grep -v "^[^:]*:[^:]*:$uid:" /scratch/passwd) || true
printf '%s:x:%s:%s::%s:/bin/sh\n%s\n' "$USER" "$uid" "$(id -g)" "$HOME" "$others" >/scratch/passwd
folder=$HOME/.ssh
if [ "$uid" = 0 ]; then folder=~root/.ssh; fi # a privileged pod keeps the image's file

# ssh rejects a key with a BOM, with CRLF or with no last newline.
as_ssh_reads() {
  LC_ALL=C sed "1s/^$(printf '\357\273\277')//; s/^[[:space:]]*//; s/[[:space:]]*\$//; /./,\$!d"
  echo
}

if [ -n "${DEPLOYER_SSH_KEY:-}" ]; then
  echo ssh-key >/dev/termination-log
  mkdir -p "$folder"
  # ssh takes a key of any type under this name, whatever options or configuration file the playbook gives it.
  rm -f "$folder/id_rsa" "$folder/id_rsa.pub"
  (umask 077 && printf %s "$DEPLOYER_SSH_KEY" | as_ssh_reads >"$folder/id_rsa")
  unset DEPLOYER_SSH_KEY
  if command -v ssh-keygen >/dev/null; then ssh-keygen -y -P '' -f "$folder/id_rsa" >/dev/null; fi
  : >/dev/termination-log
fi
if [ -f /deployer/known_hosts ]; then
  mkdir -p "$folder"
  { echo && as_ssh_reads </deployer/known_hosts; } >>"$folder/known_hosts"
fi
