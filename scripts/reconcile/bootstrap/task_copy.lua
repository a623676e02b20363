-- Keeps one shared Task, Pipeline or StepAction in one namespace, unless somebody else's has its name there.
local catalog = require("reconcile.bootstrap.catalog")
local failures = require("lib.failures")
local objects = require("reconcile.bootstrap.objects")
local tables = require("lib.tables")
local task_sync = require("reconcile.bootstrap.task_sync")

local task_copy = {}

-- The generation that our write gave. Any edit of the spec shows against it, so no spec is cached or compared, and
-- Tekton's defaults do not count as edits.
local GENERATION = "techzone.ibm.com/generation"
-- The keys of the labels and annotations that our write set. Any others are somebody else's, and stay.
local OWN_KEYS = "techzone.ibm.com/own-keys"
local GO_FIELD_MANAGER = "itz-deployer-operator"

---@param rt Runtime
---@param existing Object?
---@param wanted Object
---@return boolean
local function is_current(rt, existing, wanted)
  return existing ~= nil
    and objects.contains(rt, existing.metadata, wanted.metadata)
    and existing.metadata.annotations[GENERATION] == ("%d"):format(existing.metadata.generation)
end

---Whether Argo CD applied it for the Application of the shared Tasks, which has gone since.
---@param rt Runtime
---@param object Object
---@return boolean
local function is_left_by_argo(rt, object)
  local tracking_id = tables.dig(object, "metadata", "annotations", "argocd.argoproj.io/tracking-id") or ""
  local tracked_by = tracking_id:match("^[^:]+")
    or tables.dig(object, "metadata", "labels", "app.kubernetes.io/instance")
  local application, failure = task_sync.application(rt)
  return tracked_by == task_sync.APPLICATION.name and not (application or failure)
end

---The Go operator marked nothing, but the API server knows its fields: an empty apply in its name would take them away.
---@param rt Runtime
---@param object Object
---@return boolean
---@return Failure? failure
local function is_left_by_go(rt, object)
  local metadata = { namespace = object.metadata.namespace, name = object.metadata.name }
  local empty = { apiVersion = object.apiVersion, kind = object.kind, metadata = metadata }
  local rest, failure = rt.kube.apply(empty, { manager = GO_FIELD_MANAGER, dry_run = true })
  if failure and failure.status == 400 and failure.message:find("webhook.pipeline.tekton.dev", 1, true) then
    return true -- Tekton refuses an object that has no spec left
  end
  return rest ~= nil and next(tables.dig(rest, "spec") or {}) == nil, failure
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
---@param rt Runtime
---@param existing Object?
---@param wanted Object
---@return Object? written
---@return Failure? failure
local function write(rt, existing, wanted)
  local old = existing and existing.metadata or {}
  local metadata, generation = merged_metadata(old, wanted.metadata), (old.generation or 0) + 1
  metadata.annotations[GENERATION] = ("%d"):format(generation)
  local written, failure = rt.kube[existing and "update" or "create"](tables.merge(wanted, { metadata = metadata }))
  if written and written.metadata.generation ~= generation then -- the spec was right already
    local annotations = { [GENERATION] = ("%d"):format(written.metadata.generation) }
    local patch = { metadata = { resourceVersion = written.metadata.resourceVersion, annotations = annotations } }
    written, failure = rt.kube.patch(written, patch)
  end
  return written, failure
end

---@param rt Runtime
---@param tally Tally
---@param existing Object?
---@param wanted Object
local function put(rt, tally, existing, wanted)
  local is_free, failure = not existing or objects.is_ours(tally.part, existing) or is_left_by_argo(rt, existing), nil
  if existing and not is_free then
    is_free, failure = is_left_by_go(rt, existing)
  end
  if failure then
    objects.count(tally, wanted, nil, failure)
  elseif is_free then
    objects.count(tally, wanted, write(rt, existing, wanted))
  elseif not objects.contains(rt, assert(existing).spec, wanted.spec) then
    objects.give_way(tally, wanted)
  end
end

---@param rt Runtime
---@param tally Tally
---@param namespace string
---@param object Object as the catalog has it
function task_copy.keep(rt, tally, namespace, object)
  local wanted = tables.merge(object, { metadata = tables.merge(object.metadata, { namespace = namespace }) })
  wanted.metadata.annotations =
    tables.merge(object.metadata.annotations, { [objects.CREATED_AS] = objects.full_name(wanted) })
  local existing, failure = rt.kube.cached(wanted)
  if failure and failure.kind == "NoSuchKind" then
    local waiting = failures.waiting(("waiting for Tekton's kind %s to be installed"):format(object.kind), catalog.POLL)
    return tally:fail(not tables.find(tally.failures, "message", waiting.message) and waiting or nil)
  elseif not is_current(rt, existing, wanted) then
    existing, failure = rt.kube.get(wanted) -- the watch sees only what has our label, and may be behind
  end
  if failures.unless_absent(failure) then
    objects.count(tally, wanted, nil, failure)
  elseif not is_current(rt, existing, wanted) then
    put(rt, tally, existing, wanted)
  end
end

return task_copy
