---OLM v0 in the stand-in: it resolves each namespace as a whole, into one plan. It never fills in an OperatorGroup's
---status, so that nothing can rely on that.
local versions = require("spec.support.olm.versions")

local v0 = {}

local NOW = "2026-01-05T12:00:00Z"
local MODES = { "OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces" }
local NEXT_PHASE = { Pending = "Succeeded", Failed = "Pending", Installing = "Succeeded", Succeeded = "Succeeded" }

local function csv_name(package, version)
  return package.csv .. ".v" .. version
end

local function supports(package, mode)
  return table.concat(package.modes or MODES, " "):find(mode) ~= nil
end

function v0.add_catalog(olm, name, namespace, state)
  olm.store.namespace(namespace)
  local source = olm.store.create(
    "CatalogSource",
    { metadata = { namespace = namespace, name = name }, spec = { sourceType = "grpc" } }
  )
  olm.store.status(source, { connectionState = { lastObservedState = state } })
end

function v0.manifest(package)
  local channels, modes = {}, {}
  for index, mode in ipairs(MODES) do
    modes[index] = { type = mode, supported = supports(package, mode) }
  end
  for name, offered in pairs(package.channels) do
    local entries = {}
    for _, version in ipairs(offered) do
      table.insert(entries, 1, { name = csv_name(package, version), version = version })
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

local function find(objects, name)
  for _, object in ipairs(objects) do
    if object.metadata.name == name then
      return object
    end
  end
end

local function package_of(olm, subscription)
  local spec = subscription.spec
  for _, package in ipairs(olm.packages) do
    if package.name == spec.name and package.catalog == spec.source and package.namespace == spec.sourceNamespace then
      return package, package.channels[spec.channel or "stable"]
    end
  end
end

local function package_label(package, namespace)
  return "operators.coreos.com/" .. (package .. "." .. namespace):sub(1, 63):gsub("%W+$", "")
end

---What a Subscription installs next, if anything. The second result is why it cannot be resolved.
local function next_step(olm, space, subscription)
  local package, channel = package_of(olm, subscription)
  if not channel then
    return nil,
      ("no operators found in package %s in the catalog referenced by subscription %s"):format(
        subscription.spec.name,
        subscription.metadata.name
      )
  end
  local installed = find(space.ClusterServiceVersion, (subscription.status or {}).installedCSV)
  for _, csv in ipairs(installed and {} or space.ClusterServiceVersion) do
    if (csv.metadata.labels or {})[package_label(package.name, space.name)] then
      return nil, ("clusterserviceversion %s exists and is not referenced by a subscription"):format(csv.metadata.name)
    end
  end
  for index, version in ipairs(channel) do
    local name, is_head = csv_name(package, version), index == #channel
    local is_successor = installed
      and versions.rank(version) > versions.rank(installed.spec.version)
      and (is_head or not package.skips)
    local is_start = not installed and (subscription.spec.startingCSV or (is_head and name)) == name
    if is_successor or is_start then
      return { name = name, version = version, package = package, subscription = subscription, replaces = installed }
    end
  end
  return nil, not installed and ("no operators found with name %s"):format(subscription.spec.startingCSV) or nil
end

local function targets_of(group)
  return (group.spec or {}).targetNamespaces or { "" }
end

function v0.create_csv(olm, metadata, version, status)
  local spec = { displayName = metadata.name, version = version, install = { strategy = "deployment" } }
  olm.store.status(olm.store.create("ClusterServiceVersion", { metadata = metadata, spec = spec }), status)
end

local function carry_out(olm, space, plan, steps)
  for _, step in ipairs(steps) do
    if olm.failing_plans[step.name] then
      local condition = {
        type = "Installed",
        status = "False",
        reason = "InstallComponentFailed",
        message = olm.failing_plans[step.name],
      }
      return olm.store.status(plan, { phase = "Failed", conditions = { condition } })
    end
  end
  for _, step in ipairs(steps) do
    local labels = { [package_label(step.package.name, space.name)] = "" }
    local metadata = { namespace = space.name, name = step.name, labels = labels }
    metadata.annotations = { ["olm.targetNamespaces"] = table.concat(targets_of(space.OperatorGroup[1] or {}), ",") }
    v0.create_csv(olm, metadata, step.version, { phase = "Pending" })
    olm.store.status(step.subscription, { installedCSV = step.name, currentCSV = step.name, lastUpdated = NOW })
    if step.replaces then
      olm.store.delete(step.replaces)
    end
  end
  olm.store.status(plan, { phase = "Complete" })
end

local function plan_for(olm, space, steps)
  local names, is_manual = {}, false
  for _, step in ipairs(steps) do
    names[#names + 1] = step.name
    names[#names + 1] = not step.replaces and step.package.needs or nil
  end
  for _, subscription in ipairs(space.Subscription) do
    is_manual = is_manual or subscription.spec.installPlanApproval == "Manual"
  end
  for _, plan in ipairs(space.InstallPlan) do
    if
      table.concat(plan.spec.clusterServiceVersionNames, " ") == table.concat(names, " ")
      and plan.status.phase ~= "Complete"
    then
      return plan
    end
  end
  local plan = olm.store.create("InstallPlan", {
    metadata = { namespace = space.name, name = "install-" .. #space.InstallPlan + 1 },
    spec = {
      clusterServiceVersionNames = names,
      approval = is_manual and "Manual" or "Automatic",
      approved = not is_manual,
    },
  })
  return olm.store.status(
    plan,
    { phase = is_manual and "RequiresApproval" or "Installing", catalogSources = { "catalog" } }
  )
end

local function resolve(olm, space)
  local steps, problem = {}, nil
  for _, subscription in ipairs(space.Subscription) do
    local step, why_not = next_step(olm, space, subscription)
    steps[#steps + 1], problem = step, problem or why_not
  end
  local plan = not problem and steps[1] and plan_for(olm, space, steps)
  if plan and plan.spec.approved and plan.status.phase ~= "Failed" then
    return carry_out(olm, space, plan, steps)
  end
  for _, subscription in ipairs(space.Subscription) do
    local deprecated = (package_of(olm, subscription) or {}).deprecated
    local status = {
      lastUpdated = NOW,
      state = not problem and "AtLatestKnown" or nil,
      conditions = {
        {
          type = "ResolutionFailed",
          status = problem and "True" or "False",
          reason = problem and "ConstraintsNotSatisfiable",
          message = problem,
        },
        deprecated and { type = "PackageDeprecated", status = "True", message = deprecated },
      },
    }
    for _, step in ipairs(plan and steps or {}) do
      if step.subscription == subscription then
        status.currentCSV, status.state = step.name, "UpgradePending"
        status.installPlanRef = { namespace = space.name, name = plan.metadata.name }
      end
    end
    olm.store.status(subscription, status)
  end
end

local function advance(olm, space, csv)
  local name, groups = csv.metadata.name, space.OperatorGroup
  if #groups ~= 1 then
    return olm.store.status(
      csv,
      { phase = "Failed", reason = groups[1] and "TooManyOperatorGroups" or "NoOperatorGroup" }
    )
  end
  local targets = table.concat(targets_of(groups[1]), ",")
  local phase = NEXT_PHASE[csv.status.phase]
  local status = olm.stuck[name] or { phase = phase, reason = "", message = "" }
  local has_arrived = status.phase == "Succeeded" and csv.status.phase ~= "Succeeded"
  for _, namespace in ipairs(has_arrived and targets == "" and olm.copy_to or {}) do
    if not find(olm.store.list("ClusterServiceVersion", namespace), name) then
      local metadata = { namespace = namespace, name = name, labels = { ["olm.copiedFrom"] = space.name } }
      v0.create_csv(olm, metadata, csv.spec.version, { phase = "Succeeded", reason = "Copied" })
    end
  end
  olm.store.status(csv, status)
end

function v0.step(olm)
  local spaces, kinds = {}, { "Subscription", "InstallPlan", "OperatorGroup", "ClusterServiceVersion" }
  for _, kind in ipairs(kinds) do
    for _, object in ipairs(olm.store.list(kind)) do
      local name = object.metadata.namespace
      spaces[name] = spaces[name]
        or { name = name, Subscription = {}, InstallPlan = {}, OperatorGroup = {}, ClusterServiceVersion = {} }
      if not (object.metadata.labels or {})["olm.copiedFrom"] then
        table.insert(spaces[name][kind], object)
      end
    end
  end
  for _, space in pairs(spaces) do
    for _, csv in ipairs(space.ClusterServiceVersion) do
      advance(olm, space, csv)
    end
    resolve(olm, space)
  end
end

return v0
