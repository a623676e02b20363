-- taskSync: direct. Keeps the shared Tasks in each namespace of pipelineNamespaces as the branch has them.
local DEPLOYMENT = require("lib.deployment_kind")
local catalog = require("reconcile.bootstrap.catalog")
local failures = require("lib.failures")
local objects = require("reconcile.bootstrap.objects")
local parts = require("reconcile.bootstrap.parts")
local run_access = require("services.run_access")
local settings = require("services.settings")
local tables = require("lib.tables")
local task_copy = require("reconcile.bootstrap.task_copy")
local task_sync = require("reconcile.bootstrap.task_sync")
local text = require("lib.text")

---What was not read may define any object, such as one that has moved there. So nothing goes until all has been read.
---@param rt Runtime
---@param tally Tally
---@param namespace string
---@param wanted? Catalog
local function prune(rt, tally, namespace, wanted)
  local held = {}
  for _, kind in ipairs(task_sync.KINDS) do
    local present, failure = rt.kube.cached_list(tables.merge(kind, { namespace = namespace, keep = {} }))
    tally:fail(objects.unless_unused(failure))
    for _, object in ipairs(present or {}) do
      local title = objects.title(object)
      local is_due = objects.is_removable(tally.part, object) and not (wanted and wanted.by_title[title])
      if is_due and wanted and wanted.unread then
        held[#held + 1] = title
      elseif is_due then
        objects.remove(rt, tally, object)
      end
    end
  end
  if wanted and held[1] then
    table.sort(held)
    tally:fail(failures.config(("not deleted until %s is read: %s"):format(wanted.unread, text.listing(held, 5))))
  end
end

---@param rt Runtime
---@param current Settings
---@param tally Tally
---@param namespace string
local function sync(rt, current, tally, namespace)
  local wanted, failure, due_in = catalog.read(rt, current)
  tally:fail(failure)
  tally.after = due_in
  if not wanted then
    return
  end
  tally.failures = tables.concat(tally.failures, wanted.problems)
  local titles = tables.sorted_keys(wanted.by_title)
  for _, kind in ipairs(task_sync.KINDS) do
    for _, title in ipairs(titles) do
      if wanted.by_title[title].kind == kind.kind then
        task_copy.keep(rt, tally, namespace, wanted.by_title[title])
      end
    end
  end
  prune(rt, tally, namespace, wanted)
end

local syncing = { on = false }

---@param rt Runtime
---@param current Settings
---@param tally Tally
---@param namespace string
local function keep(rt, current, tally, namespace)
  local mode, failure = task_sync.mode(rt, current)
  syncing.on = mode == "direct"
  if run_access.covers(current, namespace) then
    tally:fail(failure)
    if mode == "direct" then
      sync(rt, current, tally, namespace)
    end
  elseif mode == "direct" then
    prune(rt, tally, namespace)
  end
end

---A Deployment may have seen a newer commit, and need not wait for the next look.
---@param rt Runtime
---@param deployment Object
---@return ObjectKey[]?
local function if_waiting(rt, deployment)
  local is_waiting = tables.find(tables.dig(deployment, "status", "conditions"), "reason", task_sync.WAITING)
  return is_waiting and parts.its_namespace(rt, deployment) or nil
end

local watches = {
  settings.watch,
  task_sync.APPLICATION,
  tables.merge(DEPLOYMENT, { wake = if_waiting, wake_while = syncing }),
}
for _, kind in ipairs(task_sync.KINDS) do
  local ours = { labelSelector = objects.selector(catalog.PART), keep = {}, wake = parts.its_namespace }
  watches[#watches + 1] = tables.merge(kind, ours)
end

return parts.controller({ name = catalog.PART, watch = parts.NAMESPACES, watches = watches, keep = keep })
