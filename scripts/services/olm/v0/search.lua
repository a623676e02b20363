-- Finds an installation by its package. Neither a CSV's name nor a CRD says which package it came from.
local catalog = require("services.olm.v0.catalog")
local csvs = require("services.olm.v0.csvs")
local failures = require("lib.failures")
local groups = require("services.olm.v0.groups")
local hindrances = require("services.olm.hindrances")
local kinds = require("services.olm.v0.kinds")
local tables = require("lib.tables")
local text = require("lib.text")

---@class Installation
---@field namespace string
---@field subscription? Object none if the CSV has outlived it, or if only a copy of the CSV can be seen
---@field csv? Object
---@field name? string of that CSV, or of the one that is on its way
---@field targets? Targets

local search = {}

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
      if csvs.copied_from(found.csv) then -- a dependency's Subscription, for which the one elsewhere stands in
        return nil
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

---@param install Install
---@param package string
---@return Installation[]? installations one for each CSV of the package
---@return Failure? failure
---@return boolean? is_partial
local function by_csv(install, package)
  local present, failure, is_partial = install:list_widely(csvs.ORIGINALS)
  local installations = {}
  for _, csv in ipairs(present or {}) do
    if csvs.is_of_package(install.rt, csv, package) then
      table.insert(installations, { namespace = csv.metadata.namespace, csv = csv, name = csv.metadata.name })
      failure = failure or add_targets(install, installations[#installations])
    end
  end
  return not failure and installations or nil, failure, is_partial
end

---All that an account with one namespace sees of an operator elsewhere: the copy of its CSV. The catalog names one
---that does not name its package.
---@param install Install
---@param package string
---@return Installation? installation
---@return Failure? failure
local function by_copy(install, package)
  local namespace = install.operator.namespace
  local copies, failure = install:list(csvs.COPIES, { namespace = namespace })
  for _, copy in ipairs(copies or {}) do
    local named, bundles = csvs.package_in(csvs.properties(install.rt, copy)), nil
    if not named then
      bundles, failure = catalog.bundles(install, package, namespace)
    end
    if named == package or tables.dig(bundles, copy.metadata.name) then
      return { namespace = assert(csvs.copied_from(copy)), csv = copy, name = copy.metadata.name }
    end
  end
  return nil, failure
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
    installations, failure = by_csv(install, operator.package)
  end
  if installations and not (found or failure) then
    found, failure = pick(operator, installations)
  end
  if found or failure or not is_partial then
    return found, failure
  end
  found, failure = by_copy(install, operator.package)
  if found then
    install:warn(("Only its copy in %s can be seen, so its other targets are not checked."):format(operator.namespace))
  end
  return found, failure
end

---What Subscriptions and plans in other namespaces are about to install of a package.
---@param install Install
---@param package string
---@return Installation[]? installations
---@return Failure? failure
local function on_the_way(install, package)
  local query = { keep = { "spec.name", "spec.startingCSV", "status.currentCSV", "status.installedCSV" } }
  local subscriptions, failure = install:list_widely(kinds.SUBSCRIPTION, query)
  local coming, installations = tables.concat(install.coming[package]), {}
  for _, subscription in ipairs(subscriptions or {}) do
    local status = subscription.status or {}
    if subscription.spec.name == package and not text.given(status.installedCSV) then
      local name = text.given(status.currentCSV) or text.given(subscription.spec.startingCSV)
      table.insert(coming, { namespace = subscription.metadata.namespace, name = name })
    end
  end
  for _, found in ipairs(coming) do
    if found.namespace ~= install.home then
      installations[#installations + 1], failure = found, failure or add_targets(install, found)
    end
  end
  return not failure and installations or nil, failure
end

---Every installation of a package that the account can see.
---@param install Install
---@param package string
---@param with_coming boolean also those that have no CSV yet
---@return Installation[]? installations
---@return Failure? failure
function search.everywhere(install, package, with_coming)
  local installations, failure, is_partial = by_csv(install, package)
  if installations and is_partial then
    installations[#installations + 1], failure = by_copy(install, package)
  elseif installations and with_coming then
    local coming
    coming, failure = on_the_way(install, package)
    installations = tables.concat(installations, coming)
  end
  return not failure and installations or nil, failure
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
