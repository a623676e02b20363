local merge = require("scripts.lib.tables").merge
local shell = require("spec.support.shell")

---Runs make as a user would, and not as a child of `make test`.
---@param arguments string[]
---@param env? table<string, string|false>
---@return string output
return function(arguments, env)
  local unset = {}
  for name in
    ("MAKEFLAGS MAKELEVEL IMG RUNNER_IMG TOOLS_IMG BASE_IMAGE PLATFORM OVERLAY COMPONENTS DESTDIR"):gmatch("%S+")
  do
    unset[name] = false
  end
  local options = { env = merge(unset, env), timeout = 300 }
  return shell.run(shell.words({ "make", "--silent", "--no-print-directory" }, arguments), options)
end
