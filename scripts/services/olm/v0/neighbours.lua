-- The other Subscriptions of a namespace, and whether they want their parts of its InstallPlan. A Deployment records on
-- its Subscription which CSV it consents to, so that another Deployment can approve a plan that has both.
local Install = require("services.olm.install")
local blockers = require("services.olm.blockers")
local catalog = require("services.olm.v0.catalog")
local kinds = require("services.olm.v0.kinds")
local plans = require("services.olm.v0.plans")
local sharing = require("services.olm.sharing")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local need = step.need

local neighbours = {}

-- On a Subscription: the CSV that may be approved for it, and the version or desiredCSV of the entry that says so.
local NEXT_CSV, ASKED_AS = "techzone.ibm.com/next-csv", "techzone.ibm.com/next-csv-for"

---@param subscription Object
---@return string? csv
---@return string? pin
local function consent_on(subscription)
  local annotations = subscription.metadata.annotations or {}
  return annotations[NEXT_CSV], text.given(annotations[ASKED_AS])
end

---The annotations that let a neighbour's Deployment approve a CSV.
---@param install Install
---@param name string
---@return table<string, string>
function neighbours.consent(install, name)
  return { [NEXT_CSV] = name, [ASKED_AS] = install.operator.pin or "" }
end

---@param subscription Object
---@return string?
local function installed_by(subscription)
  return text.given(tables.dig(subscription, "status", "installedCSV"))
end

---Whether a Deployment has subscribed, and nothing is installed yet.
---@param subscription Object
---@return boolean
local function is_new(subscription)
  return consent_on(subscription) ~= nil and not installed_by(subscription)
end

---Whether a Deployment still wants the CSV that the Subscription's annotation consents to. Consent lapses when the
---entry asks for another version. Consent to an upgrade also lapses when its Deployment is no longer Pending.
---@param install Install
---@param subscription Object
---@param name string
---@param sharers? Sharer[] those that count; default: all but the entry that asks
---@return boolean
local function consents(install, subscription, name, sharers)
  local csv, pin = consent_on(subscription)
  if csv ~= name then
    return false
  end
  sharers = sharers or sharing.others(install, subscription)
  for _, sharer in ipairs(sharers) do
    if sharer.operator.pin == pin and (sharer.is_pending or is_new(subscription)) then
      return true
    end
  end
  return not sharers[1] and is_new(subscription)
end

---Whether the entry's own Subscription shows consent, its own or a sharer's.
---@param install Install
---@param subscription Object
---@param name string
---@return boolean
function neighbours.has_consent(install, subscription, name)
  local own = { operator = install.operator, is_pending = true }
  return consents(install, subscription, name, tables.concat({ own }, sharing.others(install, subscription)))
end

---The plan with a Subscription's next CSV. A newer Subscription's plan covers the others too, though only that one
---refers to it.
---@param install Install
---@param subscription Object
---@return Object?
function neighbours.latest_plan(install, subscription)
  local function generation(of)
    return tables.dig(of, "status", "installPlanGeneration") or 0
  end
  for _, neighbour in ipairs(install:visible_subscriptions()) do
    subscription = is_new(neighbour) and generation(neighbour) > generation(subscription) and neighbour or subscription
  end
  return plans.referred_by(install, subscription)
end

---Whether OLM made a Subscription, for a dependency.
---@param subscription Object
---@return boolean
function neighbours.is_generated(subscription)
  return tables.dig(subscription, "metadata", "annotations", "olm.generated-by") ~= nil
end

---Whether the namespace's plans need approval only because of Subscriptions that Deployments created.
---@param install Install
---@return boolean
function neighbours.are_held_by_deployments(install)
  local is_held = false
  for _, neighbour in ipairs(install:visible_subscriptions()) do
    if neighbour.spec.installPlanApproval == "Manual" then
      is_held = true
      if not Install.is_managed(neighbour) then
        return false
      end
    end
  end
  return is_held
end

---The parts of a plan that are not dependencies, and that no Subscription's status names.
---@param install Install
---@param plan Object
---@param subscriptions Object[]
---@return table<string, PlannedBundle> parts by name
local function unclaimed_in(install, plan, subscriptions)
  local unclaimed = {}
  for _, part in ipairs(plans.bundles(install.rt, plan)) do
    unclaimed[part.name] = not part.is_dependency and part or nil
  end
  for _, subscription in ipairs(subscriptions) do
    unclaimed[tables.dig(subscription, "status", "currentCSV") or ""] = nil
  end
  return unclaimed
end

---A neighbour's CSV in a plan. If its status lags behind the plan, the CSV is recognised by its package.
---@param install Install
---@param neighbour Object
---@param plan Object
---@param unclaimed table<string, PlannedBundle>
---@return string? name
local function csv_of(install, neighbour, plan, unclaimed)
  local next_csv, package = tables.dig(neighbour, "status", "currentCSV"), neighbour.spec.name
  if tables.index_of(plan.spec.clusterServiceVersionNames, next_csv) then
    return next_csv
  end
  local candidates = tables.sorted_keys(unclaimed)
  for _, name in ipairs(candidates) do
    if unclaimed[name].package == package then
      return name
    end
  end
  local bundles = candidates[1] and catalog.bundles(install, package, neighbour.metadata.namespace) or {}
  for _, name in ipairs(candidates) do
    if bundles[name] then
      return name
    end
  end
end

---@param install Install
---@param neighbour Object a Manual Subscription
---@param plan Object
---@param name string? its CSV in the plan
local function check_consent(install, neighbour, plan, name)
  if name and name ~= installed_by(neighbour) and not consents(install, neighbour, name) then
    local message =
      "InstallPlan %s/%s waits for approval: it would also install %s for Subscription %s, which nobody asked for."
    local hint = "Approve the plan yourself if all of it is wanted, or give the operator a namespace of its own."
    blockers.stuck(
      "SharedInstallPlan",
      message:format(install.home, plan.metadata.name, name, neighbour.metadata.name),
      hint
    )
  elseif is_new(neighbour) and not name then
    -- The new neighbour is not in this plan. A separate plan for it would later contain this operator's upgrades too.
    blockers.wait("Resolving", ("Waiting for a plan that covers %s too."):format(neighbour.spec.name))
  end
end

---Ends with a blocker if a neighbour does not want its part of the plan. An Automatic one wants whatever comes.
---@param install Install
---@param subscription Object
---@param plan Object
---@return boolean has_leftovers the plan has a part for a Subscription that has gone, so no consent was checked
function neighbours.review(install, subscription, plan)
  local present = need(install:list(kinds.SUBSCRIPTION, { namespace = install.home }))
  local unclaimed, manual = unclaimed_in(install, plan, present), {}
  for _, neighbour in ipairs(present) do
    if neighbour.metadata.name ~= subscription.metadata.name then
      local name = csv_of(install, neighbour, plan, unclaimed)
      unclaimed[name or ""] = nil
      manual[#manual + 1] = neighbour.spec.installPlanApproval == "Manual" and { object = neighbour, csv = name } or nil
    end
  end
  if next(unclaimed) then
    return true
  end
  for _, neighbour in ipairs(manual) do
    check_consent(install, neighbour.object, plan, neighbour.csv)
  end
  return false
end

return neighbours
