-- A release on its way to a revision: each object is filled in, checked and listed, and the list is put in order.
local Budget = require("engines.manifests.budget")
local Placeholders = require("engines.manifests.placeholders")
local Source = require("engines.manifests.source")
local annotations = require("engines.manifests.annotations")
local failures = require("lib.failures")
local hooks = require("engines.manifests.hooks")
local inventory = require("engines.manifests.inventory")
local keep = require("lib.keep")
local kustomize = require("engines.manifests.kustomize")
local names = require("lib.names")
local phases = require("engines.manifests.phases")
local site_hooks = require("services.hooks")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local check, fail = step.check, step.fail

---A CRD of the release.
---@alias Definition { entry: InventoryEntry, namespaced: boolean, has_status: boolean }

---It outlives a reconcile, so it holds neither `rt` nor the attempt.
---@class Draft
---@field entries InventoryEntry[]
---@field source ManifestSource
---@field placeholders Placeholders
---@field private event "install"|"upgrade"|"rollback"
---@field private files string[] the file of each entry, by its slot
---@field private crds table<string, Definition> by the kind that each defines
---@field private size integer
local Draft = {}
Draft.__index = Draft

local MIB = 1024 * 1024
local MOST_OBJECTS, LARGEST_RELEASE, LARGEST_OBJECT = 5000, 32 * MIB, 3 * MIB
-- `kubectl get -o yaml` adds these, and a write may not repeat them.
local SERVER_FIELDS =
  tables.set("creationTimestamp deletionTimestamp generation managedFields resourceVersion selfLink uid")
local LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration" -- it would repeat a Secret's data

---A draft with no source, for a caller that has the objects and calls `add` and `finish` itself.
---@param event "install"|"upgrade"|"rollback"
---@return Draft
function Draft.new(event)
  return setmetatable({ event = event, entries = {}, files = {}, crds = {}, size = 0 }, Draft)
end

---@param rt Runtime
---@param attempt Attempt
---@param installed? InstalledValues
---@param build? Build how to build a kustomization, if not in a Job
---@return Draft
function Draft.open(rt, attempt, installed, build)
  local self = Draft.new(hooks.event(attempt))
  self.source = Source.open(attempt, build or kustomize.build)
  self.placeholders = Placeholders.open(rt, attempt, installed)
  return self
end

---@param title string
---@param problem string?
local function refuse_if(title, problem)
  check(problem and failures.config(("%s: %s"):format(title, problem), failures.FIX_THE_FILE) or nil)
end

---@param rt Runtime
---@param object Object its empty labels and annotations are dropped
---@return string? problem
local function check_metadata(rt, object)
  local metadata = tables.dig(object, "metadata")
  if not text.given(object.apiVersion) or not text.given(object.kind) then
    return "it needs an apiVersion and a kind"
  elseif not text.given(tables.dig(metadata, "name")) then
    return "it needs a metadata.name that is text; generateName will do only for a Job or a hook, since an upgrade must find it again"
  elseif metadata.name:find("[/%%%c]") or metadata.name:find("^%.%.?$") then
    return "metadata.name cannot be . or .., or hold a / or a %"
  elseif (tables.dig(metadata, "namespace") or "") ~= "" and not names.is_valid(metadata.namespace) then
    return "metadata.namespace " .. names.RULE
  end
  for _, field in ipairs({ "labels", "annotations" }) do
    local map = tables.dig(metadata, field) or {}
    if not tables.is_map(rt, map) then
      return ("metadata.%s must be a map"):format(field)
    end
    metadata[field] = next(map) and map
  end
  return annotations.check(object)
end

---Server-side apply cannot track `stringData`, so a key that left it would stay in the Secret for ever. A value of the
---wrong type is refused here, because the API server's refusal would quote it.
---@param rt Runtime
---@param secret Object edited in place
---@param title string
local function fold_string_data(rt, secret, title)
  local data = {}
  for _, field in ipairs({ "data", "stringData" }) do
    local map = tables.dig(secret, field) or {}
    refuse_if(title, not tables.is_map(rt, map) and field .. " must be a map" or nil)
    for _, key in ipairs(tables.sorted_keys(map)) do
      local value = map[key] == rt.json.null and "" or map[key]
      refuse_if(title, type(value) ~= "string" and ("%s.%s must be text; put it in quotes"):format(field, key) or nil)
      data[key] = field == "data" and value or rt.hash.base64(value)
    end
  end
  secret.data, secret.stringData = next(data) and data, nil
end

---Makes an object as it was written into the one that is stored.
---@private
---@param rt Runtime
---@param attempt Attempt
---@param object Object edited in place
---@param path string
function Draft:complete(rt, attempt, object, path)
  local name = text.given(tables.dig(object, "metadata", "name")) or ""
  local title = text.trim(("%s: %s %s"):format(path, object.kind, name))
  local filling = self.placeholders:fill(rt, object, title)
  local prefix = hooks.may_generate_name(object)
    and not object.metadata.name
    and text.given(object.metadata.generateName)
  if prefix then -- the next attempt gives it another name, and prunes this one
    object.metadata.name = attempt:unique_name((prefix:gsub("[.-]$", "")), ("%s %d"):format(path, #self.entries))
    object.metadata.generateName = nil
  end
  refuse_if(title, check_metadata(rt, object))

  for field in pairs(SERVER_FIELDS) do
    object.metadata[field] = nil
  end
  object.status, object.metadata.namespace = nil, text.given(object.metadata.namespace)
  tables.ensure(object, "metadata", "labels")
  tables.ensure(object, "metadata", "annotations")[LAST_APPLIED] = nil

  check(site_hooks.mutate(rt, attempt.deployment, object))
  local problem = check_metadata(rt, object)
  if problem then
    fail(site_hooks.policy_error(("mutate: %s: %s"):format(title, problem)))
  elseif inventory.group_kind(object) == "Secret" then
    fold_string_data(rt, object, title)
  end
  self.placeholders:check_against_installed(filling, object)
end

---@param crd Object
---@param entry InventoryEntry
---@return Definition
local function definition_of(crd, entry)
  local has_status, versions = false, tables.dig(crd, "spec", "versions")
  for _, version in ipairs(type(versions) == "table" and versions or {}) do
    has_status = has_status or tables.dig(version, "subresources", "status") ~= nil
  end
  return { entry = entry, namespaced = tables.dig(crd, "spec", "scope") ~= "Cluster", has_status = has_status }
end

---@param rt Runtime
---@param object Object
---@param path string
---@return InventoryEntry entry
---@return string json
function Draft:add(rt, object, path)
  local json, slot = rt.secret.reveal(rt.json.encode(object)), #self.entries + 1
  local phase = annotations.get(object, annotations.PHASE)
  ---@type InventoryEntry
  local entry = {
    apiVersion = object.apiVersion,
    kind = object.kind,
    namespace = object.metadata.namespace,
    name = object.metadata.name,
    phase = phase and phases.parse(phase) or phases.of_kind(object),
    wait = annotations.get(object, annotations.WAIT_FOR),
    part = 0,
    slot = slot,
    size = #json,
    stem = Source.stem(rt, path),
    keep = keep.mark(object) and true,
  }
  local title = ("%s: %s"):format(path, inventory.title(entry))
  local ttl = inventory.group_kind(entry) == "Job.batch" and tables.dig(object, "spec", "ttlSecondsAfterFinished")
  entry.ttl = entry.wait ~= "None" and math.type(ttl) == "integer" and ttl >= 0 and ttl or nil
  hooks.schedule(entry, object, self.event, title)
  self.entries[slot], self.files[slot], self.size = entry, path, self.size + #json
  local defined = inventory.defined_by(object)
  if defined then
    self.crds[defined] = definition_of(object, entry)
  end
  if #json > LARGEST_OBJECT then
    fail(failures.config(("%s is larger than %d MiB"):format(title, LARGEST_OBJECT / MIB)))
  elseif slot > MOST_OBJECTS or self.size > LARGEST_RELEASE then
    local message = ("a release may have %d objects and %d MiB of them"):format(MOST_OBJECTS, LARGEST_RELEASE / MIB)
    fail(failures.config(message, "Split it over several Deployments, ordered by dependsOn."))
  end
  return entry, json
end

---A custom kind that the cluster does not serve may come with an operator of the release, so it is no error yet.
---@param rt Runtime
---@param entry InventoryEntry
---@param path string
---@return { namespaced: boolean }|false resource
local function discover(rt, entry, path)
  local resource, failure = rt.kube.resource({ apiVersion = entry.apiVersion, kind = entry.kind })
  if failure and (inventory.is_built_in(entry) or not failure.retryable) then
    failure.retryable = failure.retryable and failure.kind ~= "NoSuchKind"
    fail(failures.explain(failure, path, "ConfigError", failures.FIX_THE_FILE))
  end
  return resource or false
end

---Gives each entry the namespace that the scope of its kind calls for.
---@private
---@param rt Runtime
---@param attempt Attempt
---@return table<InventoryEntry, boolean> undefined whether neither the cluster nor the release defines its kind
function Draft:resolve_kinds(rt, attempt)
  local undefined, resources = {}, {}
  for _, entry in ipairs(self.entries) do
    local kind, crd = entry.apiVersion .. " " .. entry.kind, self.crds[inventory.group_kind(entry)]
    if not crd and resources[kind] == nil then
      resources[kind] = discover(rt, entry, self.files[entry.slot])
    end
    local known = crd or resources[kind]
    entry.namespace = (not known or known.namespaced) and (entry.namespace or attempt.namespace) or nil
    entry.wait = entry.wait or (crd and not crd.has_status and "Optional" or nil)
    undefined[entry] = not known
  end
  return undefined
end

---Checks the list as a whole, and puts it into the order of the rollout.
---@param rt Runtime
---@param attempt Attempt
function Draft:finish(rt, attempt)
  if not inventory.active(self.entries)[1] then -- a wrong path must not prune the whole of the last release
    local found = self.entries[1] and "only hooks that are not for an " .. self.event
      or "no objects in .yaml, .yml or .json files"
    local hint = "Fix spec.manifests.path. Paths start at the top of the repository."
    if self.source and self.source:is_kustomization() and not self.entries[1] then
      found, hint = "a kustomization that builds no objects", "List them in its resources or generators."
    end
    fail(failures.config(("%s has %s"):format(attempt.spec.manifests.path, found), hint))
  end
  local undefined, seen = self:resolve_kinds(rt, attempt), {}
  for _, entry in ipairs(self.entries) do
    local key, file = inventory.key(entry), self.files[entry.slot]
    if seen[key] then
      local message = ("%s is there twice, in %s and %s"):format(inventory.title(entry), seen[key], file)
      fail(failures.config(message, failures.FIX_THE_FILE))
    end
    seen[key] = file
    rt.yield()
  end
  phases.sort(self.entries, self.crds, undefined)
end

---Reads as much as suits one reconcile. After a failure the draft is of no more use.
---@param rt Runtime
---@param attempt Attempt
---@param store fun(entry: InventoryEntry, json: string) is given each object, since the draft keeps only entries
---@return boolean is_complete
function Draft:read(rt, attempt, store)
  local is_complete = self.source:read(rt, attempt, Budget.new(rt), function(object, path)
    self:complete(rt, attempt, object, path)
    store(self:add(rt, object, path))
  end)
  if is_complete then
    self:finish(rt, attempt)
  end
  return is_complete
end

---@return Warning[] warnings about a complete draft
function Draft:warnings()
  return tables.concat(self.placeholders:warnings(), hooks.warnings(self.entries, self.event))
end

return Draft
