-- Finds an installation by its package. Neither a CSV's name nor a CRD says which package it came from.
local blockers = require("services.olm.blockers")
local catalog = require("services.olm.v0.catalog")
local csvs = require("services.olm.v0.csvs")
local groups = require("services.olm.v0.groups")
local kinds = require("services.olm.v0.kinds")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local check, need, optional, try = step.check, step.need, step.optional, step.try

---@class Installation
---@field namespace string
---@field subscription? Object none if the CSV has outlived it, or if only a copy of the CSV can be seen
---@field csv? Object
---@field name? string of that CSV, or of the one that is on its way
---@field targets? Targets

local search = {}

---@param install Install
---@param found Installation
---@return Installation found with its targets, if they are known
local function with_targets(install, found)
  local annotation = tables.dig(found.csv, "metadata", "annotations", "olm.targetNamespaces")
  if annotation then
    found.targets = {}
    for namespace in annotation:gmatch("[^,]+") do
      table.insert(found.targets, namespace)
    end
    return found
  end
  local present = need(install:list(kinds.GROUP, { namespace = found.namespace }))
  if #present == 1 then
    found.targets = groups.targets(present[1])
  elseif csvs.phase(found.csv) == "Succeeded" then
    found.targets = {}
  end
  return found
end

---@param install Install
---@param namespace string
---@return Installation?
local function subscribed_in(install, namespace)
  for _, subscription in ipairs(need(install:list(kinds.SUBSCRIPTION, { namespace = namespace }))) do
    if subscription.spec.name == install.operator.package then
      local name = text.given(tables.dig(subscription, "status", "installedCSV"))
      local csv = name and optional(install.kube.get(tables.merge(kinds.CSV, { namespace = namespace, name = name })))
      if csvs.copied_from(csv) then -- it is a dependency's Subscription, which an installation elsewhere satisfies
        return nil
      end
      return with_targets(install, { namespace = namespace, subscription = subscription, csv = csv })
    end
  end
end

---@param install Install
---@return Object[] subscriptions to the entry's package, with only their metadata
---@return boolean is_partial
local function subscriptions_to_package(install)
  local all, is_partial = install:list_widely(kinds.SUBSCRIPTION, { keep = { "spec.name" } })
  local found = {}
  for _, subscription in ipairs(all) do
    found[#found + 1] = subscription.spec.name == install.operator.package and subscription or nil
  end
  return found, is_partial
end

---@param install Install
---@param package string
---@return Installation[] installations one for each CSV of the package
---@return boolean is_partial
local function by_csv(install, package)
  local present, is_partial = install:list_widely(csvs.ORIGINALS)
  local installations = {}
  for _, csv in ipairs(present) do
    if csvs.is_of_package(install.rt, csv, package) then
      local found = { namespace = csv.metadata.namespace, csv = csv, name = csv.metadata.name }
      table.insert(installations, with_targets(install, found))
    end
  end
  return installations, is_partial
end

---An account with one namespace sees only the copied CSV of an operator elsewhere. If the copy does not name its
---package, the catalog is asked.
---@param install Install
---@param package string
---@return Installation?
local function by_copy(install, package)
  local namespace, failure = install.operator.namespace, nil
  for _, copy in ipairs(need(install:list(csvs.COPIES, { namespace = namespace }))) do
    local named, bundles = csvs.package_in(csvs.properties(install.rt, copy)), nil
    if not named then
      bundles, failure = try(catalog.bundles, install, package, namespace) -- a later copy may name the package
    end
    if named == package or tables.dig(bundles, copy.metadata.name) then
      return { namespace = assert(csvs.copied_from(copy)), csv = copy, name = copy.metadata.name }
    end
  end
  check(failure)
end

---@param operator WantedOperator
---@param found Installation
---@return boolean
local function covers(operator, found)
  local targets = found.targets
  return targets ~= nil
    and (not targets[1] or (operator.mode == "self" and tables.index_of(targets, operator.namespace) ~= nil))
end

---The installation that serves the entry, preferably a healthy one. If another is in the way, the entry is refused,
---since OLM lets no two installations of a package watch the same namespace.
---@param operator WantedOperator
---@param installations Installation[]
---@return Installation?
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
  if rival and not best then
    local message = "It is installed in namespace %s for %s, which does not fit mode %s."
    local hint = "Change mode or namespace, or uninstall that one. Then rerun."
    blockers.refuse("Conflict", message:format(rival.namespace, groups.describe(rival.targets), operator.mode), hint)
  end
  return best
end

---Searches the entry's namespace, then all Subscriptions, then all CSVs, then copies. So most polls read one namespace.
---@param install Install
---@return Installation?
function search.find(install)
  local operator = install.operator
  local here = subscribed_in(install, operator.namespace)
  if here then
    return pick(operator, { here })
  end
  local subscriptions, is_partial = subscriptions_to_package(install)
  local subscribed = {}
  for _, subscription in ipairs(subscriptions) do
    subscribed[#subscribed + 1] = subscribed_in(install, subscription.metadata.namespace)
  end
  local found = pick(operator, subscribed) or pick(operator, (by_csv(install, operator.package)))
  if found or not is_partial then
    return found
  end
  found = by_copy(install, operator.package)
  if found then
    install:warn(("Only its copy in %s can be seen, so its other targets are not checked."):format(operator.namespace))
  end
  return found
end

---What Subscriptions and plans in other namespaces are about to install of a package.
---@param install Install
---@param package string
---@return Installation[]
local function on_the_way(install, package)
  local query = { keep = { "spec.name", "spec.startingCSV", "status.currentCSV", "status.installedCSV" } }
  local coming, installations = tables.concat(install.coming[package]), {}
  for _, subscription in ipairs((install:list_widely(kinds.SUBSCRIPTION, query))) do
    local status = subscription.status or {}
    if subscription.spec.name == package and not text.given(status.installedCSV) then
      local name = text.given(status.currentCSV) or text.given(subscription.spec.startingCSV)
      table.insert(coming, { namespace = subscription.metadata.namespace, name = name })
    end
  end
  for _, found in ipairs(coming) do
    installations[#installations + 1] = found.namespace ~= install.home and with_targets(install, found) or nil
  end
  return installations
end

---Every installation of a package that the account can see.
---@param install Install
---@param package string
---@param with_coming boolean also those that have no CSV yet
---@return Installation[]
function search.everywhere(install, package, with_coming)
  local installations, is_partial = by_csv(install, package)
  if is_partial then
    return tables.concat(installations, { by_copy(install, package) })
  end
  return tables.concat(installations, with_coming and on_the_way(install, package) or nil)
end

---The UIDs of the package's Subscriptions, as this reconcile has listed them.
---@param install Install
---@return table<string, true>
function search.subscription_uids(install)
  local uids = {}
  for _, subscription in ipairs((subscriptions_to_package(install))) do
    uids[subscription.metadata.uid] = true
  end
  return uids
end

return search
