-- What the catalogs offer of a package. A PackageManifest's name repeats, once for each catalog, so none is fetched
-- by name.
local hindrances = require("services.olm.hindrances")
local kinds = require("services.olm.v0.kinds")
local semver = require("lib.semver")
local tables = require("lib.tables")
local wanted = require("services.olm.wanted")

---One channel of a package in one catalog.
---@class Offer
---@field source string
---@field sourceNamespace string
---@field channel string
---@field bundles Bundle[] the highest first
---@field fitting Bundle[] those that the entry accepts; there is at least one
---@field head string
---@field modes? { type: string, supported: boolean }[] the head's

local catalog = {}

local HINT = "Name one of those in spec.operators. Then rerun."

---@param install Install
---@param package string
---@param namespace string
---@return Object[]? manifests one for each catalog that the namespace can use
---@return Failure? failure
local function manifests_of(install, package, namespace)
  return install:list(kinds.PACKAGE, { namespace = namespace, fieldSelector = "metadata.name=" .. package })
end

---An OLM from before November 2022 tells only of the head.
---@param channel table
---@return Bundle[]
local function bundles_in(channel)
  local head = { name = channel.currentCSV, version = tables.dig(channel, "currentCSVDesc", "version") }
  local bundles, parsed = tables.concat(tables.dig(channel, "entries") or { head }), {}
  for position, bundle in ipairs(bundles) do
    parsed[bundle] = { version = semver.parse(bundle.version or "") or semver.parse("0.0.0"), position = position }
  end
  table.sort(bundles, function(a, b)
    local one, other = parsed[a], parsed[b]
    return semver.is_lower(other.version, one.version)
      or (not semver.is_lower(one.version, other.version) and one.position < other.position)
  end)
  return bundles
end

---Every version of a package, in any channel of any catalog.
---@param install Install
---@param package string
---@param namespace string
---@return table<string, Bundle>? bundles by name
---@return Failure? failure
function catalog.bundles(install, package, namespace)
  local manifests, failure = manifests_of(install, package, namespace)
  local by_name = {}
  for _, manifest in ipairs(manifests or {}) do
    for _, channel in ipairs(tables.dig(manifest, "status", "channels") or {}) do
      for _, bundle in ipairs(bundles_in(channel)) do
        by_name[bundle.name] = bundle
      end
    end
  end
  return manifests and by_name, failure
end

---@param manifest Object
---@return string
local function source_of(manifest)
  return ("%s (in %s)"):format(manifest.status.catalogSource, manifest.status.catalogSourceNamespace)
end

---@param source Object
---@return string
local function placed_name(source)
  return ("%s (in %s)"):format(source.metadata.name, source.metadata.namespace)
end

---The packages of a catalog, of which those come first that have a word in common with the one that was asked for.
---@param install Install
---@param name string
---@param namespace string
---@return Object[]
local function packages_in(install, name, namespace)
  local query = { namespace = namespace, labelSelector = "catalog=" .. name, keep = { "status.packageName" } }
  local alike, rest = {}, {}
  for _, manifest in ipairs(install:list(kinds.PACKAGE, query) or {}) do
    local is_alike = false
    for word in install.operator.package:gmatch("%w%w%w+") do
      is_alike = is_alike or (word ~= "operator" and manifest.metadata.name:find(word, 1, true) ~= nil)
    end
    table.insert(is_alike and alike or rest, manifest)
  end
  return tables.concat(alike, rest)
end

---The package server fills its cache package by package, after a catalog is READY and after each of its own restarts.
---@param reason string
---@param message string
---@param hint string
---@return Hindrance
local function not_shown_yet(reason, message, hint)
  return tables.merge(hindrances.doubt(reason, message, hint), { is_unchecked = true })
end

---Tells apart a catalog that is not there, one that is still loading, and one that lacks the package.
---@param install Install
---@param asked { source: string?, sourceNamespace: string? }
---@param namespace string
---@param manifests Object[] of the package, in other catalogs
---@return Hindrance
local function explain_absence(install, asked, namespace, manifests)
  local sources, matching = install:list(kinds.CATALOG, { keep = { "status.connectionState" } }), {}
  for _, source in ipairs(sources or {}) do
    local metadata = source.metadata
    local is_asked = (asked.source or metadata.name) == metadata.name
      and (asked.sourceNamespace or metadata.namespace) == metadata.namespace
    local state = tables.dig(source, "status", "connectionState", "lastObservedState") or "not connected"
    matching[#matching + 1] = is_asked and source or nil
    if is_asked and state ~= "READY" then
      local message = ("It is not on offer, and catalog %s is %s."):format(placed_name(source), state)
      local hindrance = asked.source and hindrances.trouble or hindrances.doubt
      local hint = "Check the package's name, and the pod of the CatalogSource."
      return tables.merge(hindrance("CatalogNotReady", message, hint), { is_unchecked = true })
    end
  end
  local elsewhere = manifests[1] and (" The package is in %s."):format(hindrances.list(manifests, source_of)) or ""
  local name = (asked.source or "") .. (asked.sourceNamespace and (" (in %s)"):format(asked.sourceNamespace) or "")
  if asked.source and sources and not matching[1] then
    local message = "There is no catalog %s. The catalogs are: %s.%s"
    return hindrances.refuse(
      "NoSuchCatalog",
      message:format(name, hindrances.list(sources, placed_name), elsewhere),
      HINT
    )
  elseif not asked.source then
    local searched = sources and (" The catalogs are: %s."):format(hindrances.list(sources, placed_name)) or ""
    local message = ("No catalog%s that namespace %s can use has it.%s%s"):format(name, namespace, searched, elsewhere)
    return not_shown_yet("NoSuchPackage", message, "Check the package's name, or add its catalog. Then rerun.")
  end
  local packages = packages_in(install, asked.source, namespace)
  if packages[1] then
    local message = ("Catalog %s does not have it.%s Its packages are: %s."):format(
      name,
      elsewhere,
      hindrances.list(packages)
    )
    return not_shown_yet("NoSuchPackage", message, HINT)
  end
  return not_shown_yet(
    "NoSuchCatalog",
    ("Namespace %s sees no package of a catalog %s.%s"):format(namespace, name, elsewhere),
    "A catalog must be in the operator's namespace or in the global one, such as openshift-marketplace."
  )
end

---@param install Install
---@param asked { source: string?, sourceNamespace: string? }
---@param namespace string
---@return table? status of the PackageManifest
---@return Failure? failure
local function find_package(install, asked, namespace)
  local manifests, failure = manifests_of(install, install.operator.package, namespace)
  if not manifests then
    return nil, failure
  end
  local matching = {}
  for _, manifest in ipairs(manifests) do
    local status = manifest.status
    local is_asked = (asked.source or status.catalogSource) == status.catalogSource
      and (asked.sourceNamespace or status.catalogSourceNamespace) == status.catalogSourceNamespace
    matching[#matching + 1] = is_asked and manifest or nil
  end
  if matching[2] then
    local message = ("Several catalogs have it: %s."):format(hindrances.list(matching, source_of))
    return nil,
      hindrances.refuse("AmbiguousCatalog", message, "Set catalog, and catalogNamespace if need be. Then rerun.")
  elseif not matching[1] then
    return nil, explain_absence(install, asked, namespace, manifests)
  end
  return matching[1].status
end

---@param operator WantedOperator
---@param package table
---@param channel table
---@return Hindrance
local function no_such_version(operator, package, channel)
  local having = {}
  for _, other in ipairs(package.channels) do
    having[#having + 1] = wanted.accepted(operator, bundles_in(other))[1] and other or nil
  end
  local offered = hindrances.list(bundles_in(channel), function(bundle)
    return operator.version and bundle.version or bundle.name
  end)
  local elsewhere = having[1] and (" These channels have it: %s."):format(hindrances.list(having)) or ""
  local message = ("Channel %s does not have %s. It has: %s.%s"):format(channel.name, operator.pin, offered, elsewhere)
  return hindrances.refuse("NoSuchVersion", message, HINT)
end

---@param install Install
---@param subscription? Object it stands in for what the entry leaves out
---@return Offer? offer
---@return Failure? failure
function catalog.offer(install, subscription)
  local operator, current = install.operator, subscription and subscription.spec or {}
  local asked = (operator.catalog or operator.catalogNamespace)
      and { source = operator.catalog, sourceNamespace = operator.catalogNamespace }
    or current
  local package, failure = find_package(install, asked, install.home or operator.namespace)
  if not package then
    return nil, failure
  end
  local name = operator.channel or (current.channel ~= "" and current.channel) or package.defaultChannel
  local channel = tables.find(tables.dig(package, "channels"), "name", name)
  if not channel then
    local channels = hindrances.list(tables.dig(package, "channels") or {})
    local message = ("It has no channel %s in catalog %s. Its channels are: %s."):format(
      name,
      package.catalogSource,
      channels
    )
    return nil, hindrances.refuse("NoSuchChannel", message, HINT)
  end
  local bundles = bundles_in(channel)
  if operator.desiredCSV and not tables.dig(channel, "entries") and operator.desiredCSV ~= channel.currentCSV then
    table.insert(bundles, { name = operator.desiredCSV, version = wanted.version_in(operator.desiredCSV) }) -- on trust
  end
  local head = not operator.pin and tables.find(bundles, "name", channel.currentCSV)
  local fitting = head and { head } or wanted.accepted(operator, bundles)
  if not fitting[1] then
    return nil, no_such_version(operator, package, channel)
  end
  return {
    source = package.catalogSource,
    sourceNamespace = package.catalogSourceNamespace,
    channel = name,
    bundles = bundles,
    fitting = fitting,
    head = channel.currentCSV,
    modes = tables.dig(channel, "currentCSVDesc", "installModes"),
  }
end

return catalog
