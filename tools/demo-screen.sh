# shellcheck shell=bash
# How tools/demo looks: in colour on a terminal, and plain elsewhere or under NO_COLOR.

declare -A shown=() # the last state of "phase NAME" and "banner NAME"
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

# show_change phase NAME PHASE MESSAGE, or show_change banner NAME COLOUR TEXT. A repeated state prints nothing.
show_change() {
  local kind=$1 name=$2 state=$3 text=$4
  [[ ${shown[$kind $name]:-} != "$state" ]] || return 0
  shown[$kind $name]=$state
  printf '  %3d s  ' $SECONDS
  if [[ $kind == phase ]]; then
    printf '%-18s %s %s\n' "$name" "$(styled 1 "$(printf %-9s "$state")")" "$text"
  else
    printf '%-18s %s\n' "console banner" "$(styled "1;97;$(background "$state")" "[ $text ]")"
  fi
}
