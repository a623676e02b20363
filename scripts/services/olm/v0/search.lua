-- Finds an installation by its package. Neither a CSV's name nor a CRD says which package it came from.
local catalog = require("services.olm.v0.catalog")
local failures = require("lib.failures")
local groups = require("services.olm.v0.groups")
local hindrances = require("services.olm.hindrances")
local kinds = require("services.olm.v0.kinds")
local tables = require("lib.tables")

---@class Installation
---@field namespace string
---@field subscription? Object none if the CSV has outlived it, or if only a copy of the CSV can be seen
---@field csv? Object
---@field targets? Targets

local search = {}

local CSV_FIELDS = { "spec.version", "status.phase", "status.reason", "status.message" }
local COPIED_FROM = "olm.copiedFrom"

---@param install Install
---@param found Installation gets its targets
---@return Failure?
local function add_targets(install, found)
  local annotation = tables.dig(found.csv, "metadata", "annotations", "olm.targetNamespaces")
  if annotation then
    found.targets = {}
    for namespace in annotation:gmatch("[^,]+") do
      table.insert(found.targets, namespace)
    end
    return nil
  end
  local present, failure = install:list(kinds.GROUP, { namespace = found.namespace })
  if present and #present == 1 then
    found.targets = groups.targets(present[1])
  elseif tables.dig(found.csv, "status", "phase") == "Succeeded" then
    found.targets = {}
  end
  return failure
end

---@param install Install
---@param namespace string
---@return Installation? installation
---@return Failure? failure
local function subscribed_in(install, namespace)
  local subscriptions, failure = install:list(kinds.SUBSCRIPTION, { namespace = namespace })
  for _, subscription in ipairs(subscriptions or {}) do
    if subscription.spec.name == install.operator.package then
      local found = { namespace = namespace, subscription = subscription }
      local name = tables.dig(subscription, "status", "installedCSV") or ""
      if name ~= "" then
        found.csv, failure = install.kube.get(tables.merge(kinds.CSV, { namespace = namespace, name = name }))
      end
      failure = failures.unless_absent(failure) or add_targets(install, found)
      return not failure and found or nil, failure
    end
  end
  return nil, failure
end

---@param install Install
---@return Installation[]? installations
---@return Failure? failure
---@return boolean? is_partial
local function subscribed_elsewhere(install)
  local subscriptions, failure, is_partial = install:list_widely(kinds.SUBSCRIPTION, { keep = { "spec.name" } })
  local installations = {}
  for _, subscription in ipairs(subscriptions or {}) do
    if subscription.spec.name == install.operator.package and not failure then
      installations[#installations + 1], failure = subscribed_in(install, subscription.metadata.namespace)
    end
  end
  return not failure and installations or nil, failure, is_partial
end

---@param csv Object
---@param package string
---@return boolean
local function is_of_package(csv, package)
  local name, labels = (package .. "." .. csv.metadata.namespace):sub(1, 63), csv.metadata.labels or {}
  return (labels["operators.coreos.com/" .. name] or labels["operators.coreos.com/" .. name:gsub("%W+$", "")]) ~= nil
end

---@param install Install
---@return Installation[]? installations
---@return Failure? failure
local function unsubscribed(install)
  local csvs, failure = install:list_widely(kinds.CSV, { labelSelector = "!" .. COPIED_FROM, keep = CSV_FIELDS })
  local installations = {}
  for _, csv in ipairs(csvs or {}) do
    if is_of_package(csv, install.operator.package) then
      table.insert(installations, { namespace = csv.metadata.namespace, csv = csv })
      failure = failure or add_targets(install, installations[#installations])
    end
  end
  return not failure and installations or nil, failure
end

---All that an account with one namespace sees of an operator elsewhere: the copy of its CSV, which the catalog names.
---@param install Install
---@return Installation? installation
---@return Failure? failure
local function copied_here(install)
  local operator = install.operator
  local query = { namespace = operator.namespace, labelSelector = COPIED_FROM, keep = CSV_FIELDS }
  local copies, failure = install:list(kinds.CSV, query)
  if not (copies and copies[1]) then
    return nil, failure
  end
  local bundles, catalog_failure = catalog.bundles(install, operator.package, operator.namespace)
  for _, copy in ipairs(bundles and copies or {}) do
    if assert(bundles)[copy.metadata.name] then
      install:warn(
        ("Only its copy in %s can be seen, so its other targets are not checked."):format(operator.namespace)
      )
      return { namespace = copy.metadata.labels[COPIED_FROM], csv = copy }
    end
  end
  return nil, catalog_failure
end

---@param operator WantedOperator
---@param found Installation
---@return boolean
local function covers(operator, found)
  local targets = found.targets
  return targets ~= nil
    and (not targets[1] or (operator.mode == "self" and tables.index_of(targets, operator.namespace) ~= nil))
end

---The one that serves the entry, a healthy one first. OLM lets no second one watch the same namespace.
---@param operator WantedOperator
---@param installations Installation[]
---@return Installation? installation
---@return Hindrance? hindrance
local function pick(operator, installations)
  local best, rival
  for _, found in ipairs(installations) do
    local is_here = found.namespace == operator.namespace
    if covers(operator, found) or (is_here and not found.targets) then
      best = (not best or tables.dig(found.csv, "status", "phase") == "Succeeded") and found or best
    elseif found.targets and (is_here or operator.mode == "all") then
      rival = found
    end
  end
  if best or not rival then
    return best
  end
  local message = ("It is installed in namespace %s for %s, which does not fit mode %s."):format(
    rival.namespace,
    groups.describe(rival.targets),
    operator.mode
  )
  return nil, hindrances.refuse("Conflict", message, "Change mode or namespace, or uninstall that one. Then rerun.")
end

---The nearest and cheapest places come first, so a poll reads one namespace.
---@param install Install
---@return Installation? installation
---@return Failure? failure
function search.find(install)
  local operator = install.operator
  local found, failure = subscribed_in(install, operator.namespace)
  if found then
    return pick(operator, { found })
  elseif failure then
    return nil, failure
  end
  local installations, is_partial
  installations, failure, is_partial = subscribed_elsewhere(install)
  if installations then
    found, failure = pick(operator, installations)
  end
  if not (found or failure) then
    installations, failure = unsubscribed(install)
  end
  if installations and not (found or failure) then
    found, failure = pick(operator, installations)
  end
  if found or failure or not is_partial then
    return found, failure
  end
  return copied_here(install)
end

---Whether a Subscription to the package has come since `find` looked.
---@param install Install
---@return boolean
---@return Failure? failure
function search.is_overtaken(install)
  local function subscribed()
    local subscriptions, failure = install:list_widely(kinds.SUBSCRIPTION, { keep = { "spec.name" } })
    local uids = {}
    for _, subscription in ipairs(subscriptions or {}) do
      uids[subscription.metadata.uid] = subscription.spec.name == install.operator.package or nil
    end
    return uids, failure
  end
  local before = subscribed()
  install.lists = {}
  local now, failure = subscribed()
  return not tables.equal(before, now), failure
end

return search
