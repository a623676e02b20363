---InstallPlans: what they list, how they are carried out, and when they are collected.
local catalog = require("spec.support.olm.v0.catalog")
local csvs = require("spec.support.olm.v0.csvs")
local json = require("spec.support.json")
local tables = require("scripts.lib.tables")

local plans = {}

local OLM = "operators.coreos.com"
local PLANS_KEPT = 5

---A bundle that a resolution has chosen. One that has no Subscription yet is a dependency.
---@class spec.OlmChoice: spec.OlmBundle
---@field subscription? table
---@field replaces? string

local function subscription_for(choice)
  local package = choice.package
  return {
    metadata = { name = ("%s-stable-%s-%s"):format(package.name, package.catalog, package.namespace) },
    spec = {
      name = package.name,
      source = package.catalog,
      sourceNamespace = package.namespace,
      channel = "stable",
      startingCSV = choice.name,
      installPlanApproval = "Automatic",
    },
  }
end

local function steps_of(choice)
  local function step(group, kind, name, manifest)
    local resource = { group = group, version = "v1alpha1", kind = kind, name = name, manifest = manifest }
    resource.sourceName, resource.sourceNamespace = choice.package.catalog, choice.package.namespace
    return { { resolving = choice.name, resource = resource, status = "Unknown" } }
  end
  local subscription = not choice.subscription and subscription_for(choice) or nil
  local crd = choice.package.has_crd and ("things.%s.example.test"):format(choice.package.name) or nil
  return tables.concat(
    subscription and step(OLM, "Subscription", subscription.metadata.name, json.encode(subscription)),
    step(OLM, "ClusterServiceVersion", choice.name),
    crd and step("apiextensions.k8s.io", "CustomResourceDefinition", crd)
  )
end

---@param space spec.OlmSpace
---@param choices spec.OlmChoice[]
---@return table plan
function plans.create(space, choices)
  local olm, names, steps, lookups, owners, is_manual = space.olm, {}, {}, {}, {}, false
  for index, choice in ipairs(choices) do
    names[index], steps = choice.name, tables.concat(steps, steps_of(choice))
    lookups[index] = {
      identifier = choice.name,
      path = "localhost/bundles:" .. choice.name,
      replaces = choice.replaces or "",
      catalogSourceRef = { name = choice.package.catalog, namespace = choice.package.namespace },
      properties = json.encode({ properties = catalog.properties(choice) }),
    }
  end
  for _, subscription in ipairs(space.Subscription) do
    is_manual = is_manual or subscription.spec.installPlanApproval == "Manual"
    owners[subscription.metadata.uid] = true
  end
  olm.plans_made = olm.plans_made + 1
  local plan = space:create("InstallPlan", {
    metadata = { name = "install-" .. olm.plans_made },
    spec = {
      clusterServiceVersionNames = names,
      approval = is_manual and "Manual" or "Automatic",
      approved = not is_manual,
      generation = olm.plans_made,
    },
  }, {
    phase = is_manual and "RequiresApproval" or "Installing",
    catalogSources = { "catalog" },
    plan = steps,
    bundleLookups = not olm.has_inline_bundles and lookups or nil,
  })
  olm.planned[plan.metadata.uid] = { choices = choices, owners = owners }
  return plan
end

---The CSV comes first, so it is there when a later step fails. A CRD is written whoever owns it.
local function carry_out(space, plan, choices)
  local olm = space.olm
  for _, choice in ipairs(choices) do
    if olm.forbidden_plans[choice.name] then
      local message = "retrying execution due to error: " .. olm.forbidden_plans[choice.name]
      return space:set_status(plan, { phase = "Installing", message = message })
    end
    local brought = not choice.subscription and subscription_for(choice)
    if brought and not space:find("Subscription", brought.metadata.name) then
      brought.metadata.annotations = { ["olm.generated-by"] = plan.metadata.name }
      space:create("Subscription", brought)
    end
    local csv = not space:has_csv(choice.name) and csvs.create(space, choice, choice.replaces)
    olm.crds[choice.package.name] = choice.package.has_crd and choice.version or nil
    local cause = olm.failing_plans[choice.name]
    if cause then
      olm.unfinished[csv and csv.metadata.uid or ""] = true
      local condition = { type = "Installed", status = "False", reason = "InstallComponentFailed", message = cause }
      return space:set_status(plan, { phase = "Failed", message = cause, conditions = { condition } })
    end
  end
  space:set_status(plan, { phase = "Complete" })
end

local function is_owned(space, owners)
  for _, subscription in ipairs(space.Subscription) do
    if owners[subscription.metadata.uid] then
      return true
    end
  end
  return false
end

---@param space spec.OlmSpace
function plans.advance(space)
  table.sort(space.InstallPlan, function(a, b)
    return a.spec.generation < b.spec.generation
  end)
  for _, plan in ipairs(tables.concat(space.InstallPlan)) do
    local planned, phase = space.olm.planned[plan.metadata.uid], plan.status.phase
    if #space.InstallPlan > PLANS_KEPT or (planned and not is_owned(space, planned.owners)) then
      space:delete(plan)
    elseif planned and plan.spec.approved and phase ~= "Complete" and phase ~= "Failed" then
      carry_out(space, plan, planned.choices)
    end
  end
end

return plans
