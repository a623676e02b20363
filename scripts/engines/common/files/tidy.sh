# shellcheck shell=sh
# Prints a token or a user name as the operator reads it: without the BOM, blanks and line break that editors add.
# A control character inside it would end a line of Git's credential protocol, and Git would print the rest.
tidy() (
  LC_ALL=C
  value=${1#"$(printf '\357\273\277')"}
  value=${value#"${value%%[![:space:]]*}"}
  value=${value%"${value##*[![:space:]]}"}
  case $value in *[[:cntrl:]]*)
    echo "The Git token or user name has a line break or another control character in it." >&2
    exit 1
    ;;
  esac
  printf %s "$value"
)
