-- taskSync: direct. Keeps the shared Tasks in each namespace of pipelineNamespaces as the branch has them.
local DEPLOYMENT = require("reconcile.deployment.kind")
local catalog = require("reconcile.bootstrap.catalog")
local failures = require("lib.failures")
local objects = require("reconcile.bootstrap.objects")
local parts = require("reconcile.bootstrap.parts")
local run_access = require("services.run_access")
local settings = require("services.settings")
local tables = require("lib.tables")
local task_sync = require("reconcile.bootstrap.task_sync")

-- What is referred to comes before what refers to it.
local KINDS = {
  { apiVersion = "tekton.dev/v1beta1", kind = "StepAction" },
  { apiVersion = "tekton.dev/v1", kind = "Task" },
  { apiVersion = "tekton.dev/v1", kind = "Pipeline" },
}
-- The generation that our write gave. Any edit of the spec shows against it, so no spec is cached or compared, and
-- Tekton's defaults do not count as edits.
local GENERATION = "techzone.ibm.com/generation"

---@param rt Runtime
---@param existing Object?
---@param wanted Object
---@return boolean
local function is_current(rt, existing, wanted)
  return existing ~= nil
    and objects.contains(rt, existing.metadata, wanted.metadata)
    and existing.metadata.annotations[GENERATION] == ("%d"):format(existing.metadata.generation)
end

---Replaces the whole spec, so that fields that others have added go too.
---@param rt Runtime
---@param existing Object?
---@param wanted Object
---@return Object? written
---@return Failure? failure
local function write(rt, existing, wanted)
  local old = existing and existing.metadata or { generation = 0 }
  local metadata = tables.merge(wanted.metadata, { resourceVersion = old.resourceVersion, finalizers = old.finalizers })
  metadata.annotations = tables.merge(metadata.annotations, { [GENERATION] = ("%d"):format(old.generation + 1) })
  local written, failure = rt.kube[existing and "update" or "create"](tables.merge(wanted, { metadata = metadata }))
  if written and written.metadata.generation ~= old.generation + 1 then -- the spec was right already
    local annotations = { [GENERATION] = ("%d"):format(written.metadata.generation) }
    local patch = { metadata = { resourceVersion = written.metadata.resourceVersion, annotations = annotations } }
    written, failure = rt.kube.patch(written, patch)
  end
  return written, failure
end

---@param rt Runtime
---@param tally Tally
---@param namespace string
---@param object Object
local function keep_object(rt, tally, namespace, object)
  local wanted = tables.merge(object, { metadata = tables.merge(object.metadata, { namespace = namespace }) })
  local existing, failure = rt.kube.cached(wanted)
  if failure and failure.kind == "NoSuchKind" then
    local waiting = failures.waiting(("waiting for Tekton's kind %s to be installed"):format(object.kind), catalog.POLL)
    return tally:fail(not tables.find(tally.failures, "message", waiting.message) and waiting or nil)
  elseif not is_current(rt, existing, wanted) then
    existing, failure = rt.kube.get(wanted) -- the watch sees only what has our label, and may be behind
  end
  if failure and not failures.is_absence(failure) then
    objects.count(tally, wanted, nil, failure)
  elseif not is_current(rt, existing, wanted) then
    objects.count(tally, wanted, write(rt, existing, wanted))
  end
end

---@param rt Runtime
---@param tally Tally
---@param namespace string
---@param wanted? Catalog
local function prune(rt, tally, namespace, wanted)
  for _, kind in ipairs(KINDS) do
    local present, failure = rt.kube.cached_list(tables.merge(kind, { namespace = namespace, keep = {} }))
    tally:fail(objects.unless_unused(failure))
    for _, object in ipairs(present or {}) do
      local source = tables.dig(object, "metadata", "annotations", catalog.SOURCE) or ""
      if not (wanted and (wanted.by_title[objects.title(object)] or wanted.broken[source])) then
        objects.remove(rt, tally, object)
      end
    end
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
  for _, kind in ipairs(KINDS) do
    for _, title in ipairs(titles) do
      if wanted.by_title[title].kind == kind.kind then
        keep_object(rt, tally, namespace, wanted.by_title[title])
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
for _, kind in ipairs(KINDS) do
  local ours = { labelSelector = objects.selector(catalog.PART), keep = {}, wake = parts.its_namespace }
  watches[#watches + 1] = tables.merge(kind, ours)
end

return parts.controller({ name = catalog.PART, watch = parts.NAMESPACES, watches = watches, keep = keep })
