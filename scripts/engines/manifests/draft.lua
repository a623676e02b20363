-- A release on its way to a revision: each object is filled in, checked and listed, and the list is put in order.
local Budget = require("engines.manifests.budget")
local Placeholders = require("engines.manifests.placeholders")
local Source = require("engines.manifests.source")
local annotations = require("engines.manifests.annotations")
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local hooks = require("engines.manifests.hooks")
local keep = require("lib.keep")
local names = require("lib.names")
local phases = require("engines.manifests.phases")
local site_hooks = require("services.hooks")
local tables = require("lib.tables")
local text = require("lib.text")

---@class Draft
---@field entries InventoryEntry[]
---@field source ManifestSource
---@field placeholders Placeholders
---@field private event "install"|"upgrade"
---@field private origins string[] the file of each entry, by its slot
---@field private definitions table<string, { entry: InventoryEntry, namespaced: boolean, has_status: boolean }> the release's own CRDs
---@field private size integer
local Draft = {}
Draft.__index = Draft

local MIB = 1024 * 1024
local MOST_OBJECTS, LARGEST_RELEASE, LARGEST_OBJECT = 5000, 32 * MIB, 3 * MIB
-- What `kubectl get -o yaml` adds, and a write may not repeat.
local SERVER_FIELDS =
  tables.set("creationTimestamp deletionTimestamp generation managedFields resourceVersion selfLink uid")
local LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration" -- it repeats a Secret's data

---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@param earlier? EarlierValues
---@return Draft? draft
---@return Failure? failure
function Draft.open(rt, attempt, release, earlier)
  local source, failure = Source.open(attempt, release)
  if not source then
    return nil, failure
  end
  local draft =
    { source = source, event = hooks.event(attempt), entries = {}, origins = {}, definitions = {}, size = 0 }
  draft.placeholders, failure = Placeholders.open(rt, attempt, release, earlier)
  return draft.placeholders and setmetatable(draft, Draft), failure
end

---@param rt Runtime
---@param object Object
---@return string? problem
local function check_identity(rt, object)
  local metadata = tables.dig(object, "metadata")
  if not text.given(object.apiVersion) or not text.given(object.kind) then
    return "it needs an apiVersion and a kind"
  elseif not text.given(tables.dig(metadata, "name")) then
    return "it needs a metadata.name that is text; generateName will not do, since an upgrade must find it again"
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
---wrong type is refused here, because the API server would quote it.
---@param rt Runtime
---@param secret Object
---@return string? problem
local function fold_string_data(rt, secret)
  local data = {}
  for _, field in ipairs({ "data", "stringData" }) do
    local map = tables.dig(secret, field) or {}
    if not tables.is_map(rt, map) then
      return field .. " must be a map"
    end
    for key, value in pairs(map) do
      value = value == rt.json.null and "" or value
      if type(value) ~= "string" then
        return ("%s.%s must be text; put it in quotes"):format(field, key)
      end
      data[key] = field == "data" and value or rt.hash.base64(value)
    end
  end
  secret.data, secret.stringData = next(data) and data, nil
end

---@private
---@param kind string
---@param crd Object
---@param entry InventoryEntry
function Draft:learn_definition(kind, crd, entry)
  local has_status, versions = false, tables.dig(crd, "spec", "versions")
  for _, version in ipairs(type(versions) == "table" and versions or {}) do
    has_status = has_status or tables.dig(version, "subresources", "status") ~= nil
  end
  local namespaced = tables.dig(crd, "spec", "scope") ~= "Cluster"
  self.definitions[kind] = { entry = entry, namespaced = namespaced, has_status = has_status }
end

---@private
---@param rt Runtime
---@param attempt Attempt
---@param object Object edited in place
---@param path string
---@return Failure?
function Draft:complete(rt, attempt, object, path)
  local title = ("%s: %s %s"):format(path, object.kind, text.given(tables.dig(object, "metadata", "name")) or "")
  local unfilled, failure = self.placeholders:fill(rt, object, path)
  if not unfilled then
    return failures.explain(failure, text.trim(title), "ConfigError")
  end
  local stem = hooks.is_hook(object) and not object.metadata.name and text.given(object.metadata.generateName)
  if stem then -- the next attempt's has another name, and prunes this one
    local name = attempt:unique_name((stem:gsub("[.-]$", "")), ("%s %d"):format(path, #self.entries))
    object.metadata.name, object.metadata.generateName = name, nil
  end
  local problem = check_identity(rt, object)
  if problem then
    return failures.config(("%s: %s"):format(text.trim(title), problem), failures.MEND_THE_FILE)
  end
  for field in pairs(SERVER_FIELDS) do
    object.metadata[field] = nil
  end
  object.status, object.metadata.namespace = nil, text.given(object.metadata.namespace)
  tables.ensure(object, "metadata", "labels")
  tables.ensure(object, "metadata", "annotations")[LAST_APPLIED] = nil
  failure = site_hooks.mutate(rt, attempt.deployment, object)
  problem = check_identity(rt, object)
  if failure or problem then
    return failure or site_hooks.policy_error(("mutate: %s: %s"):format(title, problem))
  end
  problem = entries.group_kind(object) == "Secret" and fold_string_data(rt, object) or nil
  failure = problem and failures.config(problem, failures.MEND_THE_FILE)
    or self.placeholders:compare(rt, object, unfilled)
  return failure and failures.explain(failure, title, "ConfigError")
end

---@private
---@param rt Runtime
---@param object Object
---@param path string
---@return string? json
---@return Failure? failure
function Draft:list(rt, object, path)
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
    stem = entries.stem(rt, path),
    keep = keep.mark(object) and true,
  }
  local ttl = entries.group_kind(entry) == "Job.batch" and tables.dig(object, "spec", "ttlSecondsAfterFinished")
  entry.ttl = entry.wait ~= "None" and math.type(ttl) == "integer" and ttl >= 0 and ttl or nil
  local problem = hooks.place(entry, object, self.event)
  if problem then
    return nil, failures.config(("%s: %s: %s"):format(path, entries.title(entry), problem), hooks.HINT)
  end
  self.entries[slot], self.origins[slot], self.size = entry, path, self.size + #json
  local defined = entries.defined_by(object)
  if defined then
    self:learn_definition(defined, object, entry)
  end
  if #json > LARGEST_OBJECT then
    return nil,
      failures.config(("%s: %s is larger than %d MiB"):format(path, entries.title(entry), LARGEST_OBJECT / MIB))
  elseif slot > MOST_OBJECTS or self.size > LARGEST_RELEASE then
    local message = ("a release may have %d objects and %d MiB of them"):format(MOST_OBJECTS, LARGEST_RELEASE / MIB)
    return nil, failures.config(message, "Split it over several Deployments, ordered by dependsOn.")
  end
  return json
end

---Reads as much as suits one reconcile. After a failure the draft is of no more use.
---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@param store fun(entry: InventoryEntry, json: string): Failure?
---@return boolean is_complete
---@return Failure? failure
function Draft:read_on(rt, attempt, release, store)
  local budget, failure = Budget.new(rt), nil
  while not (failure or self.source:is_finished() or budget:is_spent()) do
    budget:spend()
    failure = self.source:read(rt, release, function(objects, path, bytes)
      for _, object in ipairs(objects) do
        local json, problem = nil, self:complete(rt, attempt, object, path)
        if not problem then
          json, problem = self:list(rt, object, path)
        end
        problem = problem or store(self.entries[#self.entries], assert(json))
        if problem then
          return false, problem
        end
        budget:spend()
      end
      budget:spend(bytes)
      return not budget:is_spent()
    end)
  end
  return self.source:is_finished(), failure
end

---Settles each entry's namespace, and ranks it within its phase: built-in kinds come first, because a workload may be
---the webhook or the installer of the others, and kinds that nothing defines yet come last.
---@private
---@param rt Runtime
---@param attempt Attempt
---@return table<InventoryEntry, string>? ranks
---@return Failure? failure
function Draft:resolve_kinds(rt, attempt)
  local ranks, resources = {}, {}
  for _, entry in ipairs(self.entries) do
    local kind, defined = entry.apiVersion .. " " .. entry.kind, self.definitions[entries.group_kind(entry)]
    if not defined and resources[kind] == nil then
      local resource, failure = rt.kube.resource({ apiVersion = entry.apiVersion, kind = entry.kind })
      if failure and (entries.is_built_in(entry) or not failure.retryable) then
        failure.retryable = failure.retryable and failure.kind ~= "NoSuchKind"
        return nil, failures.explain(failure, self.origins[entry.slot], "ConfigError", failures.MEND_THE_FILE)
      end
      resources[kind] = resource or false
    end
    local known = defined or resources[kind]
    entry.namespace = (not known or known.namespaced) and (entry.namespace or attempt.namespace) or nil
    entry.wait = entry.wait or (defined and not defined.has_status and "Optional" or nil)
    local tier = entries.is_built_in(entry) and 0 or known and 1 or 2
    ranks[entry] = ("%03d %s %d %03d %05d"):format(
      entry.phase,
      phases.turn(entry),
      tier,
      phases.of_kind(entry),
      entry.slot
    )
  end
  return ranks
end

---As in Argo CD, a Namespace or a CRD moves forward to the first wave that has an object which needs it.
---@private
function Draft:bring_forward()
  local active, namespaces = entries.active(self.entries), {}
  for _, entry in ipairs(active) do
    if entries.group_kind(entry) == "Namespace" then
      namespaces[entry.name] = entry
    end
  end
  for _, entry in ipairs(active) do
    local definition = tables.dig(self.definitions, entries.group_kind(entry), "entry")
    for _, needed in pairs({ definition, namespaces[entry.namespace] }) do
      if phases.wave(entry) < phases.wave(needed) then
        needed.stage, needed.wave = entry.stage, entry.wave
      end
    end
  end
end

---Puts the entries of a complete draft into the order of the rollout.
---@param rt Runtime
---@param attempt Attempt
---@return Failure?
function Draft:arrange(rt, attempt)
  if not self.entries[1] then -- or a wrong path would prune the whole of the last release
    local message = ("%s has no objects in .yaml, .yml or .json files"):format(attempt.spec.manifests.path)
    return failures.config(message, "Mend spec.manifests.path. Paths start at the top of the repository.")
  end
  if not entries.active(self.entries)[1] then
    local message = ("%s has only hooks that are not for an %s"):format(attempt.spec.manifests.path, self.event)
    return failures.config(message, "Mend spec.manifests.path. Paths start at the top of the repository.")
  end
  local ranks, failure = self:resolve_kinds(rt, attempt)
  if not ranks then
    return failure
  end
  self:bring_forward()
  local first_seen = {}
  for _, entry in ipairs(self.entries) do
    local twin = first_seen[entries.key(entry)]
    if twin then
      local places = ("%s and %s"):format(self.origins[twin.slot], self.origins[entry.slot])
      return failures.config(("%s is there twice, in %s"):format(entries.title(entry), places), failures.MEND_THE_FILE)
    end
    first_seen[entries.key(entry)], ranks[entry] = entry, phases.wave(entry) .. " " .. ranks[entry]
  end
  table.sort(self.entries, function(a, b)
    return ranks[a] < ranks[b]
  end)
end

---What a user should know of a complete draft.
---@return Warning[]
function Draft:warnings()
  return tables.concat(self.placeholders:warnings(), hooks.warnings(self.entries, self.event))
end

return Draft
