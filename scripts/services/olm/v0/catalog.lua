-- What the catalogs offer of a package. A PackageManifest's name repeats, once for each catalog, so none is fetched
-- by name.
local blockers = require("services.olm.blockers")
local kinds = require("services.olm.v0.kinds")
local semver = require("lib.semver")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local wanted = require("services.olm.wanted")

local need = step.need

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
---@return Object[] manifests one for each catalog that the namespace can use
local function manifests_of(install, package, namespace)
  return need(install:list(kinds.PACKAGE, { namespace = namespace, fieldSelector = "metadata.name=" .. package }))
end

---A channel's versions, the highest first. An OLM from before November 2022 lists only the head.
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
---@return table<string, Bundle> bundles by name
function catalog.bundles(install, package, namespace)
  local by_name = {}
  for _, manifest in ipairs(manifests_of(install, package, namespace)) do
    for _, channel in ipairs(tables.dig(manifest, "status", "channels") or {}) do
      for _, bundle in ipairs(bundles_in(channel)) do
        by_name[bundle.name] = bundle
      end
    end
  end
  return by_name
end

---@param manifest Object
---@return string
local function source_of(manifest)
  return ("%s (in %s)"):format(manifest.status.catalogSource, manifest.status.catalogSourceNamespace)
end

---@param source Object
---@return string
local function title_of(source)
  return ("%s (in %s)"):format(source.metadata.name, source.metadata.namespace)
end

---The packages of a catalog. Those that share a word with the wanted one come first.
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

---@param asked { source: string?, sourceNamespace: string? }
---@param name string a catalog's
---@param namespace string
---@return boolean
local function is_asked(asked, name, namespace)
  return (asked.source or name) == name and (asked.sourceNamespace or namespace) == namespace
end

---Ends the step for a package that is not on offer: its catalog does not exist, is still loading, or lacks it. The
---package server fills its cache slowly, after a catalog is READY and after each restart, so an absence may clear.
---@param install Install
---@param asked { source: string?, sourceNamespace: string? }
---@param namespace string
---@param manifests Object[] of the package, in other catalogs
local function explain_absence(install, asked, namespace, manifests)
  local sources, exists = install:list(kinds.CATALOG, { keep = { "status.connectionState" } }), false
  local unchecked = { is_unchecked = true }
  for _, source in ipairs(sources or {}) do
    if is_asked(asked, source.metadata.name, source.metadata.namespace) then
      exists = true
      local state = tables.dig(source, "status", "connectionState", "lastObservedState") or "not connected"
      if state ~= "READY" then
        local message = ("It is not on offer, and catalog %s is %s."):format(title_of(source), state)
        local block = asked.source and blockers.stuck or blockers.stuck_briefly
        block("CatalogNotReady", message, "Check the package's name, and the pod of the CatalogSource.", unchecked)
      end
    end
  end

  local elsewhere = manifests[1] and (" The package is in %s."):format(blockers.list(manifests, source_of)) or ""
  local catalogs = sources and (" The catalogs are: %s."):format(blockers.list(sources, title_of)) or ""
  local name = (asked.source or "") .. (asked.sourceNamespace and (" (in %s)"):format(asked.sourceNamespace) or "")
  if not asked.source then
    local message = ("No catalog%s that namespace %s can use has it.%s%s"):format(name, namespace, catalogs, elsewhere)
    local hint = "Check the package's name, or add its catalog. Then rerun."
    blockers.stuck_briefly("NoSuchPackage", message, hint, unchecked)
  elseif sources and not exists then
    blockers.refuse("NoSuchCatalog", ("There is no catalog %s.%s%s"):format(name, catalogs, elsewhere), HINT)
  end
  local packages = packages_in(install, asked.source, namespace)
  if packages[1] then
    local message = "Catalog %s does not have it.%s Its packages are: %s."
    blockers.stuck_briefly("NoSuchPackage", message:format(name, elsewhere, blockers.list(packages)), HINT, unchecked)
  end
  local message = ("Namespace %s sees no package of a catalog %s.%s"):format(namespace, name, elsewhere)
  local hint = "A catalog must be in the operator's namespace or in the global one, such as openshift-marketplace."
  blockers.stuck_briefly("NoSuchCatalog", message, hint, unchecked)
end

---@param install Install
---@param asked { source: string?, sourceNamespace: string? }
---@param namespace string
---@return table status of the PackageManifest
local function find_package(install, asked, namespace)
  local manifests, matching = manifests_of(install, install.operator.package, namespace), {}
  for _, manifest in ipairs(manifests) do
    local status = manifest.status
    matching[#matching + 1] = is_asked(asked, status.catalogSource, status.catalogSourceNamespace) and manifest or nil
  end
  if matching[2] then
    local message = ("Several catalogs have it: %s."):format(blockers.list(matching, source_of))
    blockers.refuse("AmbiguousCatalog", message, "Set catalog, and catalogNamespace if need be. Then rerun.")
  elseif not matching[1] then
    explain_absence(install, asked, namespace, manifests)
  end
  return matching[1].status
end

---@param operator WantedOperator
---@param package table
---@param channel table
local function refuse_version(operator, package, channel)
  local having = {}
  for _, other in ipairs(package.channels) do
    having[#having + 1] = wanted.accepted(operator, bundles_in(other))[1] and other or nil
  end
  local offered = blockers.list(bundles_in(channel), function(bundle)
    return operator.version and bundle.version or bundle.name
  end)
  local elsewhere = having[1] and (" These channels have it: %s."):format(blockers.list(having)) or ""
  local message = ("Channel %s does not have %s. It has: %s.%s"):format(channel.name, operator.pin, offered, elsewhere)
  blockers.refuse("NoSuchVersion", message, HINT)
end

---@param install Install
---@param subscription? Object it supplies the catalog and the channel if the entry leaves them out
---@return Offer
function catalog.offer(install, subscription)
  local operator, current = install.operator, subscription and subscription.spec or {}
  local named = { source = operator.catalog, sourceNamespace = operator.catalogNamespace }
  local package = find_package(install, next(named) and named or current, install.home or operator.namespace)
  local name = operator.channel or text.given(current.channel) or package.defaultChannel
  local channels = tables.dig(package, "channels") or {}
  if not tables.find(channels, "name", name) then
    local message = "It has no channel %s in catalog %s. Its channels are: %s."
    blockers.refuse("NoSuchChannel", message:format(name, package.catalogSource, blockers.list(channels)), HINT)
  end
  local channel = assert(tables.find(channels, "name", name))
  local bundles = bundles_in(channel)
  -- An OLM that lists only the head may have the wanted CSV all the same.
  if operator.desiredCSV and not tables.dig(channel, "entries") and operator.desiredCSV ~= channel.currentCSV then
    table.insert(bundles, { name = operator.desiredCSV, version = wanted.version_in(operator.desiredCSV) })
  end
  local head = not operator.pin and tables.find(bundles, "name", channel.currentCSV)
  local fitting = head and { head } or wanted.accepted(operator, bundles)
  if not fitting[1] then
    refuse_version(operator, package, channel)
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
