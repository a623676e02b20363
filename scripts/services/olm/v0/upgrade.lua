-- Takes an installed operator to the wanted version. OLM goes there one CSV at a time, with a plan for each.
local catalog = require("services.olm.v0.catalog")
local hindrances = require("services.olm.hindrances")
local plans = require("services.olm.v0.plans")
local semver = require("lib.semver")
local sharing = require("services.olm.sharing")
local tables = require("lib.tables")
local text = require("lib.text")
local wanted = require("services.olm.wanted")

local SETTLED = tables.set("Succeeded Failed") -- an upgrade may be the cure for one that has failed

---@param a Bundle
---@param b Bundle
---@return boolean
local function is_lower(a, b)
  local one, other = semver.parse(a.version or ""), semver.parse(b.version or "")
  return one ~= nil and other ~= nil and semver.is_lower(one, other)
end

---The highest version that the entry, the sharers and the rules all allow.
---@param install Install
---@param offer Offer
---@param others Sharer[]
---@return Bundle? goal
---@return Hindrance? hindrance
local function choose_goal(install, offer, others)
  local installed, suitable = assert(install.bundle), sharing.suitable(offer.fitting, others)
  if suitable.objector then
    return nil,
      sharing.conflict(suitable.objector, assert(suitable.objector.operator.pin), assert(install.operator.pin))
  end
  local refusal
  for _, bundle in ipairs(suitable) do
    local unsafe, words = semver.unsafe_step(installed.version or installed.name, bundle.version or bundle.name)
    if is_lower(bundle, installed) then
      local message = ("%s is installed, %s is wanted, and OLM v0 cannot downgrade."):format(
        installed.name,
        bundle.name
      )
      local hint = "Ask for a version that fits the installed one, or uninstall that. Then rerun."
      return nil, refusal or hindrances.refuse("UpgradeRefused", message, hint)
    elseif not unsafe or install.operator.force then
      return bundle
    end
    refusal = hindrances.unsafe_upgrade(installed, bundle.name, assert(words))
  end
  return nil, refusal
end

---Somebody else's Subscription keeps its channel and its approval. An Automatic one may get there by itself.
---@param install Install
---@param subscription Object
---@param offer Offer
---@param goal Bundle
---@return Hindrance
local function leave_to_owner(install, subscription, offer, goal)
  local spec, installed = subscription.spec, assert(install.bundle)
  local is_on_its_way = spec.installPlanApproval ~= "Manual"
    and spec.source == offer.source
    and (text.given(spec.channel) or offer.channel) == offer.channel
  if is_on_its_way then
    return hindrances.wait("Upgrading", ("Waiting for OLM to go from %s to %s."):format(installed.name, goal.name))
  end
  return hindrances.foreign_upgrade(subscription, installed, goal.name)
end

---@param install Install
---@param found Installation with a Subscription, and a CSV that the entry does not accept
---@param others Sharer[]
---@return Failure
return function(install, found, others)
  local subscription, installed = assert(found.subscription), assert(install.bundle)
  local offer, failure = catalog.offer(install, subscription)
  if not offer then
    return assert(failure)
  end
  local goal, refusal = choose_goal(install, offer, others)
  refusal = refusal or sharing.rival_source(install, others)
  if refusal or not goal then
    return assert(refusal)
  elseif not install:may_upgrade(subscription) then
    return leave_to_owner(install, subscription, offer, goal)
  end
  local route = {
    source = offer.source,
    sourceNamespace = offer.sourceNamespace,
    channel = offer.channel,
    installPlanApproval = "Manual",
  }
  if
    not (
      sharing.has_claim(install, subscription)
      and tables.equal(tables.merge(subscription.spec, route), subscription.spec)
    )
  then
    return hindrances.wait("Upgrading", ("Upgrading from %s to %s."):format(installed.name, goal.name), function()
      return install:patch(subscription, sharing.claim(install, others), route)
    end)
  end
  local phase = tables.dig(found.csv, "status", "phase") or "Pending"
  if not SETTLED[phase] then
    local message = ("On the way to %s, %s is %s%s."):format(
      goal.name,
      installed.name,
      phase,
      hindrances.cause(found.csv.status)
    )
    return hindrances.wait("Upgrading", message)
  end
  return plans.follow(install, subscription, goal.name, function(name)
    local step = tables.find(offer.bundles, "name", name)
    if not step or is_lower(step, installed) or is_lower(goal, step) then
      return false
    elseif wanted.accepts(install.operator, step) then -- the upgrade ends there
      return not sharing.suitable({ step }, others).objector
    end
    return is_lower(step, goal)
  end)
end
