-- Installs operators through either OLM. Each look starts from what the cluster has, so it can be repeated.
local failures = require("lib.failures")
local hindrances = require("services.olm.hindrances")
local refusals = require("lib.refusals")
local tables = require("lib.tables")

---@class Olm
---@field KIND table what a cluster serves if it has this OLM
---@field find fun(install: Install): table?, Failure? an installation of the package that bears on the entry
---@field converge fun(install: Install, found: table): Failure? why that is not yet what is wanted
---@field begin fun(install: Install): Failure how to install it
---@field objects fun(install: Install): Object[] what `begin` creates, as far as that is known without a cluster

local olm = {}

---@type table<string, Olm>
local BY_NAME = { v0 = require("services.olm.v0"), v1 = require("services.olm.v1") }
local OTHER = { v0 = "v1", v1 = "v0" }

---@param install Install
---@return string? name
---@return Failure? failure
local function choose(install)
  local asked = install.operator.olm
  for _, name in ipairs(asked and { asked } or { "v0", "v1" }) do
    local served, failure = install.rt.kube.resource(BY_NAME[name].KIND)
    if not failures.is_absence(failure) then
      return served and name, failure
    end
  end
  local message = asked and ("The cluster does not serve OLM %s."):format(asked)
    or "The cluster serves neither OLM v0 nor OLM v1."
  return nil, hindrances.refuse("NoOLM", message, "Install the Operator Lifecycle Manager. Then rerun.")
end

---The other OLM may have the package already. An account need not be able to look there.
---@param install Install
---@return Failure?
local function inspect(install)
  local chosen, failure = choose(install)
  if not chosen then
    return failure
  end
  local first = install.olm or chosen
  for _, name in ipairs({ first, OTHER[first] }) do
    local found, problem = BY_NAME[name].find(install)
    if found then
      install.olm = name
      return BY_NAME[name].converge(install, found)
    elseif problem and (name == chosen or not (failures.is_absence(problem) or refusals.is_forbidden(problem))) then
      return problem
    end
  end
  install.olm = chosen
  return BY_NAME[chosen].begin(install)
end

---@param install Install
---@param failure Failure?
---@return Hindrance?
local function as_hindrance(install, failure)
  if not failure or failure.kind == "Waiting" or failure.kind == "Refused" or failure.kind == "PolicyError" then
    return failure --[[@as Hindrance?]]
  elseif failure.kind == "Conflict" or failure.kind == "AlreadyExists" or failure.kind == "NotFound" then
    return hindrances.wait("Changed", "Looking again: " .. failure.message)
  elseif failure.retryable or failure.message:find("is being terminated", 1, true) then
    return hindrances.trouble("Retrying", "Will retry: " .. failure.message)
  end
  local explained = refusals.explain(failure, install.attempt.namespace, install.attempt:account())
  local hint = explained.hint or "Mend what the message names. Then rerun."
  return hindrances.refuse(failure.kind, explained.message, hint)
end

---What keeps an operator from being ready. It changes no installation: a hindrance's `act` does.
---@param install Install
---@return Hindrance?
function olm.inspect(install)
  return as_hindrance(install, inspect(install))
end

---@param install Install
---@param hindrance Hindrance
---@return Hindrance
function olm.act(install, hindrance)
  return as_hindrance(install, hindrance.act and hindrance.act()) or hindrance
end

---What a cluster that has none of the operators would be given.
---@param installs Install[]
---@return Object[]? objects
---@return Failure? failure
function olm.objects(installs)
  local objects, seen = {}, {}
  for _, install in ipairs(installs) do
    local own = BY_NAME[install.operator.olm or "v0"].objects(install)
    for _, object in ipairs(tables.concat({ install:namespace_object() }, own)) do
      local key = ("%s %s %s"):format(object.kind, object.metadata.namespace, object.metadata.name)
      local prepared, failure = install:prepare(object)
      if failure then
        return nil, failure
      end
      local exists = object.kind == "Namespace" and object.metadata.name == install.attempt.namespace
      objects[#objects + 1], seen[key] = not (seen[key] or exists) and prepared or nil, true
    end
  end
  return objects
end

return olm
