# shellcheck shell=bash
# How tools/demo looks: in colour on a terminal, and plain elsewhere or under NO_COLOR.

in_colour=0
if [[ -t 1 && -z ${NO_COLOR:-} && ${TERM:-dumb} != dumb ]]; then in_colour=1; fi

# styled CODES TEXT
styled() {
  if ((in_colour)); then printf '\e[%sm%s\e[0m' "$1" "$2"; else printf %s "$2"; fi
}

# The code for a background of '#RRGGBB', or for the nearest of 256 colours where the terminal may have no more.
background() {
  local red=$((16#${1:1:2})) green=$((16#${1:3:2})) blue=$((16#${1:5:2})) index=0 part
  case ${COLORTERM:-} in
  truecolor | 24bit) echo "48;2;$red;$green;$blue" ;;
  *)
    for part in $red $green $blue; do index=$((index * 6 + (part < 48 ? 0 : part < 115 ? 1 : (part - 35) / 40))); done
    echo "48;5;$((16 + index))"
    ;;
  esac
}

heading() { printf '\n%s\n' "$(styled 1 "$1")"; }
note() { echo "  $1"; }
indent() { sed 's/^/  /'; }

# banner_line COLOUR TEXT
banner_line() { note "$(styled "1;97;$(background "$1")" "[ $2 ]")"; }
