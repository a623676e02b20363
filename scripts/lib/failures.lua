local tables = require("lib.tables")

local failures = {}

---The hint for a fault in a file of the release.
failures.FIX_THE_FILE = "Fix the file, and release it again."

---The hint for a fault that can be fixed without a new release.
failures.FIX_AND_RERUN = "Fix what the message names, then: kubectl deployer rerun NAME."

---The same failure, with what was being done in front of its message. The first category and hint given stay.
---@param failure Failure?
---@param doing string
---@param category FailureCategory
---@param hint? string
---@return Failure
function failures.explain(failure, doing, category, hint)
  assert(failure)
  return tables.merge({ category = category, hint = hint }, failure, { message = doing .. ": " .. failure.message })
end

---An object that a spec names may be created just after the spec, as when a folder is applied.
---@param failure Failure that of reading it
---@return Failure failure transient if the object is absent
function failures.allow_late(failure)
  return failure.kind == "NotFound" and tables.merge(failure, { retryable = true }) or failure
end

---A permanent fault in what a user wrote.
---@param message string
---@param hint? string
---@return Failure
function failures.config(message, hint)
  return { kind = "Invalid", category = "ConfigError", retryable = false, message = message, hint = hint }
end

---Something that has to happen first, and for which there is no deadline.
---@param message string
---@param after? number seconds until the next poll, in case no watch tells of it
---@param reason? string CamelCase, for the conditions
---@return Failure
function failures.waiting(message, after, reason)
  return { kind = "Waiting", retryable = false, message = message, after = after or 5, reason = reason }
end

---Whether it only says that there is no such object, as when its whole kind is not installed.
---@param failure Failure?
---@return boolean
function failures.is_absence(failure)
  return failure ~= nil and (failure.kind == "NotFound" or failure.kind == "NoSuchKind")
end

---The same failure, or nil if it only says that the object or its kind does not exist.
---@param failure Failure?
---@return Failure?
function failures.unless_absent(failure)
  return not failures.is_absence(failure) and failure or nil
end

return failures
