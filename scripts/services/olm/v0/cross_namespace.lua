-- Keeps a plan from harming an installation in another namespace. OLM resolves within one namespace, so it may plan a
-- dependency that the cluster has already. And CRDs are cluster-wide, so the last plan to write one wins.
local blockers = require("services.olm.blockers")
local csvs = require("services.olm.v0.csvs")
local extensions = require("services.olm.v1.extensions")
local failures = require("lib.failures")
local groups = require("services.olm.v0.groups")
local kinds = require("services.olm.v0.kinds")
local plans = require("services.olm.v0.plans")
local refusals = require("lib.refusals")
local search = require("services.olm.v0.search")
local step = require("lib.step")
local tables = require("lib.tables")
local wanted = require("services.olm.wanted")

local check, need, try = step.check, step.need, step.try

local cross_namespace = {}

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

---For a bundle that would watch a namespace which another installation of its package watches. That is fine only if it
---is the very same CSV and has been copied here: OLM then uses the copy.
---@param install Install
---@param title string what the plan would do
---@param part PlannedBundle
---@param other Installation
local function check_duplicate(install, title, part, other)
  if csvs.named(need(install:list(csvs.COPIES, { namespace = install.home })), part.name) then
    return
  end
  local message = ("%s a second time: namespace %s has %s."):format(title, other.namespace, other.name or part.package)
  if other.name and other.name ~= part.name then
    message = message .. (part.has_crds and " That would replace its CRDs." or "")
    blockers.refuse("DependencyConflict", message, joining_hint(install, other))
  elseif csvs.phase(other.csv) == "Succeeded" then
    blockers.wait_briefly(
      "DependencyConflict",
      message .. " OLM has not copied that here.",
      joining_hint(install, other)
    )
  end
  local waiting = ("It needs %s, which namespace %s is getting."):format(part.name, other.namespace)
  local hint = ("See why its Subscription in %s does not install, or delete that. Then rerun."):format(other.namespace)
  blockers.wait("AwaitingDependency", waiting, { hint = hint })
end

---@param install Install
---@param title string
---@param part PlannedBundle
local function check_extensions(install, title, part)
  local found, failure = try(extensions.of, install, part.package)
  check(not refusals.is_forbidden(failure) and failures.unless_absent(failure) or nil)
  if found and found[1] then
    local message = ("%s a second time: ClusterExtension %s has that package."):format(title, found[1].metadata.name)
    local hint = "OLM v0 cannot use what OLM v1 has installed. Uninstall that, then rerun."
    blockers.refuse("DependencyConflict", message, hint)
  end
end

---@param install Install
---@param plan Object
---@param part PlannedBundle with its package
---@param targets Targets? of the plan's namespace
local function check_bundle(install, plan, part, targets)
  local package, name = assert(part.package), plan.metadata.name
  local title = ("InstallPlan %s/%s is not approved: it would install %s"):format(install.home, name, part.name)
  local others, duplicates = search.everywhere(install, package, package ~= install.operator.package), {}
  local is_new = not tables.find(others, "namespace", install.home)
  for _, other in ipairs(others) do
    local is_alive = tables.dig(other.csv, "status", "reason") ~= "InterOperatorGroupOwnerConflict"
    if other.namespace ~= install.home and is_alive then
      local replaces_crds = part.has_crds and other.csv and other.name ~= part.name
      if is_new and groups.overlap(targets, other.targets) then
        table.insert(duplicates, other)
      elseif replaces_crds and not (install.operator.force or is_wanted_there_too(install, other.namespace)) then
        local message = ("%s, and replace the CRDs of %s in namespace %s."):format(title, other.name, other.namespace)
        local hint = "Ask for that version, or set force: true if that one works with these CRDs. Then rerun."
        blockers.refuse("SharedCRDs", message, hint)
      end
    end
  end
  for _, other in ipairs(duplicates) do
    check_duplicate(install, title, part, other)
  end
  if is_new then
    check_extensions(install, title, part)
  end
end

---Tells the Deployment's other entries of the dependencies that a plan brings, before the cluster shows them.
---@param install Install
---@param plan Object
function cross_namespace.announce(install, plan)
  for _, part in ipairs(plans.bundles(install.rt, plan)) do
    if part.is_dependency and part.package then
      table.insert(tables.ensure(install.coming, part.package), { namespace = install.home, name = part.name })
    end
  end
end

---Returns if the plan may be approved.
---@param install Install
---@param subscription Object
---@param plan Object
function cross_namespace.review(install, subscription, plan)
  local group = need(install:list(kinds.GROUP, { namespace = install.home }))[1]
  for _, part in ipairs(plans.bundles(install.rt, plan)) do
    local is_own = part.name == tables.dig(subscription, "status", "currentCSV")
    part.package = part.package or is_own and subscription.spec.name or nil
    if part.package and (part.has_crds or not is_own) then
      check_bundle(install, plan, part, group and groups.targets(group))
    end
  end
end

return cross_namespace
