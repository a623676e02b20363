-- Calls the hooks of site.lua, and checks what they return. A hook's wait, denial or failure ends the step. A hook that
-- raises or returns nonsense raises here, and `hooks.guard` turns that into a failure.
local exports = require("lib.exports")
local public = require("lib.public")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local check, fail, need, wait = step.check, step.fail, step.need, step.wait

local hooks = {}

local LONGEST_WAIT = 30 -- seconds until a hook is asked again
local HOLD_TYPES = { wait = "string", after = "number" }
local VERDICT_TYPES = tables.merge(HOLD_TYPES, { warn = "string", deny = "string" })
local RETRY_AFTER = 10 -- a hook that loops holds up everyone for a second, so it is not hurried

---@type Site
local site = require("site")
if type(site) ~= "table" then
  error("site.lua:1: it must return a table of hooks", 0)
end
exports.check("site.lua", site, public.SITE_TYPES)
if site.controllers and next(site.controllers) and not site.controllers[1] then
  error("site.lua:1: controllers must be a list of controllers", 0)
end

local line_of = {}
for name, hook in pairs(site) do
  if type(hook) == "function" then
    local path, line = defined_at(hook)
    line_of[name] = ("%s:%d"):format(path or "site.lua", line or 1)
  end
end

hooks.can_mutate, hooks.can_notify = site.mutate ~= nil, site.notify ~= nil

---@type Controller[]
hooks.controllers = site.controllers or {}

---@param message any
---@return Failure
function hooks.policy_error(message)
  local words = type(message) == "table" and rawget(message, "message") or message
  words = type(words) == "string" and words or "an error that is not text was raised"
  return { kind = "PolicyError", retryable = true, after = RETRY_AFTER, message = words }
end

---Like `step.try`, for policy that may be a site's. An error, a loop or a lack of memory becomes the failure PolicyError.
---@generic T
---@param rt Runtime
---@param call fun(...): T, Failure?
---@param ... any its arguments
---@return T? result
---@return Failure? failure
function hooks.guard(rt, call, ...)
  local succeeded, result, failure = rt.guard(step.try, call, ...)
  if not succeeded then
    return nil, hooks.policy_error(result)
  elseif failure ~= nil and type(tables.dig(failure, "message")) ~= "string" then
    return nil, hooks.policy_error("a function returned a failure that is not a table with a message")
  end
  return result, failure
end

---@param rt Runtime
---@param name string
---@param deployment Deployment
---@param ... any
---@return any result
---@return Failure? failure
local function call(rt, name, deployment, ...)
  if not site[name] then
    return nil
  end
  local result, failure = site[name](rt, tables.copy(rt, deployment), ...)
  if failure == nil or tables.dig(failure, "kind") == "InProgress" then
    return result, failure
  end
  local words = tables.dig(failure, "message") or failure
  return nil, hooks.policy_error(("%s: %s: %s"):format(line_of[name], name, words))
end

---@param name string
---@param expected string
local function reject(name, expected)
  error(("%s: %s must return %s"):format(line_of[name], name, expected), 0)
end

---Without the site's policy, its denials, its freezes and its children would be skipped.
---@param rt Runtime
local function wait_until_loaded(rt)
  if rt.policy.fault then
    wait("The site's policy is not loaded: " .. rt.policy.fault, step.WATCHED, "PolicyError")
  end
end

---@param verdict any
---@param type_by_key table<string, string>
---@return boolean
local function is_verdict(verdict, type_by_key)
  for key, value in pairs(type(verdict) == "table" and verdict or { verdict }) do
    if type(value) ~= type_by_key[key] then
      return false
    end
  end
  return not (verdict and verdict.after and not (verdict.wait and verdict.after >= 0))
end

---@param verdict Verdict?
local function wait_if_asked(verdict)
  if verdict and verdict.wait then
    local after = math.min(math.max(verdict.after or LONGEST_WAIT, 0.1), LONGEST_WAIT)
    wait("Held by policy: " .. verdict.wait, after, "PolicyWait")
  end
end

---@param rt Runtime
---@param attempt Attempt
function hooks.admit(rt, attempt)
  wait_until_loaded(rt)
  if not site.admit then
    return
  end
  local verdict, failure = hooks.guard(rt, call, rt, "admit", attempt.deployment, attempt)
  if not is_verdict(verdict, VERDICT_TYPES) then
    reject("admit", 'nothing, { warn = "why" }, { deny = "why" } or { wait = "why", after = seconds }')
  end
  verdict = verdict or {}
  -- A release that cannot be read is no error of the hook's, and a slow Git host is no ground for a denial.
  local unread = attempt.release_failure
  if unread and (failure or (verdict.deny and (unread.retryable or unread.kind == "InProgress"))) then
    fail(unread)
  end
  if verdict.warn then
    attempt:warn("PolicyWarning", verdict.warn)
  end
  if verdict.deny then
    fail({
      kind = "PolicyDenied",
      category = "PolicyDenied",
      message = "Denied by policy: " .. verdict.deny,
      hint = "Ask the cluster's administrator about the site's policy.",
    })
  end
  wait_if_asked(verdict)
  check(failure)
end

---@param rt Runtime
---@param attempt Attempt of a Deployment that is being deleted
function hooks.teardown(rt, attempt)
  wait_until_loaded(rt)
  local verdict = need(call(rt, "teardown", attempt.deployment))
  if not is_verdict(verdict, HOLD_TYPES) then
    reject("teardown", 'nothing or { wait = "why", after = seconds }')
  end
  wait_if_asked(verdict)
end

---@param rt Runtime
---@param deployment Deployment
---@param known string[] the names of the engines
---@return string? engine nothing for the default
function hooks.route(rt, deployment, known)
  local name = need(call(rt, "route", deployment))
  if name ~= nil and not tables.index_of(known, name) then
    reject("route", "nothing or one of " .. table.concat(known, ", "))
  end
  return name
end

---@param object Object
---@return table
local function identity(object)
  return {
    object.apiVersion,
    object.kind,
    tables.dig(object, "metadata", "namespace"),
    tables.dig(object, "metadata", "name"),
  }
end

---@param rt Runtime
---@param deployment Deployment
---@param object Object edited in place
---@return Failure?
function hooks.mutate(rt, deployment, object)
  if not site.mutate then
    return nil
  end
  for key, value in pairs(object) do -- parts may be shared, with each other or with the spec
    object[key] = tables.copy(rt, value)
  end
  local before = identity(object)
  local result, failure = call(rt, "mutate", deployment, object)
  if result ~= nil and result ~= object then
    reject("mutate", "nothing: it edits the object that it is given")
  elseif not tables.equal(identity(object), before) then
    error(line_of.mutate .. ": mutate must not change an object's apiVersion, kind, namespace or name", 0)
  end
  return failure
end

---Whether only `postDeployment` decides what follows a success.
---@param rt Runtime
---@return boolean
function hooks.chains_by_default(rt)
  return not site.chain and not rt.policy.fault
end

---@param rt Runtime
---@param deployment Deployment
---@return Child[]? children nothing for the default
function hooks.chain(rt, deployment)
  wait_until_loaded(rt)
  local children = need(call(rt, "chain", deployment))
  local seen = { [deployment.metadata.name] = true }
  for key, child in pairs(type(children) == "table" and children or { children }) do
    local name = text.given(tables.dig(child, "name"))
    local follows_on = key == 1 or (math.type(key) == "integer" and key > 1 and children[key - 1] ~= nil)
    if not follows_on or not name or seen[name] or type(child.spec) ~= "table" then
      reject("chain", "nothing or a list of { name, spec }, with no gaps and each with a new name")
    end
    seen[name or ""] = true
  end
  return children
end

---@param rt Runtime
---@param deployment Deployment
---@param from Phase
---@param to Phase
---@return Failure? failure as the hook returned it, or PolicyError if it raised
function hooks.notify(rt, deployment, from, to)
  if site.notify then
    return (select(2, hooks.guard(rt, site.notify, rt, tables.copy(rt, deployment), from, to)))
  end
end

return hooks
