-- Follows a Subscription to its InstallPlan, and approves the plan if all of it is wanted. One plan covers every
-- Subscription of a namespace.
local catalog = require("services.olm.v0.catalog")
local conditions = require("lib.conditions")
local failures = require("lib.failures")
local hindrances = require("services.olm.hindrances")
local kinds = require("services.olm.v0.kinds")
local sharing = require("services.olm.sharing")
local tables = require("lib.tables")
local text = require("lib.text")

local plans = {}

---On a Subscription: the CSV that its Deployment wants next, which tells the neighbours that they may approve it.
plans.CONSENT = "techzone.ibm.com/next-csv"

local AFTER_FAILURE = "Mend the cause, and delete the InstallPlan and the Subscription. Then rerun."
local FAILED_CONDITIONS = {
  { "BundleUnpackFailed", "OLM cannot unpack the bundle", "Check the bundle's image, and the Job that unpacks it." },
  { "InstallPlanFailed", "The InstallPlan failed", AFTER_FAILURE },
  { "InstallPlanMissing", "The InstallPlan is gone", "Delete the Subscription. Then rerun." },
}

---@param subscription Object
---@param name string
---@return Condition?
local function holding(subscription, name)
  local condition = conditions.find(subscription, name)
  return condition and condition.status == "True" and condition or nil
end

---@param subscription Object
---@param field string
---@return string?
local function shown(subscription, field)
  return text.given(tables.dig(subscription, "status", field))
end

---@param subscription Object
---@return Hindrance?
local function failed_resolution(subscription)
  local condition, namespace = holding(subscription, "ResolutionFailed"), subscription.metadata.namespace
  local hindrance = tables.dig(condition, "reason") == "ConstraintsNotSatisfiable" and hindrances.doubt
    or hindrances.trouble
  return condition
    and hindrance(
      "ResolutionFailed",
      ("OLM cannot resolve the Subscriptions of namespace %s%s."):format(namespace, hindrances.cause(condition)),
      "One bad Subscription or catalog fails all those of a namespace. Mend the one that is named, then rerun."
    )
end

---@param subscription Object
---@return Hindrance?
function plans.failure(subscription)
  for _, case in ipairs(FAILED_CONDITIONS) do
    local condition = holding(subscription, case[1])
    if condition then
      return hindrances.doubt(case[1], ("%s%s."):format(case[2], hindrances.cause(condition)), case[3])
    end
  end
end

---@param install Install
---@param subscription Object
---@return Object? plan
---@return Failure? failure
function plans.of(install, subscription)
  local name = tables.dig(subscription, "status", "installPlanRef", "name")
  if not name then
    return nil
  end
  local plan, failure = install.kube.get(tables.merge(kinds.PLAN, { namespace = install.home, name = name }))
  return plan, not failures.is_absence(failure) and failure or nil
end

---A neighbour's CSV in a plan. Its status may lag behind the plan, and then its catalog tells.
---@param install Install
---@param neighbour Object
---@param names string[]
---@return string? name
---@return Failure? failure
local function part_of(install, neighbour, names)
  local next_csv, installed = shown(neighbour, "currentCSV"), shown(neighbour, "installedCSV")
  if next_csv ~= installed and tables.index_of(names, next_csv) then
    return next_csv
  elseif not names[2] then
    return nil
  end
  local bundles, failure = catalog.bundles(install, neighbour.spec.name, neighbour.metadata.namespace)
  for _, name in ipairs(bundles and names or {}) do
    if assert(bundles)[name] and name ~= installed then
      return name
    end
  end
  return nil, failure
end

---Consent to an upgrade lapses when its Deployment stops, as on a cancellation.
---@param install Install
---@param neighbour Object
---@param name string
---@return boolean
local function consents(install, neighbour, name)
  return tables.dig(neighbour, "metadata", "annotations", plans.CONSENT) == name
    and (
      not shown(neighbour, "installedCSV")
      or tables.find(sharing.others(install, neighbour), "is_pending", true) ~= nil
    )
end

---What no Subscription accounts for is a dependency, and an Automatic Subscription wants whatever comes.
---@param install Install
---@param neighbour Object
---@param plan Object
---@return Failure?
local function objection(install, neighbour, plan)
  if neighbour.spec.installPlanApproval ~= "Manual" then
    return nil
  end
  local name, failure = part_of(install, neighbour, plan.spec.clusterServiceVersionNames)
  local is_new = tables.dig(neighbour, "metadata", "annotations", plans.CONSENT)
    and not shown(neighbour, "installedCSV")
  if name and not consents(install, neighbour, name) then
    local message =
      "InstallPlan %s/%s waits for approval: it would also install %s for Subscription %s, which nobody asked for."
    return hindrances.trouble(
      "SharedInstallPlan",
      message:format(install.home, plan.metadata.name, name, neighbour.metadata.name),
      "Approve the plan yourself if all of it is wanted, or give the operator a namespace of its own."
    )
  elseif is_new and not (name or failure) then -- once this one is installed, its upgrades would be in that one's plan
    return hindrances.wait("Resolving", ("Waiting for a plan that covers %s too."):format(neighbour.spec.name))
  end
  return failure
end

---@param install Install
---@param subscription Object
---@param plan Object
---@param name string the CSV in it that is wanted
---@return Failure
local function approve(install, subscription, plan, name)
  local neighbours, failure = install:list(kinds.SUBSCRIPTION, { namespace = install.home })
  for _, neighbour in ipairs(neighbours or {}) do
    if neighbour.metadata.name ~= subscription.metadata.name then
      failure = failure or objection(install, neighbour, plan)
    end
  end
  local is_recorded = tables.dig(subscription, "metadata", "annotations", plans.CONSENT) == name
  if failure and failure.reason == "SharedInstallPlan" and not is_recorded then
    return hindrances.wait(
      "Consenting",
      ("Telling the namespace's other operators that %s is wanted."):format(name),
      function()
        return install:patch(subscription, { [plans.CONSENT] = name })
      end
    )
  end
  local approving = hindrances.wait(
    "Installing",
    ("InstallPlan %s installs %s."):format(plan.metadata.name, name),
    function()
      return install:patch(plan, nil, { approved = true })
    end
  )
  approving.approves = true
  return failure or approving
end

---@param install Install
---@param subscription Object
---@param goal string the CSV to reach
---@param leads_there fun(name: string): boolean
---@return Failure
function plans.follow(install, subscription, goal, leads_there)
  local name = shown(subscription, "currentCSV")
  local plan, failure = plans.of(install, subscription)
  failure = failure or failed_resolution(subscription)
  local is_planned = name ~= shown(subscription, "installedCSV")
    and tables.index_of(tables.dig(plan, "spec", "clusterServiceVersionNames"), name)
  if failure or not (plan and name and is_planned) then
    local doing = holding(subscription, "BundleUnpacking") and "OLM is unpacking %s." or "Waiting for OLM to plan %s."
    return failure or plans.failure(subscription) or hindrances.wait("Resolving", doing:format(goal))
  end
  local phase, title =
    tables.dig(plan, "status", "phase"), ("InstallPlan %s/%s"):format(install.home, plan.metadata.name)
  if phase == "Failed" then
    local cause = hindrances.cause(conditions.find(plan, "Installed") or plan.status)
    return hindrances.refuse("InstallPlanFailed", ("%s failed%s."):format(title, cause), AFTER_FAILURE)
  elseif plan.spec.approved then
    return hindrances.wait("Installing", ("InstallPlan %s installs %s."):format(plan.metadata.name, name))
  elseif not leads_there(name) then
    return hindrances.doubt(
      "UnwantedInstallPlan",
      ("%s is not approved: it installs %s, and %s is wanted."):format(title, name, goal),
      "The catalog leads past the wanted version. Ask for the one that it offers, then rerun."
    )
  elseif phase ~= "RequiresApproval" then
    return hindrances.wait("Resolving", ("Waiting for OLM to plan %s."):format(goal))
  end
  return approve(install, subscription, plan, name)
end

return plans
