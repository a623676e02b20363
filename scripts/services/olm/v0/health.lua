-- Whether an installation works. A CSV can be Succeeded while the rest of its plan, or a dependency, is not.
local Install = require("services.olm.install")
local blockers = require("services.olm.blockers")
local csvs = require("services.olm.v0.csvs")
local kinds = require("services.olm.v0.kinds")
local neighbours = require("services.olm.v0.neighbours")
local plans = require("services.olm.v0.plans")
local refusals = require("lib.refusals")
local step = require("lib.step")
local tables = require("lib.tables")

local check, fail, need, try = step.check, step.fail, step.need, step.try

local health = {}

-- Only OLM's resolver can tell which bundle satisfies these.
local OPAQUE = tables.set("olm.constraint olm.label.required")

---@param install Install
---@param subscription Object
---@param csv Object
local function check_plan(install, subscription, csv)
  local plan, failure = try(plans.that_installed, install, csv)
  check(not refusals.is_forbidden(failure) and failure or nil)
  if not plan then
    return
  end
  local has_succeeded, blocker =
    csvs.phase(csv) == "Succeeded", step.failure_of(plans.check, install, subscription, plan)
  if blocker and has_succeeded and not Install.is_managed(subscription) then
    -- The CSV works and the Subscription is somebody else's, who may have finished the failed plan's work by hand.
    return install:warn(blocker.message)
  end
  check(blocker)
  if has_succeeded and tables.dig(plan, "status", "phase") == "Installing" then
    plans.await(plan, csv.metadata.name)
  end
end

---Checks the operator's own CSV and its plan.
---@param install Install
---@param found Installation with a CSV
---@param present Object[] the CSVs of its namespace
function health.check_csv(install, found, present)
  local csv, namespace = assert(found.csv), found.namespace
  if found.subscription then
    check_plan(install, found.subscription, csv)
  end
  local previous, is_pending = csvs.predecessor(present, csv), csvs.phase(csv) == "Pending"
  if is_pending and previous and csvs.phase(previous) == "Failed" then
    local message = ("%s cannot start, as OLM replaces no CSV that has failed. %s."):format(
      csv.metadata.name,
      csvs.describe(previous)
    )
    local hint = "Delete the failed one, and the new one takes over: kubectl delete csv %s -n %s. Then rerun."
    blockers.stuck_briefly("UpgradeBlocked", message, hint:format(previous.metadata.name, namespace))
  elseif is_pending and not (found.subscription or csvs.copied_from(csv)) then
    local hint = "If a failed installation left it, delete it: kubectl delete csv %s -n %s. Then rerun."
    local message = csvs.describe(csv) .. ". It has no Subscription, and keeps a new one from resolving."
    blockers.stuck_briefly("CSVAbandoned", message, hint:format(csv.metadata.name, namespace))
  end
  csvs.check(csv)
end

---@param install Install
---@param csv Object
---@param requirement { type: string, value: any }
---@return boolean
local function provides(install, csv, requirement)
  if requirement.type == "olm.package.required" then
    return csvs.is_of_package(install.rt, csv, tostring(tables.dig(requirement, "value", "packageName")))
  elseif OPAQUE[requirement.type] then
    -- Only OLM can evaluate this requirement, so any CSV that OLM installed as a dependency counts as its provider.
    for _, subscription in ipairs(install:list(kinds.SUBSCRIPTION, { namespace = csv.metadata.namespace }) or {}) do
      if neighbours.is_generated(subscription) and csvs.is_of_package(install.rt, csv, subscription.spec.name) then
        return true
      end
    end
  end
  for _, property in ipairs(requirement.type == "olm.gvk.required" and csvs.properties(install.rt, csv) or {}) do
    if property.type == "olm.gvk" and tables.equal(property.value, requirement.value) then
      return true
    end
  end
  return false
end

---The CSVs that satisfy a requirement. A copy counts only where the namespace has none of its own.
---@param install Install
---@param namespace string
---@param requirement { type: string, value: any }
---@return Object[]
local function providers_of(install, namespace, requirement)
  local providers = {}
  for _, kind in ipairs({ csvs.ORIGINALS, csvs.COPIES }) do
    local present = not providers[1] and need(install:list(kind, { namespace = namespace })) or {}
    for _, csv in ipairs(present) do
      providers[#providers + 1] = provides(install, csv, requirement) and not csvs.successor(present, csv) and csv
        or nil
    end
  end
  return providers
end

---A required API with no provider is left to OLM, since something other than an operator may serve it.
---@param install Install
---@param csv Object
---@param seen table<string, true> the names of the CSVs that have been checked
local function check_dependencies(install, csv, seen)
  local name, namespace = csv.metadata.name, csv.metadata.namespace
  seen[name] = true
  for _, property in ipairs(csvs.properties(install.rt, csv)) do
    local kind = tables.dig(property, "type") or ""
    local is_requirement = OPAQUE[kind] or kind == "olm.package.required" or kind == "olm.gvk.required"
    local providers = is_requirement and providers_of(install, namespace, property) or {}
    if kind == "olm.package.required" and not providers[1] then
      local package = tables.dig(property, "value", "packageName")
      local message = ("%s needs the package %s, of which namespace %s has no CSV."):format(name, package, namespace)
      local hint =
        "Delete its Subscription there, if any, and add it to spec.operators with that namespace. Then rerun."
      blockers.stuck_briefly("DependencyMissing", message, hint)
    end
    for _, provider in ipairs(providers) do
      if not seen[provider.metadata.name] then
        blockers.preface(("%s needs %s."):format(name, provider.metadata.name), csvs.check, provider)
        check_dependencies(install, provider, seen)
      end
    end
  end
end

---Returns if the installation is healthy. While the operator is merely starting, a dependency that is stuck is named
---instead, since it may be the cause.
---@param install Install
---@param found Installation with a CSV
function health.check(install, found)
  local csv = assert(found.csv)
  local present = need(install:list(csvs.ORIGINALS, { namespace = csv.metadata.namespace }))
  local own = step.failure_of(health.check_csv, install, found, present) --[[@as Blocker?]]
  if own and (own.kind ~= "Waiting" or own.is_stuck or own.reason == "Installing") then
    fail(own)
  end
  local dependency = step.failure_of(check_dependencies, install, csv, {}) --[[@as Blocker?]]
  check(dependency and dependency.is_stuck and dependency or own or dependency)
end

return health
