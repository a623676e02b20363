-- Takes an installed operator to the wanted version. OLM goes there one CSV at a time, with a plan for each.
local approval = require("services.olm.v0.approval")
local catalog = require("services.olm.v0.catalog")
local csvs = require("services.olm.v0.csvs")
local health = require("services.olm.v0.health")
local hindrances = require("services.olm.hindrances")
local kinds = require("services.olm.v0.kinds")
local semver = require("lib.semver")
local sharing = require("services.olm.sharing")
local tables = require("lib.tables")
local text = require("lib.text")
local wanted = require("services.olm.wanted")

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

---What keeps OLM from the next step. It plans that past a CSV that has failed, since an upgrade may be the cure, but
---not while the CSV before is still there.
---@param install Install
---@param found Installation
---@return Failure?
local function check_last_step(install, found)
  local csv, namespace = assert(found.csv), found.namespace
  local present, failure = install:list(csvs.ORIGINALS, { namespace = namespace })
  if not present then
    return failure
  end
  local previous, phase = csvs.predecessor(present, csv), csvs.phase(csv)
  if phase ~= "Succeeded" and phase ~= "Failed" then
    return health.of_csv(install, found, present)
  elseif not previous then
    return nil
  elseif phase == "Succeeded" then
    return hindrances.wait("Upgrading", ("OLM has yet to remove %s."):format(previous.metadata.name))
  end
  local group = tables.dig(install:list(kinds.GROUP, { namespace = namespace }), 1)
  if group and tables.dig(group, "spec", "upgradeStrategy") ~= "UnsafeFailForward" then
    local hint = "Mend that, or let OLM go past it: kubectl patch operatorgroup %s -n %s --type merge"
      .. [[ -p '{"spec":{"upgradeStrategy":"UnsafeFailForward"}}'. Then rerun.]]
    local message = csvs.describe(csv) .. ". OLM goes no further than a step that has failed."
    return hindrances.trouble("UpgradeBlocked", message, hint:format(group.metadata.name, namespace))
  end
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
  elseif not (install:may_upgrade(subscription) or is_on_its_way(subscription, offer)) then
    return hindrances.foreign_upgrade(subscription, installed, goal.name)
  end
  local route = {
    source = offer.source,
    sourceNamespace = offer.sourceNamespace,
    channel = offer.channel,
    installPlanApproval = "Manual",
  }
  local is_routed = sharing.has_claim(install, subscription)
    and tables.equal(tables.merge(subscription.spec, route), subscription.spec)
  if install:may_upgrade(subscription) and not is_routed then -- somebody else's keeps its channel and its approval
    return hindrances.wait("Upgrading", ("Upgrading from %s to %s."):format(installed.name, goal.name), function()
      return install:patch(subscription, sharing.claim(install, others), route)
    end)
  end
  failure = check_last_step(install, found)
  if failure then
    return assert(hindrances.preface(("It is on the way to %s."):format(goal.name), failure))
  end
  return approval.follow(install, subscription, goal.name, function(name)
    local step = tables.find(offer.bundles, "name", name)
    if not step or is_lower(step, installed) or is_lower(goal, step) then
      return false
    elseif wanted.accepts(install.operator, step) then -- the upgrade ends there
      return not sharing.suitable({ step }, others).objector
    end
    return is_lower(step, goal)
  end)
end
