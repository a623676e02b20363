---OLM v1 in the stand-in. Like the real one it applies no semver rule, takes only a direct successor that is in the
---range, and does not wait for pods.
local bundle_of = require("spec.support.olm.v0.catalog").bundle
local tables = require("scripts.lib.tables")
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
  local from = installed and source.upgradeConstraintPolicy ~= "SelfCertified" and installed.version
  for _, package in ipairs(olm.packages) do
    local is_offered = package.name == source.packageName
      and serving[package.catalog]
      and (only or package.catalog) == package.catalog
    for name, channel in pairs(is_offered and package.channels or {}) do
      local reachable = from and tables.concat({ from }, versions.successors(package, channel, from)) or channel
      for _, version in ipairs((source.channels or { name })[1] == name and reachable or {}) do
        if
          tables.index_of(channel, version)
          and versions.matches(source.version, version)
          and versions.rank(version) >= versions.rank(best and best.version or "0")
        then
          best = { name = bundle_of(package, version).name, version = version }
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

local function workload_of(extension)
  local name = extension.metadata.name
  local owner = { ["olm.operatorframework.io/owner-kind"] = "ClusterExtension" }
  owner["olm.operatorframework.io/owner-name"] = name
  local pod = { containers = { { name = "main", image = "localhost/operator" } } }
  return {
    apiVersion = "apps/v1",
    kind = "Deployment",
    metadata = { namespace = extension.spec.namespace, name = name, labels = owner },
    spec = {
      selector = { matchLabels = { app = name } },
      template = { metadata = { labels = { app = name } }, spec = pod },
    },
  }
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
    local during = installed and ('error upgrading from currently installed version "%s": '):format(installed.version)
    local message = '%sno bundles found for package "%s" matching version "%s"'
    progress = { "True", "Retrying", message:format(during or "", source.packageName, source.version) }
  end
  installed = not progress and bundle or installed
  if installed then
    olm.store.run(workload_of(extension), not olm.crashing[installed.name])
  end
  olm.store.status(extension, {
    install = installed and { bundle = installed } or nil,
    conditions = {
      condition(extension, "Installed", installed and "True" or "False", installed and "Succeeded" or "Failed"),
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
