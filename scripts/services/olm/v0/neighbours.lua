-- The other Subscriptions of a namespace, and whether they want their parts of its InstallPlan.
local Install = require("services.olm.install")
local catalog = require("services.olm.v0.catalog")
local hindrances = require("services.olm.hindrances")
local kinds = require("services.olm.v0.kinds")
local parts_of = require("services.olm.v0.parts")
local sharing = require("services.olm.sharing")
local tables = require("lib.tables")
local text = require("lib.text")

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

---Consent lapses when its entry asks for another version. That to an upgrade also does when its Deployment stops.
---@param install Install
---@param subscription Object
---@param name string
---@param sharers? Sharer[] those that count; default: all but the entry that asks
---@return boolean
local function consents(install, subscription, name, sharers)
  local csv, pin = consent_on(subscription)
  sharers = csv == name and (sharers or sharing.others(install, subscription)) or nil
  for _, sharer in ipairs(sharers or {}) do
    if sharer.operator.pin == pin and (sharer.is_pending or is_new(subscription)) then
      return true
    end
  end
  return sharers ~= nil and not sharers[1] and is_new(subscription)
end

---Whether the entry's own Subscription shows consent, its own or a sharer's.
---@param install Install
---@param subscription Object
---@param name string
---@return boolean
function neighbours.are_told(install, subscription, name)
  local own = { operator = install.operator, is_pending = true }
  return consents(install, subscription, name, tables.concat({ own }, (sharing.others(install, subscription))))
end

---The Subscription whose plan to follow. A newcomer's plan covers the others too, but OLM refers only it to that.
---@param install Install
---@param subscription Object
---@return Object
function neighbours.last_planned(install, subscription)
  local function generation(of)
    return tables.dig(of, "status", "installPlanGeneration") or 0
  end
  for _, neighbour in ipairs(install:list(kinds.SUBSCRIPTION, { namespace = install.home }) or {}) do
    subscription = is_new(neighbour) and generation(neighbour) > generation(subscription) and neighbour or subscription
  end
  return subscription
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
  for _, neighbour in ipairs(install:list(kinds.SUBSCRIPTION, { namespace = install.home }) or {}) do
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
---@return table<string, PlanPart> parts by name
local function unclaimed_in(install, plan, subscriptions)
  local unclaimed = {}
  for _, part in ipairs(parts_of(install.rt, plan)) do
    unclaimed[part.name] = not part.is_dependency and part or nil
  end
  for _, subscription in ipairs(subscriptions) do
    unclaimed[tables.dig(subscription, "status", "currentCSV") or ""] = nil
  end
  return unclaimed
end

---A neighbour's CSV in a plan. Its status may lag behind the plan, and then the plan or its catalog tells.
---@param install Install
---@param neighbour Object
---@param plan Object
---@param unclaimed table<string, PlanPart> loses the CSV
---@return string? name
---@return Failure? failure
local function part_of(install, neighbour, plan, unclaimed)
  local next_csv = tables.dig(neighbour, "status", "currentCSV")
  if tables.index_of(plan.spec.clusterServiceVersionNames, next_csv) then
    return next_csv
  elseif not next(unclaimed) then
    return nil
  end
  local bundles, failure = catalog.bundles(install, neighbour.spec.name, neighbour.metadata.namespace)
  for name, part in pairs(unclaimed) do
    if part.package == neighbour.spec.name or tables.dig(bundles, name) then
      unclaimed[name] = nil
      return name
    end
  end
  return nil, failure
end

---An Automatic Subscription wants whatever comes.
---@param install Install
---@param neighbour Object
---@param plan Object
---@param name string? its part of the plan
---@return Hindrance?
local function objection(install, neighbour, plan, name)
  if neighbour.spec.installPlanApproval ~= "Manual" then
    return nil
  elseif name and name ~= installed_by(neighbour) and not consents(install, neighbour, name) then
    local message =
      "InstallPlan %s/%s waits for approval: it would also install %s for Subscription %s, which nobody asked for."
    return hindrances.trouble(
      "SharedInstallPlan",
      message:format(install.home, plan.metadata.name, name, neighbour.metadata.name),
      "Approve the plan yourself if all of it is wanted, or give the operator a namespace of its own."
    )
  elseif is_new(neighbour) and not name then -- once this one is installed, its upgrades would be in that one's plan
    return hindrances.wait("Resolving", ("Waiting for a plan that covers %s too."):format(neighbour.spec.name))
  end
end

---@param install Install
---@param subscription Object
---@param plan Object
---@return boolean has_leftovers it has a part for a Subscription that has gone
---@return Failure? failure why it may not be approved
function neighbours.review(install, subscription, plan)
  local present, hindrance = install:list(kinds.SUBSCRIPTION, { namespace = install.home })
  local unclaimed = present and unclaimed_in(install, plan, present) or {}
  for _, neighbour in ipairs(present or {}) do
    if neighbour.metadata.name ~= subscription.metadata.name then
      local name, failure = part_of(install, neighbour, plan, unclaimed)
      if failure then
        return false, failure
      end
      hindrance = hindrance or objection(install, neighbour, plan, name)
    end
  end
  return next(unclaimed) ~= nil, hindrance
end

return neighbours
