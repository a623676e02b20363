-- Makes a command of a function that may end its step. The failure is printed, and the command fails.
local step = require("lib.step")

---@param run fun(rt: Runtime, console: Console): boolean|number|{ exit: integer }
---@return fun(rt: Runtime, console: Console): boolean|number|{ exit: integer }
return function(run)
  return function(rt, console)
    local result, failure = step.try(run, rt, console)
    if failure then
      console.report(failure.message)
    end
    return result or false
  end
end
