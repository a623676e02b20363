local shell = require("spec.support.shell")

---Runs make as a user would, and not as a child of `make test`.
---@param arguments string[]
---@param env? table<string, string|false>
---@return string output
return function(arguments, env)
  local options = { env = {}, timeout = 300 }
  for name in ("MAKEFLAGS MAKELEVEL IMG RUNNER_IMG BASE_IMAGE OVERLAY COMPONENTS DESTDIR"):gmatch("%S+") do
    options.env[name] = false
  end
  for name, value in pairs(env or {}) do
    options.env[name] = value
  end
  return shell.run(shell.words({ "make", "--silent", "--no-print-directory" }, arguments), options)
end
