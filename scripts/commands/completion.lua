-- itz-deployer completion: each script asks `itz-deployer __complete`, so it never goes out of date.
local SCRIPT_BY_SHELL = {
  bash = [[
_itz_deployer() {
  local line
  COMPREPLY=()
  while read -r line; do
    case $line in
    :4) compopt +o default 2>/dev/null ;;
    :*) ;;
    *) COMPREPLY+=("$line") ;;
    esac
  done < <("${COMP_WORDS[0]}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _itz_deployer itz-deployer
]],
  fish = [[
complete -c itz-deployer -a '(itz-deployer __complete (commandline -opc)[2..] (commandline -ct | string collect -a) 2>/dev/null | string match -v ":*")'
]],
  zsh = [[
_itz_deployer() {
  local -a lines=("${(@f)$("$words[1]" __complete "${(@)words[2,CURRENT]}" 2>/dev/null)}")
  if test "$lines[-1]" = :0; then _files; else compadd -- "${(@)lines[1,-2]}"; fi
}
compdef _itz_deployer itz-deployer
]],
}

---@param _ Runtime
---@param console Console
---@return boolean
return function(_, console)
  local script = SCRIPT_BY_SHELL[console.argument]
  if script then
    console.print(script)
  else
    console.report("there is completion for bash, fish and zsh")
  end
  return script ~= nil
end
