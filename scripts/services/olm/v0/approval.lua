-- Follows a Subscription to its next InstallPlan, and approves the plan if all of it is wanted and harms nobody.
local conditions = require("lib.conditions")
local elsewhere = require("services.olm.v0.elsewhere")
local hindrances = require("services.olm.hindrances")
local neighbours = require("services.olm.v0.neighbours")
local plans = require("services.olm.v0.plans")
local resolution = require("services.olm.v0.resolution")
local tables = require("lib.tables")
local text = require("lib.text")

local approval = {}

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
  elseif failure then
    return failure.reason == "Resolving" and resolution.trouble(install, subscription) or failure
  end
  failure = elsewhere.review(install, subscription, plan)
  if failure then
    return failure
  end
  elsewhere.announce(install, plan)
  local approving = plans.at_work(plan, name, function()
    return install:patch(plan, nil, { approved = true })
  end)
  approving.approves = true
  return approving
end

---A plan that is there outranks the Subscription's conditions, which OLM leaves behind.
---@param install Install
---@param subscription Object
---@param goal string the CSV to reach
---@param leads_there fun(name: string): boolean
---@return Failure
function approval.follow(install, subscription, goal, leads_there)
  local status = subscription.status or {}
  local name = status.currentCSV ~= status.installedCSV and text.given(status.currentCSV)
  local plan, failure = plans.of(install, subscription)
  if failure then
    return failure
  elseif name and not plan and conditions.holding(subscription, "InstallPlanMissing") then
    local message = ("The InstallPlan for %s is gone, and OLM makes no other."):format(name)
    return hindrances.doubt("InstallPlanMissing", message, "Delete the Subscription and its CSV. Then rerun.")
  elseif not (plan and name and tables.index_of(plan.spec.clusterServiceVersionNames, name)) then
    return resolution.await(install, subscription, goal)
  end
  local title = ("InstallPlan %s/%s"):format(install.home, plan.metadata.name)
  failure = plans.trouble(install, subscription, plan)
  if failure then
    return failure
  elseif plan.spec.approved then
    elsewhere.announce(install, plan)
    return plans.at_work(plan, name)
  elseif tables.dig(plan, "status", "phase") ~= "RequiresApproval" then
    return hindrances.wait("Resolving", ("Waiting for OLM to plan %s."):format(goal))
  elseif not (install:may_upgrade(subscription) or neighbours.are_held_by_deployments(install)) then
    local message = "%s installs %s and waits for its owner's approval: no Deployment created Subscription %s."
    return hindrances.trouble(
      "ApprovalRequired",
      message:format(title, name, subscription.metadata.name),
      "Have the plan approved, or set force: true to approve it from here. Then rerun."
    )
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

return approval
