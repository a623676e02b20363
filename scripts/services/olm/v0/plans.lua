-- The InstallPlans of a namespace, and how far an approved one has got. One plan covers every Subscription there.
local conditions = require("lib.conditions")
local csvs = require("services.olm.v0.csvs")
local failures = require("lib.failures")
local hindrances = require("services.olm.hindrances")
local kinds = require("services.olm.v0.kinds")
local neighbours = require("services.olm.v0.neighbours")
local parts_of = require("services.olm.v0.parts")
local refusals = require("lib.refusals")
local tables = require("lib.tables")
local text = require("lib.text")

local plans = {}

local SUBSCRIPTION = "subscriptions.operators.coreos.com/" -- other groups have that plural too

---@param install Install
---@param subscription Object
---@return Object? plan the one that it refers to
---@return Failure? failure
function plans.referred_by(install, subscription)
  local name = text.given(tables.dig(subscription, "status", "installPlanRef", "name"))
  if not name then
    return nil
  end
  local plan, failure = install.kube.get(tables.merge(kinds.PLAN, { namespace = install.home, name = name }))
  return plan, failures.unless_absent(failure)
end

---@param install Install
---@param subscription Object
---@return Object? plan the one with its next CSV
---@return Failure? failure
function plans.of(install, subscription)
  return plans.referred_by(install, neighbours.last_planned(install, subscription))
end

---An account that may not list them sees those that the Subscriptions refer to.
---@param install Install
---@return Object[]? plans
---@return Failure? failure
local function all(install)
  local found, failure = install:list(kinds.PLAN, { namespace = install.home })
  if not refusals.is_forbidden(failure) then
    return found, failure
  end
  local referred = {}
  found, failure = install:list(kinds.SUBSCRIPTION, { namespace = install.home })
  for _, subscription in ipairs(found or {}) do
    if not failure then
      referred[#referred + 1], failure = plans.referred_by(install, subscription)
    end
  end
  return not failure and referred or nil, failure
end

---The Subscription refers to another as soon as there is a later version.
---@param install Install
---@param csv Object
---@return Object? plan none once OLM has collected it
---@return Failure? failure
function plans.that_installed(install, csv)
  local present, failure = all(install)
  local last
  for _, plan in ipairs(present or {}) do
    local has_csv = plan.spec.approved and tables.index_of(plan.spec.clusterServiceVersionNames, csv.metadata.name)
    last = has_csv and (not last or (plan.spec.generation or 0) > (last.spec.generation or 0)) and plan or last
  end
  return last, failure
end

---OLM never goes on with a plan that has failed, and makes no other for a CSV that it has created. A dependency's
---Subscription must go too: without the plan that made it, OLM resolves nothing in the namespace.
---@param install Install
---@param subscription Object
---@param plan Object
---@return string
local function recovery_hint(install, subscription, plan)
  local parts, own, dependencies = parts_of(install.rt, plan), {}, {}
  local is_started = false
  for _, csv in ipairs(install:list(csvs.ORIGINALS, { namespace = install.home }) or {}) do
    local part = tables.find(parts, "name", csv.metadata.name)
    if csvs.is_of_package(install.rt, csv, subscription.spec.name) then
      own[#own + 1], is_started = "csv/" .. csv.metadata.name, is_started or part ~= nil
    elseif part and part.is_dependency then
      dependencies[#dependencies + 1] = "csv/" .. csv.metadata.name
    end
  end
  for _, neighbour in ipairs(install:list(kinds.SUBSCRIPTION, { namespace = install.home }) or {}) do
    local is_brought = tables.dig(neighbour, "metadata", "annotations", "olm.generated-by") == plan.metadata.name
    dependencies[#dependencies + 1] = is_brought and SUBSCRIPTION .. neighbour.metadata.name or nil
  end
  table.insert(own, 1, SUBSCRIPTION .. subscription.metadata.name)
  local leftovers = tables.concat(is_started and own or nil, dependencies, { "installplan/" .. plan.metadata.name })
  local hint = "Mend the cause, and delete what the plan left. CRDs and their resources stay:"
    .. " kubectl delete -n %s %s. Then rerun."
  return hint:format(install.home, table.concat(leftovers, " "))
end

---@param install Install
---@param subscription Object
---@param plan Object?
---@return Hindrance?
function plans.trouble(install, subscription, plan)
  local status = plan and plan.status or {}
  local title = plan and ("InstallPlan %s/%s"):format(install.home, plan.metadata.name)
  if plan and status.phase == "Failed" then
    local message = ("%s failed%s."):format(title, hindrances.cause(conditions.find(plan, "Installed") or status))
    return hindrances.refuse("InstallPlanFailed", message, recovery_hint(install, subscription, plan))
  elseif status.phase == "Installing" and text.given(status.message) then -- it may go on so for ever
    return hindrances.trouble(
      "InstallPlanRetrying",
      ("%s is held up%s."):format(title, hindrances.cause({ message = status.message })),
      "If the OperatorGroup has a serviceAccountName, that account needs every right that the bundle does. Then rerun."
    )
  end
end

---@param plan Object
---@param name string a CSV in it
---@param act? fun(): Failure?
---@return Hindrance
function plans.at_work(plan, name, act)
  return hindrances.wait("Installing", ("InstallPlan %s installs %s."):format(plan.metadata.name, name), act)
end

return plans
