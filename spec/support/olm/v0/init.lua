---OLM v0 in the stand-in, after syncResolvingNamespace in OLM's catalog/operator.go and the recordings of a real one.
---It never fills in an OperatorGroup's status, so that nothing can rely on that.
local Space = require("spec.support.olm.v0.space")
local csvs = require("spec.support.olm.v0.csvs")
local json = require("spec.support.json")
local plans = require("spec.support.olm.v0.plans")
local resolver = require("spec.support.olm.v0.resolver")
local tables = require("scripts.lib.tables")

local v0 = {}

local NOW = "2026-01-05T12:00:00Z"
local CATALOGS_ARE_HEALTHY = { type = "CatalogSourcesUnhealthy", status = "False" }
local PULL_FAILED = "Bundle image pull failed. Common causes: auth failure, invalid image."

---@param changes table<string, table|false> by type: more of a condition that is True, or false to remove it
local function update(space, subscription, status, changes)
  local conditions = {}
  for _, condition in ipairs(tables.dig(subscription, "status", "conditions") or { CATALOGS_ARE_HEALTHY }) do
    conditions[#conditions + 1] = changes[condition.type] == nil and condition or nil
  end
  for _, name in ipairs(tables.sorted_keys(changes)) do
    conditions[#conditions + 1] = changes[name] and tables.merge(changes[name], { type = name, status = "True" }) or nil
  end
  table.sort(conditions, function(a, b)
    return a.type < b.type
  end)
  space:set_status(subscription, tables.merge(status, { lastUpdated = NOW, conditions = conditions }))
end

---A Subscription's CSV counts as installed as soon as it exists.
local function follow(space, subscription)
  local status, changes = tables.merge(subscription.status), {}
  local generated_by = tables.dig(subscription, "metadata", "annotations", "olm.generated-by")
  if generated_by and not subscription.status then
    status.installPlanRef, status.currentCSV = { name = generated_by }, subscription.spec.startingCSV
  end
  if status.currentCSV then
    status.state = space:has_csv(status.currentCSV) and "AtLatestKnown" or "UpgradePending"
    status.installedCSV = status.state == "AtLatestKnown" and status.currentCSV or status.installedCSV
  end
  local plan = status.installPlanRef and space:find("InstallPlan", status.installPlanRef.name)
  if plan then
    changes.InstallPlanFailed = plan.status.phase == "Failed" and { message = plan.status.message }
  elseif status.installPlanRef and status.state == "UpgradePending" then
    local null = space.olm.store.null
    status.installPlanRef, status.currentCSV, status.state, changes.InstallPlanFailed = null, null, null, false
  elseif status.installPlanRef then
    changes.InstallPlanMissing = { reason = "ReferencedInstallPlanNotFound" }
  end
  update(space, subscription, status, changes)
end

---OLM resolves when one of these has changed, and not when a CSV goes. The stand-in has no resync.
local function is_woken(space)
  local seen = { space.olm.packages, tables.sorted_keys(space.olm.unpullable), space:fails_forward() }
  for _, subscription in ipairs(space.Subscription) do
    local metadata, status = subscription.metadata, subscription.status
    table.insert(seen, { metadata.uid, metadata.annotations or "", subscription.spec, status.state or "" })
  end
  local before = space.olm.resolved[space.name]
  space.olm.resolved[space.name] = json.decode(json.encode(seen))
  return not tables.equal(before, space.olm.resolved[space.name])
end

---OLM gives up on a namespace in which a dependency's Subscription refers to no plan, and the one that made it is gone.
local function is_wedged(space)
  for _, subscription in ipairs(space.Subscription) do
    local generated_by = tables.dig(subscription, "metadata", "annotations", "olm.generated-by")
    if generated_by and not (subscription.status.installPlanRef or space:find("InstallPlan", generated_by)) then
      return true
    end
  end
  return false
end

local function has_unplanned(space)
  for _, subscription in ipairs(space.Subscription) do
    if not (subscription.status.installPlanRef and subscription.status.state == "UpgradePending") then
      return true
    end
  end
  return false
end

---A new plan covers all that is pending, but only the Subscriptions whose next CSV has changed refer to it. They keep
---the condition from its unpacking.
local function resolve(space)
  local choices, problem = resolver.resolve(space)
  local moved, held_up =
    {}, problem and { ResolutionFailed = { reason = "ConstraintsNotSatisfiable", message = problem } }
  for _, choice in ipairs(choices or {}) do
    if space.olm.unpullable[choice.name] then
      held_up = { BundleUnpacking = { reason = "UnpackingInProgress", message = PULL_FAILED } }
    elseif choice.subscription and choice.subscription.status.currentCSV ~= choice.name then
      moved[choice.subscription] = choice.name
    end
  end
  local plan = not held_up and next(moved) and plans.create(space, choices)
  for _, subscription in ipairs(space.Subscription) do
    local deprecated = tables.dig(resolver.package_of(space.olm, subscription), "deprecated")
    local status = plan
        and moved[subscription]
        and {
          currentCSV = moved[subscription],
          state = "UpgradePending",
          installPlanRef = { namespace = space.name, name = plan.metadata.name },
          installPlanGeneration = plan.spec.generation,
        }
      or nil
    update(space, subscription, status, held_up or {
      ResolutionFailed = false,
      BundleUnpackFailed = false,
      BundleUnpacking = status and { reason = "UnpackingInProgress" } or false,
      PackageDeprecated = deprecated and { message = deprecated },
    })
  end
  return plan
end

local function settle(space)
  plans.advance(space)
  for _, subscription in ipairs(space.Subscription) do
    follow(space, subscription)
  end
  local plan = is_woken(space) and has_unplanned(space) and not is_wedged(space) and resolve(space)
  if plan and plan.spec.approved then
    settle(space)
  end
end

function v0.step(olm)
  local spaces = Space.all(olm)
  for _, space in ipairs(spaces) do
    csvs.advance(spaces, space)
    settle(space)
  end
end

return v0
