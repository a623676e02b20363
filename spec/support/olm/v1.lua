---OLM v1 in the stand-in. Like the real one it applies no semver rule: any higher version in the range is a successor.
local versions = require("spec.support.olm.versions")

local v1 = {}

local function condition(object, name, status, reason, message)
  return {
    type = name,
    status = status,
    reason = reason,
    message = message or "",
    lastTransitionTime = "2026-01-05T12:00:00Z",
    observedGeneration = object.metadata.generation,
  }
end

local function unpack_catalog(olm, catalog)
  local image = catalog.spec.source.image.ref
  local can_pull = olm.images[image]
  local serves = can_pull or (catalog.status and catalog.status.conditions[1].status == "True")
  olm.store.status(catalog, {
    conditions = {
      condition(catalog, "Serving", serves and "True" or "False", serves and "Available" or "Unavailable"),
      condition(
        catalog,
        "Progressing",
        "True",
        can_pull and "Succeeded" or "Retrying",
        not can_pull and "cannot pull " .. image
      ),
    },
  })
  return serves
end

local function resolve(olm, extension, serving, installed)
  local source, best = extension.spec.source.catalog, nil
  local only = source.selector and source.selector.matchLabels["olm.operatorframework.io/metadata.name"]
  local lowest = installed and source.upgradeConstraintPolicy ~= "SelfCertified" and installed.version or "0"
  for _, package in ipairs(olm.packages) do
    local is_offered = package.name == source.packageName
      and serving[package.catalog]
      and (only or package.catalog) == package.catalog
    for name, channel in pairs(is_offered and package.channels or {}) do
      for _, version in ipairs((source.channels or { name })[1] == name and channel or {}) do
        if
          versions.matches(source.version, version)
          and versions.rank(version) >= versions.rank(best and best.version or lowest)
        then
          best = { name = package.csv .. ".v" .. version, version = version }
        end
      end
    end
  end
  return best
end

local function lacks_account(olm, spec)
  for _, account in ipairs(olm.needs_account and olm.store.list("ServiceAccount", spec.namespace) or {}) do
    if account.metadata.name == spec.serviceAccount.name then
      return false
    end
  end
  return olm.needs_account
end

local function install(olm, extension, serving)
  local spec = extension.spec
  local installed = extension.status and extension.status.install and extension.status.install.bundle
  local bundle = resolve(olm, extension, serving, installed)
  local progress = bundle and olm.stuck[bundle.name]
  if lacks_account(olm, spec) then
    progress = { "True", "Retrying", ('service account "%s" not found'):format(spec.serviceAccount.name) }
  elseif not bundle then
    local source = spec.source.catalog
    progress = {
      "True",
      "Retrying",
      ('no bundles found for package "%s" matching version "%s"'):format(source.packageName, source.version),
    }
  end
  installed = not progress and bundle or installed
  olm.store.status(extension, {
    install = installed and { bundle = installed } or nil,
    conditions = {
      condition(extension, "Installed", installed and "True" or "False", installed and "Succeeded" or "Absent"),
      condition(extension, "Progressing", table.unpack(progress or { "True", "Succeeded" })),
    },
  })
end

function v1.step(olm)
  local serving = {}
  for _, catalog in ipairs(olm.store.list("ClusterCatalog")) do
    serving[catalog.metadata.name] = unpack_catalog(olm, catalog)
  end
  for _, extension in ipairs(olm.store.list("ClusterExtension")) do
    install(olm, extension, serving)
  end
end

return v1
