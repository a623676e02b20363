---What the Subscriptions of one namespace install next. It sees no other namespace, and no copy of a CSV.
local catalog = require("spec.support.olm.v0.catalog")
local csvs = require("spec.support.olm.v0.csvs")
local tables = require("scripts.lib.tables")
local versions = require("spec.support.olm.versions")

local resolver = {}

---@return spec.OlmPackage?
function resolver.package_of(olm, subscription)
  local spec = subscription.spec
  for _, package in ipairs(olm.packages) do
    if package.name == spec.name and package.catalog == spec.source and package.namespace == spec.sourceNamespace then
      return package
    end
  end
end

---@return spec.OlmBundle?
local function next_bundle(package, channel, subscription, installed)
  if installed then
    local successors = versions.successors(package, channel, installed.spec.version)
    return successors[1] and catalog.bundle(package, successors[#successors])
  end
  for index, version in ipairs(channel) do
    local bundle = catalog.bundle(package, version)
    if (subscription.spec.startingCSV or (index == #channel and bundle.name)) == bundle.name then
      return bundle
    end
  end
end

local function other_csv_of(space, package, installed)
  for _, csv in ipairs(space.ClusterServiceVersion) do
    local is_passed = space:fails_forward() and csv.status.phase == "Replacing"
    if csv ~= installed and not is_passed and csvs.package_of(csv) == package then
      return csv
    end
  end
end

---@return spec.OlmChoice? choice
---@return string? problem
local function choose(space, subscription)
  local name, spec = subscription.metadata.name, subscription.spec
  local package = resolver.package_of(space.olm, subscription)
  local channel = package and package.channels[spec.channel or "stable"]
  if not channel then
    local problem =
      "no operators found in package %s in the catalog referenced by subscription %s, subscription %s exists"
    return nil, problem:format(spec.name, name, name)
  end
  local installed = space:find("ClusterServiceVersion", tables.dig(subscription, "status", "installedCSV"))
  local bundle = next_bundle(package, channel, subscription, installed)
  local stray = bundle and other_csv_of(space, package.name, installed)
  if stray then
    local problem = "clusterserviceversion %s exists and is not referenced by a subscription, subscription %s exists"
    return nil, problem:format(stray.metadata.name, name)
  elseif not (bundle or installed) then
    return nil, ("no operators found with name %s, subscription %s exists"):format(spec.startingCSV, name)
  elseif
    bundle and not (bundle.name == tables.dig(subscription, "status", "currentCSV") and space:has_csv(bundle.name))
  then
    return tables.merge(bundle, { subscription = subscription, replaces = installed and installed.metadata.name })
  end
end

---@param space spec.OlmSpace
---@return spec.OlmChoice[]? choices
---@return string? problem
function resolver.resolve(space)
  local choices, present = {}, {}
  for _, subscription in ipairs(space.Subscription) do
    local choice, problem = choose(space, subscription)
    if problem then
      return nil, "constraints not satisfiable: " .. problem
    end
    choices[#choices + 1], present[subscription.spec.name] = choice, true
  end
  for _, choice in ipairs(choices) do -- it grows by the dependencies, each at the head of its channel
    local needed = choice.package.needs
    if needed and not (present[needed] or other_csv_of(space, needed)) then
      local package = tables.find(space.olm.packages, "name", needed)
      table.insert(choices, catalog.bundle(package, package.channels.stable[#package.channels.stable]))
      present[needed] = true
    end
  end
  return choices
end

return resolver
