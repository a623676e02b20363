---The catalogs of OLM v0, and what the package server shows of them.
local catalog = {}

local MODES = { "OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces" }

---@class spec.OlmBundle
---@field name string of its CSV
---@field version string
---@field package spec.OlmPackage

---@param package spec.OlmPackage
---@param version string
---@return spec.OlmBundle
function catalog.bundle(package, version)
  return { name = package.csv .. ".v" .. version:gsub("%+", "-"), version = version, package = package }
end

---What a bundle provides and requires, as OLM writes it on a CSV and in a plan.
---@param bundle spec.OlmBundle
---@return table[]
function catalog.properties(bundle)
  local function api_of(name)
    return { group = name .. ".example.test", kind = "Thing", version = "v1" }
  end
  local package = bundle.package
  local properties = { { type = "olm.package", value = { packageName = package.name, version = bundle.version } } }
  properties[#properties + 1] = package.has_crd and { type = "olm.gvk", value = api_of(package.name) } or nil
  if package.needs then
    local kind = package.needs_as or "olm.package.required"
    local values = {
      ["olm.package.required"] = { packageName = package.needs, versionRange = ">=0.0.0" },
      ["olm.gvk.required"] = api_of(package.needs),
      ["olm.constraint"] = { cel = { rule = 'properties.exists(p, p.type == "certified")' } },
    }
    table.insert(properties, { type = kind, value = values[kind] })
  end
  return properties
end

function catalog.add(olm, name, namespace, state)
  olm.store.namespace(namespace)
  local source = olm.store.create(
    "CatalogSource",
    { metadata = { namespace = namespace, name = name }, spec = { sourceType = "grpc" } }
  )
  olm.store.status(source, { connectionState = { lastObservedState = state } })
end

---The status of a package's PackageManifest.
function catalog.manifest(package)
  local channels, modes = {}, {}
  for index, mode in ipairs(MODES) do
    modes[index] = { type = mode, supported = table.concat(package.modes or MODES, " "):find(mode) ~= nil }
  end
  for name, offered in pairs(package.channels) do
    local entries = {}
    for _, version in ipairs(offered) do
      table.insert(entries, 1, { name = catalog.bundle(package, version).name, version = version })
    end
    table.insert(channels, {
      name = name,
      currentCSV = entries[1].name,
      currentCSVDesc = { version = entries[1].version, installModes = modes },
      entries = not package.no_entries and entries or nil,
    })
  end
  table.sort(channels, function(a, b)
    return a.name < b.name
  end)
  return {
    packageName = package.name,
    catalogSource = package.catalog,
    catalogSourceNamespace = package.namespace,
    defaultChannel = "stable",
    channels = channels,
  }
end

return catalog
