-- OLM v1, where an installation is a ClusterExtension. `begin` creates it, and `converge` keeps its range, channel and
-- config as the entry wants them until OLM has installed it and its pods are ready.
--
--   catalog     the ClusterCatalog
--   versions    the version range
--   extensions  finds ClusterExtensions, and checks their pods
local Install = require("services.olm.install")
local blockers = require("services.olm.blockers")
local catalog = require("services.olm.v1.catalog")
local conditions = require("lib.conditions")
local config = require("services.olm.config")
local extensions = require("services.olm.v1.extensions")
local sharing = require("services.olm.sharing")
local step = require("lib.step")
local tables = require("lib.tables")
local version_range = require("lib.version_range")
local versions = require("services.olm.v1.versions")
local wanted = require("services.olm.wanted")

local need, optional, try = step.need, step.optional, step.try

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
local function find(install)
  local operator, message = install.operator, nil
  for _, extension in ipairs(extensions.of(install, operator.package)) do
    local watched = tables.dig(extension, "spec", "config", "inline", "watchNamespace") or ""
    if watched == "" or (operator.mode == "self" and watched == operator.namespace) then
      return extension
    end
    message = ("ClusterExtension %s has it for only %s"):format(extension.metadata.name, watched)
  end
  if message then
    local hint = "Change mode and namespace, or uninstall that one. Then rerun."
    blockers.refuse("Conflict", message .. ", and OLM v1 installs a package once.", hint)
  end
end

---A dry run shows what the API server would refuse or drop, before a catalog or a namespace is created.
---@param install Install
local function begin(install)
  local operator, version = install.operator, versions.to_reach(install, {}).version
  local trial, failure = install:create(extension_object(install, version), { dry_run = true })
  if failure and failure.kind == "AlreadyExists" then
    local message = ("There is a ClusterExtension %s, which is not for this package."):format(operator.package)
    blockers.stuck_briefly("Conflict", message, "Delete or rename it. Then rerun.")
  end
  trial = need(trial, failure)
  if operator.mode == "self" and not tables.dig(trial, "spec", "config") then
    local message = "The cluster drops a ClusterExtension's config, so the operator would watch all namespaces."
    blockers.refuse("UnsupportedMode", message, "mode self needs OLM v1's experimental CRD. Set mode all, then rerun.")
  end
  extensions.workloads(install, trial) -- the account must be able to see the pods start
  catalog.check(install)
  blockers.act("Installing", ("Creating ClusterExtension %s."):format(operator.package), function()
    if not optional(install.kube.get(install:namespace_object())) then
      install:create_namespace()
    end
    need(install:create(extension_object(install, version)))
  end)
end

---Returns once OLM has done all that it is going to. The reason of Progressing tells that: its status is True even when
---all is done, and Installed stays True during a failed upgrade.
---@param install Install
---@param extension Object
local function check_settled(install, extension)
  local name, progressing = extension.metadata.name, conditions.find(extension, "Progressing")
  if not progressing or progressing.observedGeneration ~= extension.metadata.generation then
    return blockers.wait("Installing", ("Waiting for OLM to take up ClusterExtension %s."):format(name))
  end
  local cause = blockers.cause({ message = progressing.message })
  local message = ("ClusterExtension %s is %s%s."):format(name, progressing.reason, cause)
  if progressing.status == "False" then
    blockers.refuse(progressing.reason, message, ("See: kubectl describe clusterextension %s."):format(name))
  elseif progressing.reason == "Retrying" then
    local hint = "Check the package, channel and version. "
      .. "Up to OLM v1.10, service account %s/%s must exist with every right that the bundle needs."
    local account = tables.dig(extension, "spec", "serviceAccount", "name") or install.attempt:account()
    blockers.stuck("ExtensionRetrying", message, hint:format(extension.spec.namespace, account))
  elseif progressing.reason ~= "Succeeded" or not conditions.holding(extension, "Installed") then
    blockers.wait("Installing", message)
  end
end

---Ends the step for an extension that OLM has left at a version which the entry does not accept.
---@param install Install
local function wrong_version(install)
  local bundle = install.bundle or {}
  local message = ("OLM has installed %s, and %s is wanted."):format(bundle.name, install.operator.pin)
  if version_range.contains(install.operator.range, bundle.version) then
    blockers.stuck_briefly("NoSuchVersion", message, "Check the name in desiredCSV, or set version in its place.")
  end
  local hint = "Check the version and the channel. With force: true, OLM needs no steps between the two. Then rerun."
  blockers.wait_briefly("NoUpgradePath", message .. " It has found no further step that leads there.", hint)
end

---@param install Install
---@param extension Object
---@param others Sharer[]
---@param is_accepted boolean
---@return { version: string?, policy: string }? request nothing if the entry has no say in the range
local function wanted_range(install, extension, others, is_accepted)
  local operator, current = install.operator, extension.spec.source.catalog
  local has_claim = sharing.has_claim(install, extension)
  if is_accepted then
    local was_forced = operator.force and current.upgradeConstraintPolicy == "SelfCertified"
    local is_ours = has_claim and (Install.is_managed(extension) or was_forced)
    return is_ours and versions.to_hold(install, others, current.version) or nil
  elseif install:may_upgrade(extension) then
    return (has_claim or operator.pin) and versions.to_reach(install, others) or nil
  elseif install.bundle then
    blockers.foreign_upgrade(extension, install.bundle, assert(operator.pin))
  end
end

---@param install Install
---@param extension Object
---@param others Sharer[]
---@param is_accepted boolean
---@return table? patch of spec.source.catalog, if that must change
local function source_change(install, extension, others, is_accepted)
  local operator, current = install.operator, extension.spec.source.catalog
  local request = wanted_range(install, extension, others, is_accepted)
  if not request then
    return nil
  end
  local goal = tables.merge(current, { upgradeConstraintPolicy = request.policy })
  goal.version = request.version
  if not (is_accepted and others[1]) then
    -- An entry that accepts the installed version leaves a shared extension's channel and catalog alone. Otherwise two
    -- Deployments that name different ones would keep undoing each other's writes.
    sharing.check_source(install, others)
    catalog.check(install)
    goal.channels = operator.channel and { operator.channel } or goal.channels
    goal.selector = catalog.selector(operator) or goal.selector
  end
  local is_same = tables.equal(goal, tables.merge({ upgradeConstraintPolicy = "CatalogProvided" }, current))
  goal.version = goal.version or install.rt.json.null
  return not (is_same and sharing.has_claim(install, extension)) and goal or nil
end

---@param install Install
---@param extension Object
local function converge(install, extension)
  local name, inline = extension.metadata.name, tables.dig(extension, "spec", "config", "inline") or {}
  install.home, install.bundle = extension.spec.namespace, tables.dig(extension, "status", "install", "bundle")
  if extension.metadata.deletionTimestamp then
    blockers.wait("Deleting", ("ClusterExtension %s is being deleted."):format(name))
  end
  local others = sharing.others(install, extension)
  local is_accepted = install.bundle ~= nil and wanted.accepts(install.operator, install.bundle)
  local change = config.change(install, extension, tables.dig(inline, "deploymentConfig"), others)
  local source = source_change(install, extension, others, is_accepted)
  if source or change then
    local spec = { source = source and { catalog = source } }
    if change then
      -- A ClusterExtension with an empty config is not valid, so the field is removed.
      local is_empty = not (install.operator.config or tables.dig(inline, "watchNamespace"))
      spec.config = is_empty and install.rt.json.null
        or { configType = "Inline", inline = { deploymentConfig = change.value } }
    end
    blockers.act("Configuring", ("Changing ClusterExtension %s."):format(name), function()
      install:patch(extension, change and change.annotations or sharing.claim(install, others), spec)
    end)
  end

  local channel, channels = install.operator.channel, extension.spec.source.catalog.channels or {}
  if channel and channels[1] and not tables.index_of(channels, channel) then
    install:warn(("It stays with channel %s, not %s."):format(table.concat(channels, ", "), channel))
  end
  install:warn_of_deprecation(extension)
  sharing.join(install, extension, others)
  check_settled(install, extension)
  if not is_accepted then
    wrong_version(install)
  end
  extensions.check_pods(install, extension)
end

---@param install Install
---@return Object[]
local function objects(install)
  local request = try(versions.to_reach, install, {})
  return tables.concat({ catalog.object(install) }, { extension_object(install, request and request.version) })
end

---@type Olm
return { KIND = KIND, find = find, converge = converge, begin = begin, objects = objects }
