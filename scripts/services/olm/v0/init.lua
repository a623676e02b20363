-- OLM v0, where an installation is a Subscription, its InstallPlans and its CSV. An entry goes through these states:
--
--   not found      `subscribe.begin` creates the OperatorGroup and a Manual Subscription.
--   no CSV yet     `subscribe.await` follows the Subscription to its first plan, and approves it.
--   wrong version  `upgrade` approves one plan after another until the CSV is one that the entry accepts.
--   installed      `health` checks the CSV, its plan and its dependencies.
--
--   search           finds an installation by its package
--   catalog          what the catalogs offer
--   approval         approves a plan, once `neighbours` and `cross_namespace` have found no harm in it
--   resolution       why OLM has made no plan
--   groups, plans, csvs, kinds  read OLM's objects
local blockers = require("services.olm.blockers")
local config = require("services.olm.config")
local groups = require("services.olm.v0.groups")
local health = require("services.olm.v0.health")
local kinds = require("services.olm.v0.kinds")
local neighbours = require("services.olm.v0.neighbours")
local search = require("services.olm.v0.search")
local sharing = require("services.olm.sharing")
local step = require("lib.step")
local subscribe = require("services.olm.v0.subscribe")
local tables = require("lib.tables")
local text = require("lib.text")
local upgrade = require("services.olm.v0.upgrade")
local wanted = require("services.olm.wanted")

local check = step.check

local NOTICE = 5 -- seconds that OLM is given to act on a changed config

---Warns where a Subscription that is used as it is differs from the entry, or holds up others.
---@param install Install
---@param subscription Object
local function warn_of_differences(install, subscription)
  local operator, spec = install.operator, subscription.spec
  for _, field in ipairs({ "catalog", "channel" }) do
    local own = field == "catalog" and "source" or field
    if operator[field] and text.given(spec[own]) and spec[own] ~= operator[field] then
      local message = "It stays with %s %s, not %s, until a version is asked for that is not installed."
      install:warn(message:format(field, spec[own], operator[field]))
    end
  end
  local is_manual = spec.installPlanApproval == "Manual"
  if operator.pin and not is_manual then
    install:warn(("Its Subscription is Automatic, so OLM may take it past %s."):format(operator.pin))
  end
  local automatic = {}
  for _, neighbour in ipairs(install:visible_subscriptions()) do
    local is_held = neighbour.spec.installPlanApproval ~= "Manual" and not neighbours.is_generated(neighbour)
    automatic[#automatic + 1] = is_held and neighbour or nil
  end
  if is_manual and automatic[1] and sharing.has_claim(install, subscription) then
    local message =
      "Its Subscription is Manual, so plans for these in %s need approval too: %s. This Deployment gives it if it can."
    install:warn(message:format(install.home, blockers.list(automatic)))
  end
  install:warn_of_deprecation(subscription)
end

---@param install Install
---@param found Installation one with no Subscription in sight
local function use_without_subscription(install, found)
  local bundle, operator = assert(install.bundle), install.operator
  if not wanted.accepts(operator, bundle) then
    local message = "%s is installed in namespace %s, %s is wanted, and the account sees no Subscription to upgrade."
    local hint = "Ask for a version that fits the installed one, or uninstall that. Then rerun."
    blockers.refuse("Conflict", message:format(bundle.name, found.namespace, operator.pin), hint)
  elseif operator.config then
    config.refuse("config is not applied, as the account sees no Subscription.", "Let it read the Subscription")
  end
  health.check(install, found)
end

---Whether the config was changed a moment ago. The CSV stays Succeeded until OLM has seen that, so it is not asked yet.
---@param install Install
---@return boolean
local function is_reconfigured(install)
  local before, time = install.before, install.rt.time
  return before ~= nil and before.reason == "Configuring" and time.now() < time.parse(assert(before.since)) + NOTICE
end

---@param install Install
---@param found Installation
local function converge(install, found)
  local subscription, csv = found.subscription, found.csv
  install.home = found.namespace
  install.bundle = csv and { name = csv.metadata.name, version = tables.dig(csv, "spec", "version") }
  if not subscription then
    return use_without_subscription(install, found)
  end
  local others = sharing.others(install, subscription)
  local change = config.change(install, subscription, subscription.spec.config, others)
  local lost = not csv and text.given(tables.dig(subscription, "status", "installedCSV"))
  if lost then
    local message = ("Subscription %s/%s names CSV %s, which is gone."):format(
      install.home,
      subscription.metadata.name,
      lost
    )
    blockers.stuck_briefly("CSVMissing", message, "Delete the Subscription. Then rerun.")
  end

  -- A new config is written before the wait for a version, which may depend on it, unless that version is refused.
  local is_accepted = install.bundle and wanted.accepts(install.operator, install.bundle)
  local blocker = not is_accepted and step.failure_of(csv and upgrade or subscribe.await, install, found, others) or nil
  if (change or is_reconfigured(install)) and not (blocker and blocker.kind == "Refused") then
    blockers.act("Configuring", "Changing the Subscription's config.", function()
      if change then
        install:patch(subscription, change.annotations, { config = change.value })
      end
    end)
  end
  check(blocker)

  sharing.join(install, subscription, others)
  subscribe.set_approval(install, subscription, others)
  warn_of_differences(install, subscription)
  health.check(install, found)
end

---@param install Install
---@return Object[]
local function objects(install)
  local operator = install.operator
  local offer = {
    source = operator.catalog or "<the catalog that has it>",
    sourceNamespace = operator.catalogNamespace or "<the catalog's namespace>",
    channel = operator.channel or "<the default channel>",
  }
  local csv = operator.desiredCSV or (operator.version and ("<the highest of %s>"):format(operator.version))
  return { groups.object(operator), subscribe.object(install, offer, csv or "<the channel's head>") }
end

---@type Olm
return { KIND = kinds.SUBSCRIPTION, find = search.find, converge = converge, begin = subscribe.begin, objects = objects }
