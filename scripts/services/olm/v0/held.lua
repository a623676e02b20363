-- One Manual Subscription makes every plan of its namespace manual. So for as long as a Deployment has one, it approves
-- the plans that the Automatic Subscriptions beside it would have had without it, and tells of those that it may not.
local elsewhere = require("services.olm.v0.elsewhere")
local kinds = require("services.olm.v0.kinds")
local neighbours = require("services.olm.v0.neighbours")
local plans = require("services.olm.v0.plans")
local refusals = require("lib.refusals")
local sharing = require("services.olm.sharing")
local tables = require("lib.tables")

local held = {}

---@param install Install
---@param subscription Object an Automatic one
---@param plan Object
---@return Failure? failure why the plan stays unapproved
local function release(install, subscription, plan)
  if not neighbours.are_held_by_deployments(install) then
    return { kind = "Refused", message = "A Subscription there that no Deployment created is Manual too." }
  end
  local has_leftovers, failure = neighbours.review(install, subscription, plan)
  if has_leftovers then
    return { kind = "Refused", message = "It has a part for a Subscription that has gone." }
  end
  return failure or elsewhere.review(install, subscription, plan) or install:patch(plan, nil, { approved = true })
end

---Each Subscription that stays held gets a warning.
---@param install Install for an operator that is installed, with its home
---@return boolean is_holding the Deployment has a Manual Subscription there, or may have
function held.release(install)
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
  -- Where there are only the operators' own dependencies, those stay at their versions as the operators do.
  for _, subscription in ipairs(holder and has_neighbour and waiting or {}) do
    local plan, problem = plans.referred_by(install, subscription)
    if plan and not plan.spec.approved and tables.dig(plan, "status", "phase") == "RequiresApproval" then
      problem = release(install, subscription, plan)
    end
    if problem and not problem.retryable and problem.reason ~= "Resolving" then
      local cause = refusals.explain(problem, install.attempt.namespace, install.attempt:account()).message
      local message = "Subscription %s/%s waits for approval, because Subscription %s is Manual. %s. Approve its plan"
        .. " if all of that is wanted, or move it to another namespace."
      install:warn(
        message:format(install.home, subscription.metadata.name, assert(holder).metadata.name, (cause:gsub("%.$", "")))
      )
    end
  end
  return holder ~= nil or (failure ~= nil and failure.retryable == true)
end

return held
