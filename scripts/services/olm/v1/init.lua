-- OLM v1: a ClusterExtension.
local Install = require("services.olm.install")
local catalog = require("services.olm.v1.catalog")
local conditions = require("lib.conditions")
local config = require("services.olm.config")
local extensions = require("services.olm.v1.extensions")
local failures = require("lib.failures")
local hindrances = require("services.olm.hindrances")
local sharing = require("services.olm.sharing")
local tables = require("lib.tables")
local version_range = require("lib.version_range")
local versions = require("services.olm.v1.versions")
local wanted = require("services.olm.wanted")

local KIND = extensions.KIND

---@param install Install
---@param version string?
---@return Object
local function extension_object(install, version)
  local operator = install.operator
  local inline =
    { deploymentConfig = operator.config, watchNamespace = operator.mode == "self" and operator.namespace or nil }
  return tables.merge(KIND, {
    metadata = {
      name = operator.package,
      annotations = tables.merge(sharing.claim(install), config.annotation(install)),
    },
    spec = {
      namespace = operator.namespace,
      -- Required up to OLM v1.10, and ignored since.
      serviceAccount = { name = operator.installerServiceAccount or install.attempt:account() },
      source = {
        sourceType = "Catalog",
        catalog = {
          packageName = operator.package,
          version = version,
          channels = operator.channel and { operator.channel },
          selector = catalog.selector(operator),
        },
      },
      config = next(inline) and { configType = "Inline", inline = inline },
    },
  })
end

---@param install Install
---@return Object? extension
---@return Failure? failure
local function find(install)
  local operator = install.operator
  local found, failure = extensions.of(install, operator.package)
  for _, extension in ipairs(found or {}) do
    local watched = tables.dig(extension, "spec", "config", "inline", "watchNamespace") or ""
    if watched == "" or (operator.mode == "self" and watched == operator.namespace) then
      return extension
    end
    local message = ("ClusterExtension %s has it for only %s, and OLM v1 installs a package once."):format(
      extension.metadata.name,
      watched
    )
    failure = hindrances.refuse("Conflict", message, "Change mode and namespace, or uninstall that one. Then rerun.")
  end
  return nil, failure
end

---A dry run shows what the API server would refuse or drop, before a catalog or a namespace is created.
---@param install Install
---@return Failure
local function begin(install)
  local operator = install.operator
  local request, failure = versions.to_reach(install, {})
  if not request then
    return assert(failure)
  end
  local trial, refusal = install:create(extension_object(install, request.version), { dry_run = true })
  if refusal and refusal.kind == "AlreadyExists" then
    local message = ("There is a ClusterExtension %s, which is not for this package."):format(operator.package)
    return hindrances.doubt("Conflict", message, "Delete or rename it. Then rerun.")
  elseif not trial then
    return assert(refusal)
  elseif operator.mode == "self" and not tables.dig(trial, "spec", "config") then
    local message = "The cluster drops a ClusterExtension's config, so the operator would watch all namespaces."
    return hindrances.refuse(
      "UnsupportedMode",
      message,
      "mode self needs OLM v1's experimental CRD. Set mode all, then rerun."
    )
  end
  return select(2, extensions.workloads(install, trial)) -- the account must be able to see the pods start
    or catalog.check(install)
    or hindrances.wait("Installing", ("Creating ClusterExtension %s."):format(operator.package), function()
      local _, absence = install.kube.get(install:namespace_object())
      return (failures.is_absence(absence) and install:create_namespace())
        or failures.unless_absent(absence)
        or select(2, install:create(extension_object(install, request.version)))
    end)
end

---Installed stays True during a failed upgrade, and Progressing is True when all is done.
---@param install Install
---@param extension Object
---@param is_accepted boolean
---@return Failure?
local function readiness(install, extension, is_accepted)
  local name, progressing = extension.metadata.name, conditions.find(extension, "Progressing")
  if not progressing or progressing.observedGeneration ~= extension.metadata.generation then
    return hindrances.wait("Installing", ("Waiting for OLM to take up ClusterExtension %s."):format(name))
  end
  local message = ("ClusterExtension %s is %s%s."):format(
    name,
    progressing.reason,
    hindrances.cause({ message = progressing.message })
  )
  if progressing.status == "False" then
    return hindrances.refuse(progressing.reason, message, ("See: kubectl describe clusterextension %s."):format(name))
  elseif progressing.reason == "Retrying" then
    local hint =
      "Check the package, channel and version. Up to OLM v1.10, service account %s/%s must exist with every right that the bundle needs."
    local account = tables.dig(extension, "spec", "serviceAccount", "name") or install.attempt:account()
    return hindrances.trouble("ExtensionRetrying", message, hint:format(extension.spec.namespace, account))
  elseif progressing.reason ~= "Succeeded" or not conditions.holding(extension, "Installed") then
    return hindrances.wait("Installing", message)
  elseif is_accepted then
    return extensions.check_pods(install, extension)
  end
  local bundle = install.bundle or {}
  local words = ("OLM has installed %s, and %s is wanted."):format(bundle.name, install.operator.pin)
  if version_range.contains(install.operator.range, bundle.version) then
    return hindrances.doubt("NoSuchVersion", words, "Check the name in desiredCSV, or set version in its place.")
  end
  return hindrances.expect(
    "NoUpgradePath",
    words .. " It has found no further step that leads there.",
    "Check the version and the channel. With force: true, OLM needs no steps between the two. Then rerun."
  )
end

---The fields of spec.source.catalog that must change.
---@param install Install
---@param extension Object
---@param others Sharer[]
---@param is_accepted boolean
---@return table? changes
---@return Failure? failure
local function source_changes(install, extension, others, is_accepted)
  local operator, current = install.operator, extension.spec.source.catalog
  local is_ours = sharing.has_claim(install, extension)
  local request, failure
  if
    is_accepted
    and is_ours
    and (Install.is_managed(extension) or current.upgradeConstraintPolicy == "SelfCertified" and operator.force)
  then
    request = versions.to_hold(install, others, current.version)
  elseif not is_accepted and not install:may_upgrade(extension) then
    failure = install.bundle and hindrances.foreign_upgrade(extension, install.bundle, assert(operator.pin))
  elseif not is_accepted and (is_ours or operator.pin) then
    request, failure = versions.to_reach(install, others)
  end
  if not request then
    return nil, failure
  end
  local goal = tables.merge(current, { upgradeConstraintPolicy = request.policy })
  goal.version = request.version
  if not (is_accepted and others[1]) then -- sharers that are content would each undo the other's choice
    failure = sharing.rival_source(install, others) or catalog.check(install)
    goal.channels = operator.channel and { operator.channel } or goal.channels
    goal.selector = catalog.selector(operator) or goal.selector
  end
  local is_same = tables.equal(goal, tables.merge({ upgradeConstraintPolicy = "CatalogProvided" }, current))
  goal.version = goal.version or install.rt.json.null
  return not (failure or (is_same and is_ours)) and goal or nil, failure
end

---@param install Install
---@param extension Object
---@return Failure?
local function converge(install, extension)
  install.home, install.bundle = extension.spec.namespace, tables.dig(extension, "status", "install", "bundle")
  local others, failure = sharing.others(install, extension)
  if extension.metadata.deletionTimestamp then
    return hindrances.wait("Deleting", ("ClusterExtension %s is being deleted."):format(extension.metadata.name))
  elseif not others then
    return failure
  end
  local stored = tables.dig(extension, "spec", "config", "inline", "deploymentConfig")
  local change, conflict = config.change(install, extension, stored, others)
  if conflict then
    return conflict
  end
  local is_accepted = install.bundle ~= nil and wanted.accepts(install.operator, install.bundle)
  local source, hindrance = source_changes(install, extension, others, is_accepted)
  if hindrance then
    return hindrance
  elseif source or change then
    local spec = { source = source and { catalog = source } }
    spec.config = change and { configType = "Inline", inline = { deploymentConfig = change.value } }
    if
      change
      and not install.operator.config
      and not tables.dig(extension, "spec", "config", "inline", "watchNamespace")
    then
      spec.config = install.rt.json.null -- an empty one is not valid
    end
    return hindrances.wait("Configuring", ("Changing ClusterExtension %s."):format(extension.metadata.name), function()
      return install:patch(extension, change and change.annotations or sharing.claim(install, others), spec)
    end)
  end
  local channel, channels = install.operator.channel, extension.spec.source.catalog.channels or {}
  if channel and channels[1] and not tables.index_of(channels, channel) then
    install:warn(("It stays with channel %s, not %s."):format(table.concat(channels, ", "), channel))
  end
  install:warn_of_deprecation(extension)
  return sharing.join(install, extension, others) or readiness(install, extension, is_accepted)
end

---@param install Install
---@return Object[]
local function objects(install)
  local request = versions.to_reach(install, {})
  return tables.concat({ catalog.object(install) }, { extension_object(install, request and request.version) })
end

---@type Olm
return { KIND = KIND, find = find, converge = converge, begin = begin, objects = objects }
