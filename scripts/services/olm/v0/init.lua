-- OLM v0: a Subscription, its InstallPlans and its CSV.
local config = require("services.olm.config")
local groups = require("services.olm.v0.groups")
local health = require("services.olm.v0.health")
local hindrances = require("services.olm.hindrances")
local kinds = require("services.olm.v0.kinds")
local neighbours = require("services.olm.v0.neighbours")
local search = require("services.olm.v0.search")
local sharing = require("services.olm.sharing")
local subscribe = require("services.olm.v0.subscribe")
local tables = require("lib.tables")
local text = require("lib.text")
local upgrade = require("services.olm.v0.upgrade")
local wanted = require("services.olm.wanted")

local NOTICE = 5 -- seconds that OLM is given to act on a changed config

---Where a Subscription that is taken as it is differs from the entry, or holds up others.
---@param install Install
---@param subscription Object
local function warn_of_differences(install, subscription)
  local operator, spec = install.operator, subscription.spec
  for field, own in pairs({ channel = "channel", catalog = "source" }) do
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
  for _, neighbour in ipairs(install:list(kinds.SUBSCRIPTION, { namespace = install.home }) or {}) do
    local is_held = neighbour.spec.installPlanApproval ~= "Manual" and not neighbours.is_generated(neighbour)
    automatic[#automatic + 1] = is_held and neighbour or nil
  end
  if is_manual and automatic[1] and sharing.has_claim(install, subscription) then
    local message =
      "Its Subscription is Manual, so plans for these in %s need approval too: %s. This Deployment gives it if it can."
    install:warn(message:format(install.home, hindrances.list(automatic)))
  end
  install:warn_of_deprecation(subscription)
end

---@param install Install
---@param found Installation one with no Subscription in sight
---@return Failure?
local function take_as_it_is(install, found)
  local bundle, operator = assert(install.bundle), install.operator
  if not wanted.accepts(operator, bundle) then
    local message = "%s is installed in namespace %s, %s is wanted, and the account sees no Subscription to upgrade."
    local hint = "Ask for a version that fits the installed one, or uninstall that. Then rerun."
    return hindrances.refuse("Conflict", message:format(bundle.name, found.namespace, operator.pin), hint)
  elseif operator.config then
    return config.refusal("config is not applied, as the account sees no Subscription.", "Let it read the Subscription")
  end
  return health.check(install, found)
end

---A CSV does not say which config it has, and stays Succeeded until OLM has seen the new one.
---@param install Install
---@return boolean
local function is_reconfigured(install)
  local before, time = install.before, install.rt.time
  return before ~= nil and before.reason == "Configuring" and time.now() < time.parse(assert(before.since)) + NOTICE
end

---@param install Install
---@param found Installation
---@return Failure?
local function converge(install, found)
  local subscription, csv = found.subscription, found.csv
  install.home = found.namespace
  install.bundle = csv and { name = csv.metadata.name, version = tables.dig(csv, "spec", "version") }
  if not subscription then
    return take_as_it_is(install, found)
  end
  local others, failure = sharing.others(install, subscription)
  if not others then
    return failure
  end
  local change, conflict = config.change(install, subscription, subscription.spec.config, others)
  local lost = not csv and text.given(tables.dig(subscription, "status", "installedCSV"))
  if conflict then
    return conflict
  elseif lost then
    local message = ("Subscription %s/%s names CSV %s, which is gone."):format(
      install.home,
      subscription.metadata.name,
      lost
    )
    return hindrances.doubt("CSVMissing", message, "Delete the Subscription. Then rerun.")
  end
  local is_accepted = install.bundle and wanted.accepts(install.operator, install.bundle)
  if not is_accepted then
    failure = (csv and upgrade or subscribe.await)(install, found, others)
  end
  if (change or is_reconfigured(install)) and not (failure and failure.kind == "Refused") then
    return hindrances.wait("Configuring", "Changing the Subscription's config.", function()
      return change and install:patch(subscription, change.annotations, { config = change.value })
    end)
  elseif failure then
    return failure
  end
  failure = sharing.join(install, subscription, others) or subscribe.set_approval(install, subscription, others)
  if failure then
    return failure
  end
  warn_of_differences(install, subscription)
  return health.check(install, found)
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
