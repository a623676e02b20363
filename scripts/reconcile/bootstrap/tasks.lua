-- taskSync: direct. Keeps a copy of each shared Task, Pipeline and StepAction in each namespace of pipelineNamespaces.
local DEPLOYMENT = require("lib.deployment_kind")
local Sync = require("reconcile.bootstrap.sync")
local catalog = require("services.shared_tasks.catalog")
local failures = require("lib.failures")
local labels = require("services.bootstrap_labels")
local objects = require("reconcile.bootstrap.objects")
local run_access = require("services.run_access")
local settings = require("services.settings")
local shared_tasks = require("services.shared_tasks")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

-- The generation that our write produced. Any edit of the spec raises the real one, so no spec has to be cached or
-- compared, and Tekton's defaults do not count as edits.
local GENERATION = "techzone.ibm.com/generation"
-- The keys of the labels and annotations that our write set. Any others are somebody else's, and stay.
local OWN_KEYS = "techzone.ibm.com/own-keys"
local GO_FIELD_MANAGER = "itz-deployer-operator"

-- Turns the watch's wake function on only under `taskSync: direct`, so that in the other modes a change of a Deployment
-- costs this controller nothing. No decision reads it.
local direct_mode = { on = false }

---@param rt Runtime
---@param existing Object?
---@param wanted Object
---@return boolean
local function is_current(rt, existing, wanted)
  return existing ~= nil
    and objects.contains(rt, existing.metadata, wanted.metadata)
    and existing.metadata.annotations[GENERATION] == ("%d"):format(existing.metadata.generation)
end

---Whether Argo CD applied the object for the Application of the shared Tasks, which has gone since.
---@param rt Runtime
---@param object Object
---@return boolean
local function is_left_by_argo(rt, object)
  local tracking_id = tables.dig(object, "metadata", "annotations", "argocd.argoproj.io/tracking-id") or ""
  local tracked_by = tracking_id:match("^[^:]+")
    or tables.dig(object, "metadata", "labels", "app.kubernetes.io/instance")
  return tracked_by == shared_tasks.APPLICATION.name and not step.need(shared_tasks.application(rt))
end

---Whether the Go operator applied the object. It set no label, so this makes a dry run of an empty apply under its
---field manager. If no spec is left, that manager owns the whole spec.
---@param rt Runtime
---@param object Object
---@return boolean
local function is_left_by_go(rt, object)
  local metadata = { namespace = object.metadata.namespace, name = object.metadata.name }
  local empty = { apiVersion = object.apiVersion, kind = object.kind, metadata = metadata }
  local rest, failure = rt.kube.apply(empty, { manager = GO_FIELD_MANAGER, dry_run = true })
  if failure and failure.status == 400 and failure.message:find("webhook.pipeline.tekton.dev", 1, true) then
    return true -- Tekton refuses an object that has no spec left
  end
  return next(tables.dig(objects.need("write", object, rest, failure), "spec") or {}) == nil
end

---@param old table the metadata in the cluster
---@param wanted table
---@return table
local function merged_metadata(old, wanted)
  local metadata = tables.merge(old, wanted)
  for _, field in ipairs({ "labels", "annotations" }) do
    local theirs = tables.merge(old[field])
    for key in (tables.dig(old, "annotations", OWN_KEYS) or ""):gmatch("%S+") do
      theirs[key] = nil
    end
    metadata[field] = tables.merge(theirs, wanted[field])
  end
  metadata.annotations[OWN_KEYS] =
    table.concat(tables.sorted_keys(tables.merge(wanted.labels, wanted.annotations)), " ")
  return metadata
end

---Replaces the whole spec, so that fields that others have added go too.
---@param sync Sync
---@param existing Object?
---@param wanted Object
local function write(sync, existing, wanted)
  local kube, old = sync.rt.kube, existing and existing.metadata or {}
  local metadata, generation = merged_metadata(old, wanted.metadata), (old.generation or 0) + 1
  metadata.annotations[GENERATION] = ("%d"):format(generation)
  local send = existing and kube.update or kube.create
  local written = objects.record(sync, wanted, send(tables.merge(wanted, { metadata = metadata })))
  if written.metadata.generation ~= generation then
    -- The write left the spec as it was, so the generation has not risen as the annotation predicted.
    local annotations = { [GENERATION] = ("%d"):format(written.metadata.generation) }
    local patch = { metadata = { resourceVersion = written.metadata.resourceVersion, annotations = annotations } }
    objects.need("write", wanted, kube.patch(written, patch))
  end
end

---@param sync Sync
---@param namespace string
---@param object SharedObject
local function sync_copy(sync, namespace, object)
  local rt = sync.rt
  local wanted = tables.merge(object, { metadata = tables.merge(object.metadata, { namespace = namespace }) })
  wanted.metadata.annotations =
    tables.merge(object.metadata.annotations, { [labels.CREATED_AS] = labels.full_name(wanted) })
  local cached, failure = rt.kube.cached(wanted)
  if failure and failure.kind == "NoSuchKind" then
    step.wait(("waiting for Tekton's kind %s to be installed"):format(object.kind), catalog.POLL)
  elseif is_current(rt, cached, wanted) then
    return
  end
  local existing = objects.read_live(sync, wanted)
  if is_current(rt, existing, wanted) then
    return
  end
  wanted.spec = step.need(rt.json.decode(object.spec))
  if
    not existing
    or labels.is_ours(sync.component, existing)
    or is_left_by_argo(rt, existing)
    or is_left_by_go(rt, existing)
  then
    write(sync, existing, wanted)
  elseif not objects.contains(rt, existing.spec, wanted.spec) then
    step.fail(objects.in_the_way(wanted))
  end
end

---@param sync Sync
---@param kind Query
---@param namespace string
---@return Object[]?
local function copies_of(sync, kind, namespace)
  return objects.if_visible(sync.rt.kube.cached_list(tables.merge(kind, { namespace = namespace, keep = {} })))
end

---Deletes the copies that the catalog lacks. A file that could not be read may define any of them, so then none goes.
---@param sync Sync
---@param namespace string
---@param wanted { by_title: table<string, SharedObject>, unread: string? }
local function prune(sync, namespace, wanted)
  local held = {}
  for _, kind in ipairs(shared_tasks.KINDS) do
    for _, object in ipairs(sync:try(copies_of, kind, namespace) or {}) do
      local is_surplus = objects.is_prunable(sync, object) and not wanted.by_title[labels.title(object)]
      if is_surplus and wanted.unread then
        table.insert(held, labels.title(object))
      elseif is_surplus then
        sync:try(objects.revoke, object)
      end
    end
  end
  if held[1] then
    table.sort(held)
    step.fail(failures.config(("not deleted until %s is read: %s"):format(wanted.unread, text.listing(held, 5))))
  end
end

---@param sync Sync
---@param namespace string
local function sync_namespace(sync, namespace)
  local mode, problem = shared_tasks.mode(sync.rt, sync.settings)
  direct_mode.on = mode == "direct"
  if not run_access.covers(sync.settings, namespace) then
    return mode == "direct" and prune(sync, namespace, { by_title = {} })
  elseif step.need(mode, problem) ~= "direct" then
    return
  end
  local wanted, failure, next_poll = catalog.read(sync.rt, sync.settings)
  sync:report(failure)
  sync.after = next_poll
  if not wanted then
    return
  end
  sync.failures = tables.concat(sync.failures, wanted.problems)
  local titles = tables.sorted_keys(wanted.by_title)
  for _, kind in ipairs(shared_tasks.KINDS) do
    for _, title in ipairs(titles) do
      if wanted.by_title[title].kind == kind.kind then
        sync:try(sync_copy, namespace, wanted.by_title[title])
        sync.rt.yield()
      end
    end
  end
  prune(sync, namespace, wanted)
end

---Syncs a namespace at once when a Deployment there waits for a Task. That Task may be in a commit which the next poll
---would only find later.
---@param rt Runtime
---@param deployment Object
---@return ObjectKey[]?
local function wake_if_waiting(rt, deployment)
  local is_waiting = tables.find(tables.dig(deployment, "status", "conditions"), "reason", shared_tasks.WAITING)
  return is_waiting and Sync.wake_namespace(rt, deployment) or nil
end

local watches = {
  settings.watch,
  tables.merge(shared_tasks.APPLICATION, { wake = "all" }),
  tables.merge(DEPLOYMENT, { wake = wake_if_waiting, wake_while = direct_mode }),
}
for _, watch in ipairs(shared_tasks.WATCHES) do
  table.insert(watches, tables.merge(watch, { wake = Sync.wake_namespace }))
end

return Sync.controller({
  name = shared_tasks.COMPONENT,
  watch = Sync.NAMESPACES,
  watches = watches,
  sync = sync_namespace,
})
