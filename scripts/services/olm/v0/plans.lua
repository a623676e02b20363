-- Reads InstallPlans: what one would install, and how far it has got. One plan covers every Subscription of a
-- namespace.
local blockers = require("services.olm.blockers")
local conditions = require("lib.conditions")
local csvs = require("services.olm.v0.csvs")
local kinds = require("services.olm.v0.kinds")
local refusals = require("lib.refusals")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local need, optional = step.need, step.optional

---@class PlannedBundle
---@field name string of its CSV
---@field public package? string a plan from a catalog without bundle images names only those of dependencies
---@field is_dependency? boolean the plan brings a Subscription along for it
---@field has_crds? boolean

local plans = {}

local SUBSCRIPTION = "subscriptions.operators.coreos.com/" -- other groups have that plural too

---@param rt Runtime
---@param plan Object
---@return PlannedBundle[]
function plans.bundles(rt, plan)
  local bundles, by_name = {}, {}
  for index, name in ipairs(plan.spec.clusterServiceVersionNames) do
    bundles[index] = { name = name }
    by_name[name] = bundles[index]
  end
  for _, lookup in ipairs(tables.dig(plan, "status", "bundleLookups") or {}) do
    local bundle = by_name[lookup.identifier] or {}
    bundle.package = csvs.package_in(csvs.decode_properties(rt, lookup.properties))
  end
  for _, item in ipairs(tables.dig(plan, "status", "plan") or {}) do
    local bundle, resource = by_name[item.resolving] or {}, item.resource
    bundle.has_crds = bundle.has_crds or resource.kind == "CustomResourceDefinition"
    if resource.kind == "Subscription" then
      bundle.is_dependency = true
      bundle.package = bundle.package or tables.dig(rt.json.decode(resource.manifest or "{}"), "spec", "name")
    end
  end
  return bundles
end

---@param install Install
---@param subscription Object
---@return Object?
function plans.referred_by(install, subscription)
  local name = text.given(tables.dig(subscription, "status", "installPlanRef", "name"))
  return name and optional(install.kube.get(tables.merge(kinds.PLAN, { namespace = install.home, name = name })))
end

---The namespace's InstallPlans. An account that may not list them gets those that the Subscriptions refer to.
---@param install Install
---@return Object[]
local function all(install)
  local found, failure = install:list(kinds.PLAN, { namespace = install.home })
  if not refusals.is_forbidden(failure) then
    return need(found, failure)
  end
  local referred = {}
  for _, subscription in ipairs(need(install:list(kinds.SUBSCRIPTION, { namespace = install.home }))) do
    referred[#referred + 1] = plans.referred_by(install, subscription)
  end
  return referred
end

---The plan that installed a CSV. The Subscription does not tell: it refers to another as soon as there is a later
---version.
---@param install Install
---@param csv Object
---@return Object? plan none once OLM has deleted it
function plans.that_installed(install, csv)
  local last
  for _, plan in ipairs(all(install)) do
    local has_csv = plan.spec.approved and tables.index_of(plan.spec.clusterServiceVersionNames, csv.metadata.name)
    last = has_csv and (not last or (plan.spec.generation or 0) > (last.spec.generation or 0)) and plan or last
  end
  return last
end

---Says what to delete after a failed plan. OLM never resumes one, and makes no other for a CSV that exists. A
---dependency's Subscription must go too: without the plan that made it, OLM resolves nothing in the namespace.
---@param install Install
---@param subscription Object
---@param plan Object
---@return string
local function recovery_hint(install, subscription, plan)
  local parts, own, dependencies = plans.bundles(install.rt, plan), {}, {}
  local is_started = false
  for _, csv in ipairs(install:list(csvs.ORIGINALS, { namespace = install.home }) or {}) do
    local part = tables.find(parts, "name", csv.metadata.name)
    if csvs.is_of_package(install.rt, csv, subscription.spec.name) then
      own[#own + 1], is_started = "csv/" .. csv.metadata.name, is_started or part ~= nil
    elseif part and part.is_dependency then
      dependencies[#dependencies + 1] = "csv/" .. csv.metadata.name
    end
  end
  for _, neighbour in ipairs(install:visible_subscriptions()) do
    local is_brought = tables.dig(neighbour, "metadata", "annotations", "olm.generated-by") == plan.metadata.name
    dependencies[#dependencies + 1] = is_brought and SUBSCRIPTION .. neighbour.metadata.name or nil
  end
  table.insert(own, 1, SUBSCRIPTION .. subscription.metadata.name)
  local leftovers = tables.concat(is_started and own or nil, dependencies, { "installplan/" .. plan.metadata.name })
  local hint = "Fix the cause, and delete what the plan left. CRDs and their resources stay:"
    .. " kubectl delete -n %s %s. Then rerun."
  return hint:format(install.home, table.concat(leftovers, " "))
end

---Ends with a blocker if the plan has failed or is held up.
---@param install Install
---@param subscription Object
---@param plan Object
function plans.check(install, subscription, plan)
  local status, title = plan.status or {}, ("InstallPlan %s/%s"):format(install.home, plan.metadata.name)
  if status.phase == "Failed" then
    local message = ("%s failed%s."):format(title, blockers.cause(conditions.find(plan, "Installed") or status))
    blockers.refuse("InstallPlanFailed", message, recovery_hint(install, subscription, plan))
  elseif status.phase == "Installing" and text.given(status.message) then -- OLM may retry for ever
    local message = ("%s is held up%s."):format(title, blockers.cause({ message = status.message }))
    local hint = "If the OperatorGroup has a serviceAccountName, that account needs every right that the bundle does."
    blockers.stuck("InstallPlanRetrying", message, hint .. " Then rerun.")
  end
end

---@param plan Object
---@param name string a CSV in it
---@param more? table further fields of the blocker
function plans.await(plan, name, more)
  blockers.wait("Installing", ("InstallPlan %s installs %s."):format(plan.metadata.name, name), more)
end

return plans
