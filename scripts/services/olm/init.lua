-- Installs the entries of spec.operators through OLM v0 or v1. Each poll starts from what the cluster has, and finds
-- each operator in one of three states:
--
--   Ready       It is installed at a version that the entry accepts, and healthy.
--   Installing  It has a blocker that may clear. The blocker may name the one write that takes it further.
--   Failed      It is refused, or its blocker has lasted too long.
--
-- Inspecting an operator changes no installation, so nothing is installed while any of the entries is refused.
--
--   operators  what the controller calls: polls all the entries, makes their writes, and builds status
--   init       inspects one entry, through the OLM that has it
--   wanted     the entries, with their defaults
--   install    one entry during one poll, and its access to the cluster
--   blockers   the ways in which an inspection ends
--   sharing    other Deployments that want the same installation
--   config     the entry's `config`
--   v0/, v1/   the two OLMs
local blockers = require("services.olm.blockers")
local failures = require("lib.failures")
local refusals = require("lib.refusals")
local step = require("lib.step")
local tables = require("lib.tables")

local check, optional, try = step.check, step.optional, step.try

---@class Olm
---@field KIND table what a cluster serves if it has this OLM
---@field find fun(install: Install): table? an installation of the package that serves the entry
---@field converge fun(install: Install, found: table) returns if that is ready, and else ends with a blocker
---@field begin fun(install: Install) ends with the blocker whose write installs it, or with a refusal
---@field objects fun(install: Install): Object[] what `begin` creates, as far as that is known without a cluster

local olm = {}

---@type table<string, Olm>
local BY_NAME = { v0 = require("services.olm.v0"), v1 = require("services.olm.v1") }
local OTHER = { v0 = "v1", v1 = "v0" }

---The OLM that the entry names, else the first that the cluster serves.
---@param install Install
---@return "v0"|"v1"
local function choose(install)
  local asked, chosen = install.operator.olm, nil
  for _, name in ipairs(asked and { asked } or { "v0", "v1" }) do
    chosen = chosen or (optional(install.rt.kube.resource(BY_NAME[name].KIND)) and name)
  end
  if not chosen then
    local message = asked and ("The cluster does not serve OLM %s."):format(asked)
      or "The cluster serves neither OLM v0 nor OLM v1."
    blockers.refuse("NoOLM", message, "Install the Operator Lifecycle Manager. Then rerun.")
  end
  return assert(chosen)
end

---Both OLMs are searched, since the other may have the package already. The account needs rights only in the chosen
---one.
---@param install Install
local function inspect(install)
  local chosen = choose(install)
  local first = install.olm or chosen
  for _, name in ipairs({ first, OTHER[first] }) do
    local found, failure = try(BY_NAME[name].find, install)
    if found then
      install.olm = name
      return BY_NAME[name].converge(install, found)
    elseif name == chosen or not (failures.is_absence(failure) or refusals.is_forbidden(failure)) then
      check(failure)
    end
  end
  install.olm = chosen
  BY_NAME[chosen].begin(install)
end

---Runs a step, and gives the blocker that ends it. A failed request becomes one too.
---@param install Install
---@param call fun(install: Install)
---@return Blocker?
local function blocker_of(install, call)
  local failure = step.failure_of(call, install)
  if not failure or failure.kind == "Waiting" or failure.kind == "Refused" or failure.kind == "PolicyError" then
    return failure --[[@as Blocker?]]
  elseif failure.kind == "Conflict" or failure.kind == "AlreadyExists" or failure.kind == "NotFound" then
    return { kind = "Waiting", reason = "Changed", message = "Checking again: " .. failure.message }
  elseif failure.retryable or failure.message:find("is being terminated", 1, true) then
    return { kind = "Waiting", reason = "Retrying", message = "Will retry: " .. failure.message, is_stuck = true }
  end
  local explained = refusals.explain(failure, install.attempt.namespace, install.attempt:account())
  local hint = explained.hint or "Fix what the message names. Then rerun."
  return { kind = "Refused", reason = failure.kind, message = explained.message, hint = hint }
end

---Finds what keeps an operator from being ready, if anything.
---@param install Install gets its blocker
function olm.inspect(install)
  install.blocker = blocker_of(install, inspect)
end

---Makes the write that its blocker names, if any.
---@param install Install gets another blocker if that fails
function olm.act(install)
  local act = install.blocker and install.blocker.act
  install.blocker = act and blocker_of(install, act) or install.blocker
end

---What would be created in a cluster that has none of the operators.
---@param installs Install[]
---@return Object[]
function olm.objects(installs)
  local objects, seen = {}, {}
  for _, install in ipairs(installs) do
    local own = BY_NAME[install.operator.olm or "v0"].objects(install)
    for _, object in ipairs(tables.concat({ install:namespace_object() }, own)) do
      local key = ("%s %s %s"):format(object.kind, object.metadata.namespace, object.metadata.name)
      local exists = object.kind == "Namespace" and object.metadata.name == install.attempt.namespace
      objects[#objects + 1], seen[key] = not (seen[key] or exists) and install:prepare(object) or nil, true
    end
  end
  return objects
end

return olm
