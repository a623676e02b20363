-- The first installation of an operator: its namespace, OperatorGroup and Subscription.
local Install = require("services.olm.install")
local approval = require("services.olm.v0.approval")
local catalog = require("services.olm.v0.catalog")
local config = require("services.olm.config")
local groups = require("services.olm.v0.groups")
local hindrances = require("services.olm.hindrances")
local kinds = require("services.olm.v0.kinds")
local neighbours = require("services.olm.v0.neighbours")
local plans = require("services.olm.v0.plans")
local resolution = require("services.olm.v0.resolution")
local search = require("services.olm.v0.search")
local sharing = require("services.olm.sharing")
local tables = require("lib.tables")
local text = require("lib.text")
local wanted = require("services.olm.wanted")

local subscribe = {}

-- The API server cannot stop two Subscriptions to one package in two namespaces, so reconciles take turns here. A turn
-- runs out by itself, since a reconcile that raises gives nothing back.
---@type table<string, number>
local turn_ends_by_package = {}
local LONGEST_TURN = 30

---@param operator WantedOperator
---@return boolean
local function follows_channel(operator)
  return operator.force == true and not operator.pin
end

---A Subscription that was made to follow its channel does so once it has installed, while every sharer allows that.
---@param install Install
---@param subscription Object
---@param others Sharer[]
---@return Hindrance?
function subscribe.set_approval(install, subscription, others)
  local spec, status = subscription.spec, subscription.status or {}
  if spec.startingCSV or not (Install.is_managed(subscription) and sharing.has_claim(install, subscription)) then
    return nil
  end
  local follows = follows_channel(install.operator)
  for _, other in ipairs(others) do
    follows = follows and follows_channel(other.operator)
  end
  local mode = follows and "Automatic" or "Manual"
  local has_manual_plan = follows and status.state == "UpgradePending" -- which OLM would keep as it is
  if spec.installPlanApproval ~= mode and not has_manual_plan then
    return hindrances.wait("Subscribing", ("Making the Subscription %s."):format(mode), function()
      return install:patch(subscription, nil, { installPlanApproval = mode })
    end)
  end
end

---Under Automatic, OLM would go on to the channel's head, and install dependencies that nobody has checked.
---@param install Install
---@param offer { source: string, sourceNamespace: string, channel: string? }
---@param csv string
---@return Object
function subscribe.object(install, offer, csv)
  local operator = install.operator
  return tables.merge(kinds.SUBSCRIPTION, {
    metadata = {
      namespace = operator.namespace,
      name = operator.package,
      annotations = tables.merge(sharing.claim(install), config.annotation(install), neighbours.consent(install, csv)),
    },
    spec = {
      name = operator.package,
      source = offer.source,
      sourceNamespace = offer.sourceNamespace,
      channel = offer.channel,
      startingCSV = not follows_channel(operator) and csv or nil,
      installPlanApproval = "Manual",
      config = operator.config,
    },
  })
end

---@param install Install
---@param subscription Object
---@param has_group boolean
---@return Failure?
local function create_in_turn(install, subscription, has_group)
  local package, now = install.operator.package, install.rt.time.now()
  local overtaken = { kind = "Conflict", message = "another Deployment subscribes" }
  if now < (turn_ends_by_package[package] or 0) then
    return overtaken
  end
  turn_ends_by_package[package] = now + LONGEST_TURN
  local is_overtaken, failure = search.is_overtaken(install)
  failure = failure
    or (is_overtaken and overtaken)
    or (not has_group and groups.create(install))
    or select(2, install:create(subscription))
  turn_ends_by_package[package] = nil
  return failure
end

---Checks all that can be checked before anything is created.
---@param install Install
---@return Failure
function subscribe.begin(install)
  local operator = install.operator
  local offer, failure = catalog.offer(install)
  if not offer then
    return assert(failure)
  end
  local group, group_failure = groups.check(install)
  failure = group_failure or groups.check_support(install, offer, assert(group).targets)
  for _, neighbour in ipairs(install:list(kinds.SUBSCRIPTION, { namespace = operator.namespace }) or {}) do
    if neighbour.metadata.name == operator.package then
      local message = ("Subscription %s/%s is for the package %s."):format(
        operator.namespace,
        operator.package,
        neighbour.spec.name
      )
      failure = hindrances.refuse("Conflict", message, "Give the operator another namespace. Then rerun.")
    end
  end
  local csv = offer.fitting[1].name
  local message = ("Subscribing to %s in channel %s of catalog %s."):format(csv, offer.channel, offer.source)
  return failure
    or hindrances.wait("Subscribing", message, function()
      return create_in_turn(install, subscribe.object(install, offer, csv), assert(group).exists)
    end)
end

---@param install Install
---@param name string
---@return Bundle? bundle
---@return Failure? failure
local function bundle_named(install, name)
  if not install.operator.version then
    return { name = name }
  end
  local bundles, failure = catalog.bundles(install, install.operator.package, assert(install.home))
  return bundles and (bundles[name] or { name = name, version = wanted.version_in(name) }), failure
end

---A Subscription that has installed nothing yet is no use to the entry as it is. OLM does not plan anew for another
---startingCSV, so one that is this Deployment's alone is made again.
---@param install Install
---@param subscription Object
---@param others Sharer[]
---@param coming string
---@return Failure
local function start_over(install, subscription, others, coming)
  local offer, failure = catalog.offer(install, subscription)
  local plan, plan_failure = plans.of(install, subscription)
  local suitable = offer and sharing.suitable(offer.fitting, others) or {}
  if not offer or plan_failure then
    return assert(failure or plan_failure)
  elseif suitable.objector then
    return sharing.conflict(
      suitable.objector,
      assert(suitable.objector.operator.pin),
      install.operator.pin or offer.head
    )
  elseif tables.find(others, "is_pending", true) or tables.dig(plan, "spec", "approved") then
    return plans.trouble(install, subscription, plan)
      or hindrances.wait("Installing", ("Waiting for %s, which is being installed."):format(coming))
  elseif not Install.is_managed(subscription) then
    local message = "Subscription %s/%s, which no Deployment created, is about to install %s, and %s is wanted."
    return hindrances.doubt(
      "Conflict",
      message:format(install.home, subscription.metadata.name, coming, install.operator.pin),
      "Ask for that version, or delete the Subscription. Then rerun."
    )
  end
  return hindrances.wait("Subscribing", ("Withdrawing the Subscription to %s."):format(coming), function()
    return (select(2, install.kube.delete(subscription, { resource_version = subscription.metadata.resourceVersion })))
  end)
end

---@param install Install
---@param found Installation its Subscription has installed nothing yet
---@param others Sharer[]
---@return Failure
function subscribe.await(install, found, others)
  local operator, subscription = install.operator, assert(found.subscription)
  if not found.targets then -- or OLM would wait for ever, and say so only in its log
    local group, failure = groups.check(install)
    if not (group and group.exists) then
      return failure
        or hindrances.wait("Subscribing", "Creating the OperatorGroup.", function()
          return groups.create(install)
        end)
    end
  end
  local spec = subscription.spec
  local coming = text.given(spec.startingCSV) or text.given(tables.dig(subscription, "status", "currentCSV"))
  local has_moved = not others[1]
    and Install.is_managed(subscription)
    and (
      (operator.channel or spec.channel) ~= spec.channel
      or (operator.catalog or spec.source) ~= spec.source
      or (operator.namespace ~= found.namespace and sharing.has_claim(install, subscription))
    )
  if has_moved then
    return start_over(install, subscription, others, coming or operator.package)
  elseif not coming then
    return resolution.await(install, subscription, operator.pin or operator.package)
  end
  local bundle, failure = bundle_named(install, coming)
  if not bundle then
    return assert(failure)
  elseif not wanted.accepts(operator, bundle) then
    return start_over(install, subscription, others, coming)
  end
  return sharing.join(install, subscription, others)
    or approval.follow(install, subscription, coming, function(name)
      return name == coming
    end)
end

return subscribe
