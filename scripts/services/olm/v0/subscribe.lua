-- The first installation of an operator: its namespace, OperatorGroup and Subscription.
local Install = require("services.olm.install")
local approval = require("services.olm.v0.approval")
local blockers = require("services.olm.blockers")
local catalog = require("services.olm.v0.catalog")
local config = require("services.olm.config")
local groups = require("services.olm.v0.groups")
local kinds = require("services.olm.v0.kinds")
local neighbours = require("services.olm.v0.neighbours")
local plans = require("services.olm.v0.plans")
local resolution = require("services.olm.v0.resolution")
local search = require("services.olm.v0.search")
local sharing = require("services.olm.sharing")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local wanted = require("services.olm.wanted")

local check, fail, need = step.check, step.fail, step.need

local subscribe = {}

local LOCK_SECONDS = 30

---@param operator WantedOperator
---@return boolean
local function follows_channel(operator)
  return operator.force == true and not operator.pin
end

---Every Subscription starts Manual. One that is to follow its channel becomes Automatic once it has installed, for as
---long as every sharer wants that.
---@param install Install
---@param subscription Object
---@param others Sharer[]
function subscribe.set_approval(install, subscription, others)
  local spec, status = subscription.spec, subscription.status or {}
  if spec.startingCSV or not (Install.is_managed(subscription) and sharing.has_claim(install, subscription)) then
    return
  end
  local follows = follows_channel(install.operator)
  for _, other in ipairs(others) do
    follows = follows and follows_channel(other.operator)
  end
  local mode = follows and "Automatic" or "Manual"
  -- OLM would not approve a plan that is waiting already, even once the Subscription is Automatic.
  local has_manual_plan = follows and status.state == "UpgradePending"
  if spec.installPlanApproval ~= mode and not has_manual_plan then
    blockers.act("Subscribing", ("Making the Subscription %s."):format(mode), function()
      install:patch(subscription, nil, { installPlanApproval = mode })
    end)
  end
end

---The Subscription to create. It is Manual, since OLM would otherwise go on to the channel's head, and install
---dependencies that nobody has checked.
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

---The API server cannot stop two Subscriptions to one package in two namespaces. So a reconcile lists them again after
---its create, and deletes its own if another has appeared: it is Manual, so it has installed nothing. The lock in the
---memo only spares concurrent reconciles that create and delete. It expires, in case its holder is cut off.
---@param install Install
---@param subscription Object
---@param has_group boolean
---@param seen table<string, true> the UIDs of the package's Subscriptions at the inspection
local function create_under_lock(install, subscription, has_group, seen)
  local memo, lock = install.rt.memo, "olm subscribe " .. install.operator.package
  local overtaken = { kind = "Conflict", message = "another Deployment subscribes" }
  if memo.get(lock) then
    fail(overtaken)
  end
  memo.set(lock, true, LOCK_SECONDS)
  ---@param expected table<string, true>
  ---@return boolean
  local function is_overtaken(expected)
    install.lists = {}
    return not tables.equal(expected, search.subscription_uids(install))
  end
  local failure = step.failure_of(function()
    if is_overtaken(seen) then
      fail(overtaken)
    elseif not has_group then
      groups.create(install)
    end
    local created = need(install:create(subscription))
    if is_overtaken(tables.merge(seen, { [created.metadata.uid] = true })) then
      step.optional(install.kube.delete(created)) -- at any version, since OLM may have written its status already
      fail(overtaken)
    end
  end)
  memo.set(lock, nil)
  check(failure)
end

---Checks all that can be checked before anything is created.
---@param install Install
function subscribe.begin(install)
  local package, offer = install.operator.package, catalog.offer(install)
  for _, neighbour in ipairs(install:visible_subscriptions()) do
    if neighbour.metadata.name == package then
      local message = ("Subscription %s/%s is for the package %s."):format(
        install.operator.namespace,
        package,
        neighbour.spec.name
      )
      blockers.refuse("Conflict", message, "Give the operator another namespace. Then rerun.")
    end
  end
  local group, csv = groups.check(install), offer.fitting[1].name
  groups.check_support(install, offer, group.targets)
  local message = ("Subscribing to %s in channel %s of catalog %s."):format(csv, offer.channel, offer.source)
  local seen = search.subscription_uids(install)
  blockers.act("Subscribing", message, function()
    create_under_lock(install, subscribe.object(install, offer, csv), group.exists, seen)
  end)
end

---For a Subscription that has installed nothing yet, and is about to install what the entry does not want. OLM does not
---plan again for another startingCSV, so it is deleted and made anew, unless somebody else relies on it.
---@param install Install
---@param subscription Object
---@param others Sharer[]
---@param coming string
local function start_over(install, subscription, others, coming)
  local offer, plan = catalog.offer(install, subscription), neighbours.latest_plan(install, subscription)
  sharing.agreed(offer.fitting, others, install.operator.pin or offer.head)
  if tables.find(others, "is_pending", true) or tables.dig(plan, "spec", "approved") then
    if plan then
      plans.check(install, subscription, plan)
    end
    blockers.wait("Installing", ("Waiting for %s, which is being installed."):format(coming))
  elseif not Install.is_managed(subscription) then
    local message = "Subscription %s/%s, which no Deployment created, is about to install %s, and %s is wanted."
    local hint = "Ask for that version, or delete the Subscription. Then rerun."
    blockers.stuck_briefly(
      "Conflict",
      message:format(install.home, subscription.metadata.name, coming, install.operator.pin),
      hint
    )
  end
  blockers.act("Subscribing", ("Withdrawing the Subscription to %s."):format(coming), function()
    install:delete(subscription)
  end)
end

---@param install Install
---@param name string a CSV's
---@return boolean
local function accepts(install, name)
  local operator = install.operator
  local listed = operator.version and catalog.bundles(install, operator.package, assert(install.home))[name]
  return wanted.accepts(operator, listed or { name = name, version = wanted.version_in(name) })
end

---Follows a Subscription that has installed nothing yet, and always ends with a blocker.
---@param install Install
---@param found Installation
---@param others Sharer[]
function subscribe.await(install, found, others)
  local operator, subscription = install.operator, assert(found.subscription)
  if not (found.targets or groups.check(install).exists) then
    -- Without an OperatorGroup OLM would wait for ever, and say so only in its log.
    blockers.act("Subscribing", "Creating the OperatorGroup.", function()
      groups.create(install)
    end)
  end
  local spec = subscription.spec
  local coming = text.given(spec.startingCSV) or text.given(tables.dig(subscription, "status", "currentCSV"))
  local has_moved = (operator.channel or spec.channel) ~= spec.channel
    or (operator.catalog or spec.source) ~= spec.source
    or (operator.namespace ~= found.namespace and sharing.has_claim(install, subscription))
  local is_ours_alone = Install.is_managed(subscription) and not others[1]
  if (has_moved and is_ours_alone) or (coming and not accepts(install, coming)) then
    start_over(install, subscription, others, coming or operator.package)
  elseif not coming then
    return resolution.await(install, subscription, operator.pin or operator.package)
  end
  sharing.join(install, subscription, others)
  approval.follow(install, subscription, assert(coming), function(name)
    return name == coming
  end)
end

return subscribe
