---OLM v0 in the stand-in: it resolves each namespace as a whole, into one plan. It never fills in an OperatorGroup's
---status, so that nothing can rely on that.
local versions = require("spec.support.olm.versions")

local v0 = {}

local NOW = "2026-01-05T12:00:00Z"
local MODES = { "OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces" }
local NEXT_PHASE = { Pending = "Succeeded", Failed = "Pending", Installing = "Succeeded", Succeeded = "Succeeded" }

local SUBSCRIBING = {
  group = "operators.coreos.com",
  version = "v1alpha1",
  kind = "Subscription",
  name = "dependency",
  sourceName = "community",
  sourceNamespace = "olm",
}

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

local function carry_out(olm, space, plan)
  local steps = olm.steps_by_plan[plan.metadata.uid]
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
    if not find(space.ClusterServiceVersion, step.name) then
      local labels = { [package_label(step.package.name, space.name)] = "" }
      local metadata = { namespace = space.name, name = step.name, labels = labels }
      metadata.annotations = { ["olm.targetNamespaces"] = table.concat(targets_of(space.OperatorGroup[1] or {}), ",") }
      v0.create_csv(olm, metadata, step.version, { phase = "Pending" })
      local subscription = find(space.Subscription, step.subscription.metadata.name)
      if subscription then
        olm.store.status(subscription, { installedCSV = step.name, currentCSV = step.name, lastUpdated = NOW })
      end
      if step.replaces then
        olm.store.delete(step.replaces)
      end
    end
  end
  olm.store.status(plan, { phase = "Complete" })
end

---A plan brings a Subscription along for each dependency.
local function create_plan(olm, space, steps)
  local names, dependencies, is_manual = {}, {}, false
  for _, step in ipairs(steps) do
    local needed = not step.replaces and step.package.needs or nil
    names[#names + 1] = step.name
    names[#names + 1] = needed
    dependencies[#dependencies + 1] = needed and { resolving = needed, resource = SUBSCRIBING, status = "Unknown" }
  end
  for _, subscription in ipairs(space.Subscription) do
    is_manual = is_manual or subscription.spec.installPlanApproval == "Manual"
  end
  olm.plans_made = olm.plans_made + 1
  local plan = olm.store.create("InstallPlan", {
    metadata = { namespace = space.name, name = "install-" .. olm.plans_made },
    spec = {
      clusterServiceVersionNames = names,
      approval = is_manual and "Manual" or "Automatic",
      approved = not is_manual,
      generation = olm.plans_made,
    },
  })
  olm.steps_by_plan[plan.metadata.uid] = steps
  return olm.store.status(plan, {
    phase = is_manual and "RequiresApproval" or "Installing",
    catalogSources = { "catalog" },
    plan = dependencies[1] and dependencies,
  })
end

---The CSV that a Subscription has a plan for. Deleting the plan clears that.
local function pending_csv(space, subscription)
  local status = subscription.status or {}
  return status.currentCSV ~= status.installedCSV
    and find(space.InstallPlan, (status.installPlanRef or {}).name)
    and status.currentCSV
end

---Nothing is resolved while every Subscription has a plan, whatever has changed. A new plan covers all that is
---pending, but only the Subscriptions whose next CSV has changed refer to it.
local function resolve(olm, space)
  local steps, changed, problem, is_due = {}, {}, nil, false
  for _, subscription in ipairs(space.Subscription) do
    local step, why_not = next_step(olm, space, subscription)
    local pending = pending_csv(space, subscription)
    steps[#steps + 1], problem, is_due = step, problem or why_not, is_due or not pending
    changed[subscription] = step and step.name ~= pending and step.name or nil
  end
  local plan = is_due and not problem and next(changed) and create_plan(olm, space, steps)
  for _, subscription in ipairs(is_due and space.Subscription or {}) do
    local deprecated = (package_of(olm, subscription) or {}).deprecated
    local status = {
      lastUpdated = NOW,
      state = not (problem or pending_csv(space, subscription)) and "AtLatestKnown" or nil,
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
    if plan and changed[subscription] then
      status.currentCSV, status.state = changed[subscription], "UpgradePending"
      status.installPlanRef = { namespace = space.name, name = plan.metadata.name }
      status.installPlanGeneration = plan.spec.generation
    end
    olm.store.status(subscription, status)
  end
  return plan and plan.spec.approved and plan
end

local function approved_plan(space)
  for _, plan in ipairs(space.InstallPlan) do
    if plan.spec.approved and plan.status.phase == "RequiresApproval" then
      return plan
    end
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
    local plan = approved_plan(space) or resolve(olm, space)
    if plan then
      carry_out(olm, space, plan)
    end
  end
end

return v0
