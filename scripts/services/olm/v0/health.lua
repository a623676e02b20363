-- Whether an installation works. A CSV can be Succeeded while the rest of its plan, or a dependency, is not.
local Install = require("services.olm.install")
local csvs = require("services.olm.v0.csvs")
local hindrances = require("services.olm.hindrances")
local kinds = require("services.olm.v0.kinds")
local neighbours = require("services.olm.v0.neighbours")
local plans = require("services.olm.v0.plans")
local refusals = require("lib.refusals")
local tables = require("lib.tables")

local health = {}

-- Only OLM's resolver can tell which bundle satisfies these.
local OPAQUE = tables.set("olm.constraint olm.label.required")

---@param install Install
---@param found Installation with a Subscription and a CSV
---@return Failure?
local function check_plan(install, found)
  local subscription, csv = assert(found.subscription), assert(found.csv)
  local plan, failure = plans.that_installed(install, csv)
  if not plan then
    return not refusals.is_forbidden(failure) and failure or nil
  end
  failure = plans.trouble(install, subscription, plan)
  if failure and csvs.phase(csv) == "Succeeded" and not Install.is_managed(subscription) then
    install:warn(failure.message) -- its owner may have made up for that by hand
    return nil
  end
  local is_all_that_is_left = csvs.phase(csv) == "Succeeded" and tables.dig(plan, "status", "phase") == "Installing"
  return failure or is_all_that_is_left and plans.at_work(plan, csv.metadata.name) or nil
end

---The operator's own CSV, and what holds that up.
---@param install Install
---@param found Installation with a CSV
---@param present Object[] the CSVs of its namespace
---@return Failure?
function health.of_csv(install, found, present)
  local csv, namespace = assert(found.csv), found.namespace
  local previous, failure = csvs.predecessor(present, csv), found.subscription and check_plan(install, found)
  if failure or csvs.phase(csv) ~= "Pending" then
    return failure or csvs.health(csv)
  elseif previous and csvs.phase(previous) == "Failed" then
    local message = "%s cannot start, as OLM replaces no CSV that has failed. %s."
    local hint = "Delete the failed one, and the new one takes over: kubectl delete csv %s -n %s. Then rerun."
    return hindrances.doubt(
      "UpgradeBlocked",
      message:format(csv.metadata.name, csvs.describe(previous)),
      hint:format(previous.metadata.name, namespace)
    )
  elseif not (found.subscription or csvs.copied_from(csv)) then
    local hint = "If a failed installation left it, delete it: kubectl delete csv %s -n %s. Then rerun."
    local message = csvs.describe(csv) .. ". It has no Subscription, and keeps a new one from resolving."
    return hindrances.doubt("CSVAbandoned", message, hint:format(csv.metadata.name, namespace))
  end
  return csvs.health(csv)
end

---@param install Install
---@param csv Object
---@param requirement { type: string, value: any }
---@return boolean
local function provides(install, csv, requirement)
  if requirement.type == "olm.package.required" then
    return csvs.is_of_package(install.rt, csv, tostring(tables.dig(requirement, "value", "packageName")))
  elseif OPAQUE[requirement.type] then -- so it may be any that OLM has subscribed to as a dependency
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
---@return Object[]? providers
---@return Failure? failure
local function providers_of(install, namespace, requirement)
  local providers = {}
  for _, kind in ipairs({ csvs.ORIGINALS, csvs.COPIES }) do
    local present, failure = install:list(kind, { namespace = namespace })
    for _, csv in ipairs(present or {}) do
      local is_provider = provides(install, csv, requirement) and not csvs.successor(assert(present), csv)
      providers[#providers + 1] = is_provider and csv or nil
    end
    if failure or providers[1] then
      return present and providers, failure
    end
  end
  return providers
end

---OLM itself checks that a required API exists, which something other than an operator may serve.
---@param install Install
---@param csv Object
---@param seen table<string, true> the names of the CSVs that have been checked
---@return Failure?
local function check_dependencies(install, csv, seen)
  local name, namespace = csv.metadata.name, csv.metadata.namespace
  seen[name] = true
  for _, property in ipairs(csvs.properties(install.rt, csv)) do
    local kind, providers, failure = tables.dig(property, "type") or "", nil, nil
    if OPAQUE[kind] or kind == "olm.package.required" or kind == "olm.gvk.required" then
      providers, failure = providers_of(install, namespace, property)
    end
    if providers and not providers[1] and kind == "olm.package.required" then
      local package = tables.dig(property, "value", "packageName")
      local message = ("%s needs the package %s, of which namespace %s has no CSV."):format(name, package, namespace)
      local hint =
        "Delete its Subscription there, if any, and add it to spec.operators with that namespace. Then rerun."
      failure = hindrances.doubt("DependencyMissing", message, hint)
    end
    for _, provider in ipairs(providers or {}) do
      if not (failure or seen[provider.metadata.name]) then
        failure = hindrances.preface(("%s needs %s."):format(name, provider.metadata.name), csvs.health(provider))
          or check_dependencies(install, provider, seen)
      end
    end
    if failure then
      return failure
    end
  end
end

---A dependency in trouble is told of first, since it may be why the operator does not start.
---@param install Install
---@param found Installation with a CSV
---@return Failure?
function health.check(install, found)
  local csv = assert(found.csv)
  local present, failure = install:list(csvs.ORIGINALS, { namespace = csv.metadata.namespace })
  if not present then
    return failure
  end
  local own = health.of_csv(install, found, present) --[[@as Hindrance?]]
  if own and (own.kind ~= "Waiting" or own.is_trouble or own.reason == "Installing") then
    return own
  end
  local dependency = check_dependencies(install, csv, {}) --[[@as Hindrance?]]
  return dependency and dependency.is_trouble and dependency or own or dependency
end

return health
