-- Takes an installed operator to the wanted version. OLM goes there one CSV at a time, with a plan for each.
local approval = require("services.olm.v0.approval")
local blockers = require("services.olm.blockers")
local catalog = require("services.olm.v0.catalog")
local csvs = require("services.olm.v0.csvs")
local health = require("services.olm.v0.health")
local kinds = require("services.olm.v0.kinds")
local semver = require("lib.semver")
local sharing = require("services.olm.sharing")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local wanted = require("services.olm.wanted")

local need, try = step.need, step.try

---@param a Bundle
---@param b Bundle
---@return boolean
local function is_lower(a, b)
  local one, other = semver.parse(a.version or ""), semver.parse(b.version or "")
  return one ~= nil and other ~= nil and semver.is_lower(one, other)
end

---The highest version that the entry, the sharers and the semver rules all allow.
---@param install Install
---@param offer Offer
---@param others Sharer[]
---@return Bundle?
local function choose_goal(install, offer, others)
  local installed, candidates =
    assert(install.bundle), sharing.agreed(offer.fitting, others, assert(install.operator.pin))
  if is_lower(candidates[1], installed) then
    local message = ("%s is installed, %s is wanted, and OLM v0 cannot downgrade."):format(
      installed.name,
      candidates[1].name
    )
    blockers.refuse(
      "UpgradeRefused",
      message,
      "Ask for a version that fits the installed one, or uninstall that. Then rerun."
    )
  end
  local nearest, why
  for _, bundle in ipairs(candidates) do
    if is_lower(bundle, installed) then
      break
    end
    local unsafe, words = semver.unsafe_step(installed.version or installed.name, bundle.version or bundle.name)
    if not unsafe or install.operator.force then
      return bundle
    end
    nearest, why = bundle.name, words
  end
  blockers.unsafe_upgrade(installed, nearest, assert(why))
end

---Whether a Subscription gets to what is on offer by itself.
---@param subscription Object
---@param offer Offer
---@return boolean
local function is_on_its_way(subscription, offer)
  local spec = subscription.spec
  return spec.installPlanApproval ~= "Manual"
    and spec.source == offer.source
    and (text.given(spec.channel) or offer.channel) == offer.channel
end

---Returns once the last step of the upgrade lets OLM plan the next. OLM plans past a CSV that has failed, since an
---upgrade may be the cure, but not while the CSV before that is still there.
---@param install Install
---@param found Installation
local function check_last_step(install, found)
  local csv, namespace = assert(found.csv), found.namespace
  local present = need(install:list(csvs.ORIGINALS, { namespace = namespace }))
  local previous, phase = csvs.predecessor(present, csv), csvs.phase(csv)
  if phase ~= "Succeeded" and phase ~= "Failed" then
    return health.check_csv(install, found, present)
  elseif not previous then
    return
  elseif phase == "Succeeded" then
    blockers.wait("Upgrading", ("OLM has yet to remove %s."):format(previous.metadata.name))
  end
  local group = tables.dig(install:list(kinds.GROUP, { namespace = namespace }), 1)
  if group and tables.dig(group, "spec", "upgradeStrategy") ~= "UnsafeFailForward" then
    local hint = "Fix that, or let OLM go past it: kubectl patch operatorgroup %s -n %s --type merge"
      .. [[ -p '{"spec":{"upgradeStrategy":"UnsafeFailForward"}}'. Then rerun.]]
    local message = csvs.describe(csv) .. ". OLM goes no further than a step that has failed."
    blockers.stuck("UpgradeBlocked", message, hint:format(group.metadata.name, namespace))
  end
end

---@param install Install
---@param found Installation with a Subscription, and a CSV that the entry does not accept
---@param others Sharer[]
return function(install, found, others)
  local subscription, installed = assert(found.subscription), assert(install.bundle)
  local offer = catalog.offer(install, subscription)
  local goal = assert(choose_goal(install, offer, others))
  sharing.check_source(install, others)
  if not (install:may_upgrade(subscription) or is_on_its_way(subscription, offer)) then
    blockers.foreign_upgrade(subscription, installed, goal.name)
  end
  local route = {
    source = offer.source,
    sourceNamespace = offer.sourceNamespace,
    channel = offer.channel,
    installPlanApproval = "Manual",
  }
  local is_routed = sharing.has_claim(install, subscription)
    and tables.equal(tables.merge(subscription.spec, route), subscription.spec)
  if install:may_upgrade(subscription) and not is_routed then
    -- Somebody else's Subscription is not changed without `force`, so it keeps its channel and approval mode.
    blockers.act("Upgrading", ("Upgrading from %s to %s."):format(installed.name, goal.name), function()
      install:patch(subscription, sharing.claim(install, others), route)
    end)
  end
  blockers.preface(("It is on the way to %s."):format(goal.name), check_last_step, install, found)
  approval.follow(install, subscription, goal.name, function(name)
    local bundle = tables.find(offer.bundles, "name", name)
    if not bundle or is_lower(bundle, installed) or is_lower(goal, bundle) then
      return false
    elseif wanted.accepts(install.operator, bundle) then -- the upgrade ends there, so every sharer must accept it
      return try(sharing.agreed, { bundle }, others, name) ~= nil
    end
    return is_lower(bundle, goal)
  end)
end
