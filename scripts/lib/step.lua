-- How bundled code ends a step early, so that its usual path reads straight down.
--
-- `need`, `check`, `fail` and `wait` raise, and the nearest `try` returns what they raised as `nil, failure`. Whatever a
-- site or the runtime calls is wrapped in `public`, and so never raises a failure. A bug is not caught here.
local failures = require("lib.failures")

local step = {}

---As the `after` of a wait: a watch tells of its end, so nothing polls.
step.WATCHED = math.huge

local Ended = {
  __tostring = function(ended)
    return "a step ended outside `try`: " .. ended.failure.message
  end,
}

---Ends the step with a failure.
---@param failure Failure
function step.fail(failure)
  error(setmetatable({ failure = failure }, Ended))
end

---Ends the step until something else has happened. A wait has no deadline.
---@param message string what it waits for
---@param after? number seconds until the next poll, in case no watch tells of it
---@param reason? string CamelCase, for the conditions
function step.wait(message, after, reason)
  step.fail(failures.waiting(message, after, reason))
end

---Ends the step if there is a failure.
---@param failure Failure?
function step.check(failure)
  if failure then
    step.fail(failure)
  end
end

---The result of a call such as `need(rt.kube.get(ref))`. Its failure ends the step.
---@generic T
---@param result T?
---@param failure Failure?
---@param ... any further results, which are dropped
---@return T
function step.need(result, failure, ...) -- luacheck: no unused args
  step.check(failure)
  return result
end

---Like `need`, but an object or a kind that does not exist is nil.
---@generic T
---@param result T?
---@param failure Failure?
---@param ... any further results, which are dropped
---@return T?
function step.optional(result, failure, ...) -- luacheck: no unused args
  step.check(failures.unless_absent(failure))
  return result
end

---@param returned boolean
---@param ... any the results, or what was raised
---@return any ...
local function outcome(returned, ...)
  if returned then
    return ...
  end
  local raised = ...
  if getmetatable(raised) ~= Ended then
    error(raised, 0)
  end
  return nil, raised.failure
end

---Runs a step, and gives its results, or `nil` and the failure that ended it.
---@generic T
---@param call fun(...): T
---@param ... any its arguments
---@return T? result
---@return Failure? failure
function step.try(call, ...)
  return outcome(pcall(call, ...))
end

---Runs a step that has no result.
---@param call function
---@param ... any its arguments
---@return Failure? failure what ended it early
function step.failure_of(call, ...)
  local _, failure = step.try(call, ...)
  return failure
end

---The same step as a function that returns `result` or `nil, failure`.
---@generic F: function
---@param call F
---@return F
function step.public(call)
  return function(...)
    return outcome(pcall(call, ...))
  end
end

return step
