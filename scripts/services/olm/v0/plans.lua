-- Follows a Subscription to its InstallPlan, and approves the plan if all of it is wanted. One plan covers every
-- Subscription of a namespace.
local conditions = require("lib.conditions")
local failures = require("lib.failures")
local hindrances = require("services.olm.hindrances")
local kinds = require("services.olm.v0.kinds")
local neighbours = require("services.olm.v0.neighbours")
local tables = require("lib.tables")
local text = require("lib.text")

local plans = {}

local AFTER_FAILURE = "Mend the cause, and delete the InstallPlan and the Subscription. Then rerun."
local FAILED_CONDITIONS = {
  { "BundleUnpackFailed", "OLM cannot unpack the bundle", "Check the bundle's image, and the Job that unpacks it." },
  { "InstallPlanFailed", "The InstallPlan failed", AFTER_FAILURE },
  { "InstallPlanMissing", "The InstallPlan is gone", "Delete the Subscription. Then rerun." },
}

---@param subscription Object
---@param field string
---@return string?
local function shown(subscription, field)
  return text.given(tables.dig(subscription, "status", field))
end

---@param subscription Object
---@return Hindrance?
local function failed_resolution(subscription)
  local condition, namespace = conditions.holding(subscription, "ResolutionFailed"), subscription.metadata.namespace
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
    local condition = conditions.holding(subscription, case[1])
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
  local name = tables.dig(neighbours.last_planned(install, subscription), "status", "installPlanRef", "name")
  if not name then
    return nil
  end
  local plan, failure = install.kube.get(tables.merge(kinds.PLAN, { namespace = install.home, name = name }))
  return plan, failures.unless_absent(failure)
end

---OLM keeps a waiting plan whatever becomes of the channel, the catalog or a neighbour, and plans anew once it is gone.
---@param install Install
---@param plan Object
---@return Hindrance
local function replan(install, plan)
  return hindrances.wait("Resolving", ("Having OLM replace InstallPlan %s."):format(plan.metadata.name), function()
    return (select(2, install.kube.delete(plan, { resource_version = plan.metadata.resourceVersion })))
  end)
end

---@param install Install
---@param plan Object
---@return boolean
local function predates_the_wait(install, plan)
  local started, time = tables.dig(install.before, "startedAt"), install.rt.time
  return not started or time.parse(plan.metadata.creationTimestamp) < time.parse(started)
end

---@param install Install
---@param subscription Object
---@param plan Object
---@param name string the CSV in it that is wanted
---@return Failure
local function approve(install, subscription, plan, name)
  local has_leftovers, failure = neighbours.review(install, subscription, plan)
  if has_leftovers then
    return replan(install, plan)
  elseif failure and failure.reason == "SharedInstallPlan" and not neighbours.are_told(install, subscription, name) then
    local message = ("Telling the namespace's other operators that %s is wanted."):format(name)
    return hindrances.wait("Consenting", message, function()
      return install:patch(subscription, neighbours.consent(install, name))
    end)
  end
  local message = ("InstallPlan %s installs %s."):format(plan.metadata.name, name)
  local approving = hindrances.wait("Installing", message, function()
    return install:patch(plan, nil, { approved = true })
  end)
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
    local doing = conditions.holding(subscription, "BundleUnpacking") and "OLM is unpacking %s."
      or "Waiting for OLM to plan %s."
    return failure or plans.failure(subscription) or hindrances.wait("Resolving", doing:format(goal))
  end
  local phase, title =
    tables.dig(plan, "status", "phase"), ("InstallPlan %s/%s"):format(install.home, plan.metadata.name)
  if phase == "Failed" then
    local cause = hindrances.cause(conditions.find(plan, "Installed") or plan.status)
    return hindrances.refuse("InstallPlanFailed", ("%s failed%s."):format(title, cause), AFTER_FAILURE)
  elseif plan.spec.approved then
    return hindrances.wait("Installing", ("InstallPlan %s installs %s."):format(plan.metadata.name, name))
  elseif phase ~= "RequiresApproval" then
    return hindrances.wait("Resolving", ("Waiting for OLM to plan %s."):format(goal))
  elseif leads_there(name) then
    return approve(install, subscription, plan, name)
  elseif predates_the_wait(install, plan) then
    return replan(install, plan)
  end
  return hindrances.doubt(
    "UnwantedInstallPlan",
    ("%s is not approved: it installs %s, and %s is wanted."):format(title, name, goal),
    "The catalog does not lead to the wanted version. Ask for the one that it offers, then rerun."
  )
end

return plans
