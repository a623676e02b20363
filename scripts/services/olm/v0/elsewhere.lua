-- Keeps a plan from harming an installation in another namespace. OLM resolves within one namespace, so it plans a
-- dependency again that the cluster has already. CRDs are the whole cluster's, and the last plan to write one wins.
local csvs = require("services.olm.v0.csvs")
local extensions = require("services.olm.v1.extensions")
local failures = require("lib.failures")
local groups = require("services.olm.v0.groups")
local hindrances = require("services.olm.hindrances")
local kinds = require("services.olm.v0.kinds")
local parts_of = require("services.olm.v0.parts")
local refusals = require("lib.refusals")
local search = require("services.olm.v0.search")
local tables = require("lib.tables")
local wanted = require("services.olm.wanted")

local elsewhere = {}

---@param install Install
---@param namespace string
---@return boolean
local function is_wanted_there_too(install, namespace)
  for _, operator in ipairs(wanted.of(install.attempt.deployment)) do
    if operator.package == install.operator.package and operator.namespace == namespace then
      return true
    end
  end
  return false
end

---@param install Install
---@param other Installation
---@return string
local function joining_hint(install, other)
  local mode = tables.dig(other, "targets", 1) and "self" or "all"
  local hint = ("%s namespace to %s%s, where OLM finds it. Then rerun."):format(
    install.bundle and ("Uninstall %s, and set"):format(install.bundle.name) or "Set",
    other.namespace,
    mode ~= install.operator.mode and " and mode to " .. mode or ""
  )
  local subscriptions = install:list(kinds.SUBSCRIPTION, { namespace = other.namespace })
  for _, subscription in ipairs(subscriptions or {}) do
    local status = subscription.status or {}
    if status.installedCSV == other.name and (status.currentCSV or other.name) ~= other.name then
      return hint
        .. (" OLM plans %s along with it, so that must be asked for or approved too."):format(status.currentCSV)
    end
  end
  return hint
end

---Two that would watch the same namespace. OLM lets a copy of the very same CSV stand in for the second.
---@param install Install
---@param title string what the plan would do
---@param part PlanPart
---@param other Installation
---@return Failure?
local function check_double(install, title, part, other)
  local copies, failure = install:list(csvs.COPIES, { namespace = install.home })
  local message = ("%s a second time: namespace %s has %s."):format(title, other.namespace, other.name or part.package)
  if not copies or csvs.named(copies, part.name) then
    return failure
  elseif other.name and other.name ~= part.name then
    message = message .. (part.has_crds and " That would replace its CRDs." or "")
    return hindrances.refuse("DependencyConflict", message, joining_hint(install, other))
  elseif csvs.phase(other.csv) == "Succeeded" then
    message = message .. " OLM has not copied that here."
    return hindrances.expect("DependencyConflict", message, joining_hint(install, other))
  end
  local waiting = ("It needs %s, which namespace %s is getting."):format(part.name, other.namespace)
  local hint = ("See why its Subscription in %s does not install, or delete that. Then rerun."):format(other.namespace)
  return tables.merge(hindrances.wait("AwaitingDependency", waiting), { hint = hint })
end

---@param install Install
---@param title string
---@param part PlanPart
---@return Failure?
local function check_extensions(install, title, part)
  local found, failure = extensions.of(install, assert(part.package))
  if found and found[1] then
    local message = ("%s a second time: ClusterExtension %s has that package."):format(title, found[1].metadata.name)
    local hint = "OLM v0 cannot use what OLM v1 has installed. Uninstall that, then rerun."
    return hindrances.refuse("DependencyConflict", message, hint)
  end
  return not refusals.is_forbidden(failure) and failures.unless_absent(failure) or nil
end

---@param install Install
---@param plan Object
---@param part PlanPart with its package
---@param targets Targets? of the plan's namespace
---@return Failure?
local function check_part(install, plan, part, targets)
  local package, name = assert(part.package), plan.metadata.name
  local title = ("InstallPlan %s/%s is not approved: it would install %s"):format(install.home, name, part.name)
  local others, failure = search.everywhere(install, package, package ~= install.operator.package)
  local is_new = others and not tables.find(others, "namespace", install.home)
  for _, other in ipairs(others or {}) do
    local is_alive = tables.dig(other.csv, "status", "reason") ~= "InterOperatorGroupOwnerConflict"
    if other.namespace ~= install.home and is_alive then
      local replaces_crds = part.has_crds and other.csv and other.name ~= part.name
      if is_new and groups.overlap(targets, other.targets) then
        failure = failure or check_double(install, title, part, other)
      elseif replaces_crds and not (install.operator.force or is_wanted_there_too(install, other.namespace)) then
        local message = ("%s, and replace the CRDs of %s in namespace %s."):format(title, other.name, other.namespace)
        local hint = "Ask for that version, or set force: true if that one works with these CRDs. Then rerun."
        return hindrances.refuse("SharedCRDs", message, hint)
      end
    end
  end
  return failure or is_new and check_extensions(install, title, part) or nil
end

---Tells the Deployment's other entries of the dependencies that a plan brings, before the cluster shows them.
---@param install Install
---@param plan Object
function elsewhere.announce(install, plan)
  for _, part in ipairs(parts_of(install.rt, plan)) do
    if part.is_dependency and part.package then
      table.insert(tables.ensure(install.coming, part.package), { namespace = install.home, name = part.name })
    end
  end
end

---@param install Install
---@param subscription Object
---@param plan Object
---@return Failure? failure why it may not be approved
function elsewhere.review(install, subscription, plan)
  local present, failure = install:list(kinds.GROUP, { namespace = install.home })
  local targets = present and present[1] and groups.targets(present[1]) or nil
  for _, part in ipairs(parts_of(install.rt, plan)) do
    local is_own = part.name == tables.dig(subscription, "status", "currentCSV")
    part.package = part.package or is_own and subscription.spec.name or nil
    if part.package and (part.has_crds or not is_own) then
      failure = failure or check_part(install, plan, part, targets)
    end
  end
  return failure
end

return elsewhere
