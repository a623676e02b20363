-- Approves InstallPlans. A plan covers its whole namespace, so it is approved only if every part of it is wanted and it
-- harms no installation in another namespace.
local blockers = require("services.olm.blockers")
local conditions = require("lib.conditions")
local cross_namespace = require("services.olm.v0.cross_namespace")
local kinds = require("services.olm.v0.kinds")
local neighbours = require("services.olm.v0.neighbours")
local plans = require("services.olm.v0.plans")
local refusals = require("lib.refusals")
local resolution = require("services.olm.v0.resolution")
local sharing = require("services.olm.sharing")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local check, fail, try = step.check, step.fail, step.try

local approval = {}

---Deletes a plan that is out of date. OLM keeps a waiting plan whatever changes, and makes a new one once it is gone.
---@param install Install
---@param plan Object
local function replan(install, plan)
  blockers.act("Resolving", ("Having OLM replace InstallPlan %s."):format(plan.metadata.name), function()
    install:delete(plan)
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
local function approve(install, subscription, plan, name)
  local has_leftovers, blocker = try(neighbours.review, install, subscription, plan)
  local reason = blocker and blocker.reason
  if has_leftovers then
    replan(install, plan)
  elseif reason == "SharedInstallPlan" and not neighbours.has_consent(install, subscription, name) then
    blockers.act("Consenting", ("Telling the namespace's other operators that %s is wanted."):format(name), function()
      install:patch(subscription, neighbours.consent(install, name))
    end)
  elseif reason == "Resolving" then
    resolution.check(install, subscription) -- OLM may say why the plan that is awaited does not come
  end
  check(blocker)
  cross_namespace.review(install, subscription, plan)
  cross_namespace.announce(install, plan)
  plans.await(plan, name, {
    approves = true,
    act = function()
      install:patch(plan, nil, { approved = true })
    end,
  })
end

---Follows a Subscription to its next plan, and always ends with a blocker. The plan is checked before the
---Subscription's conditions, because OLM leaves those out of date.
---@param install Install
---@param subscription Object
---@param goal string the CSV to reach
---@param leads_there fun(name: string): boolean
function approval.follow(install, subscription, goal, leads_there)
  local status = subscription.status or {}
  local name = status.currentCSV ~= status.installedCSV and text.given(status.currentCSV)
  local plan = neighbours.latest_plan(install, subscription)
  if name and not plan and conditions.holding(subscription, "InstallPlanMissing") then
    local message = ("The InstallPlan for %s is gone, and OLM makes no other."):format(name)
    blockers.stuck_briefly("InstallPlanMissing", message, "Delete the Subscription and its CSV. Then rerun.")
  end
  if not (plan and name and tables.index_of(plan.spec.clusterServiceVersionNames, name)) then
    return resolution.await(install, subscription, goal)
  end
  plans.check(install, subscription, plan)

  local title = ("InstallPlan %s/%s"):format(install.home, plan.metadata.name)
  if plan.spec.approved then
    cross_namespace.announce(install, plan)
    plans.await(plan, name)
  elseif tables.dig(plan, "status", "phase") ~= "RequiresApproval" then
    blockers.wait("Resolving", ("Waiting for OLM to plan %s."):format(goal))
  elseif not (install:may_upgrade(subscription) or neighbours.are_held_by_deployments(install)) then
    local message = "%s installs %s and waits for its owner's approval: no Deployment created Subscription %s."
    local hint = "Have the plan approved, or set force: true to approve it from here. Then rerun."
    blockers.stuck("ApprovalRequired", message:format(title, name, subscription.metadata.name), hint)
  elseif leads_there(name) then
    approve(install, subscription, plan, name)
  elseif predates_the_wait(install, plan) then
    replan(install, plan)
  end
  local message = ("%s is not approved: it installs %s, and %s is wanted."):format(title, name, goal)
  local hint = "The catalog does not lead to the wanted version. Ask for the one that it offers, then rerun."
  blockers.stuck_briefly("UnwantedInstallPlan", message, hint)
end

---@param install Install
---@param subscription Object an Automatic one
local function approve_held(install, subscription)
  local plan = plans.referred_by(install, subscription)
  if not plan or plan.spec.approved or tables.dig(plan, "status", "phase") ~= "RequiresApproval" then
    return
  elseif not neighbours.are_held_by_deployments(install) then
    fail({ kind = "Refused", message = "A Subscription there that no Deployment created is Manual too." })
  elseif neighbours.review(install, subscription, plan) then
    fail({ kind = "Refused", message = "It has a part for a Subscription that has gone." })
  end
  cross_namespace.review(install, subscription, plan)
  install:patch(plan, nil, { approved = true })
end

---One Manual Subscription makes every plan of its namespace manual. So while a Deployment has one, it approves the
---plans of the Automatic Subscriptions beside it, and warns of each that it may not approve.
---@param install Install for an operator that is installed, with its home
---@return boolean is_holding the Deployment has a Manual Subscription there, or may have
function approval.approve_for_neighbours(install)
  local present, failure = install:list(kinds.SUBSCRIPTION, { namespace = install.home })
  local holder, waiting, has_neighbour = nil, {}, false
  for _, subscription in ipairs(present or {}) do
    if subscription.spec.installPlanApproval == "Manual" then
      holder = holder or sharing.has_claim(install, subscription) and subscription or nil
    else
      has_neighbour = has_neighbour or not neighbours.is_generated(subscription)
      waiting[#waiting + 1] = tables.dig(subscription, "status", "state") == "UpgradePending" and subscription or nil
    end
  end
  -- If the only Automatic Subscriptions are dependencies of the Deployment's operators, nothing is approved. Those stay
  -- at their versions, as the operators do.
  for _, subscription in ipairs(holder and has_neighbour and waiting or {}) do
    local problem = step.failure_of(approve_held, install, subscription)
    if problem and not problem.retryable and problem.reason ~= "Resolving" then
      local cause =
        refusals.explain(problem, install.attempt.namespace, install.attempt:account()).message:gsub("%.$", "")
      local message = "Subscription %s/%s waits for approval, because Subscription %s is Manual. %s. Approve its plan"
        .. " if all of that is wanted, or move it to another namespace."
      install:warn(message:format(install.home, subscription.metadata.name, assert(holder).metadata.name, cause))
    end
  end
  return holder ~= nil or (failure ~= nil and failure.retryable == true)
end

return approval
