-- Revisions, kept as immutable Secrets in the operator's namespace: one with the inventory, and parts with the objects.
-- The inventory is written last, so a revision that has one is whole.
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local names = require("lib.names")
local ownership = require("engines.manifests.ownership")
local secrets = require("services.secrets")
local tables = require("lib.tables")

---@class Revision
---@field name string
---@field attempt integer
---@field commit string
---@field account string
---@field protection string its collisionProtection
---@field parts string[] the names of its other Secrets
---@field entries InventoryEntry[] in the order of the rollout
---@field unread? table<string, string> by key, the skipped file that may hold an object of an earlier revision
---@field filled? table<string, true> the names of the values that its placeholders took
---@field warnings? Warning[]
---@field open_part? Object the one that was read last

---@alias Warning { reason: string, message: string }

---@class RevisionHead
---@field name string
---@field attempt integer
---@field digest string the same for revisions that list the same objects
---@field is_inherited boolean an earlier Deployment stored it, from whose backup this one was restored

---@class Lineage
---@field heads RevisionHead[] newest first
---@field inherited table<string, true> the UIDs of those earlier Deployments

local revisions = {}

local FORMAT = 1
local ROOM = 900 * 1024 -- a Secret holds 1 MiB
local TYPE = "techzone.ibm.com/revision"
local OF, ROLE, ATTEMPT = "techzone.ibm.com/revision-of", "techzone.ibm.com/revision-role", "techzone.ibm.com/attempt"
local PART_OF = "techzone.ibm.com/part-of-revision"
local DIGEST, OWNER = "techzone.ibm.com/inventory-digest", "techzone.ibm.com/owner"
local OWNER_DIGEST, INHERITS = "techzone.ibm.com/owner-digest", "techzone.ibm.com/inherits"
local HEADS = ROLE .. " in (inventory,inheritance)"
-- Entries are stored as rows, which halves an inventory.
local COLUMNS = {
  "apiVersion",
  "kind",
  "namespace",
  "name",
  "phase",
  "wait",
  "part",
  "slot",
  "size",
  "stem",
  "keep",
  "wave",
  "stage",
  "hook",
  "idle",
  "ttl",
}

---@param rt Runtime
---@param attempt Attempt
---@return string
local function owner_digest(rt, attempt)
  return rt.hash.sha256(ownership.name_of(attempt)):sub(1, 32)
end

---@param rt Runtime
---@param attempt Attempt
---@param secret { name: string, role: string, annotations: table?, revision: string?, data: table<string, string>? }
---@return Failure?
local function store(rt, attempt, secret)
  local labels = { [OF] = attempt.deployment.metadata.uid, [ROLE] = secret.role, [ATTEMPT] = tostring(attempt.number) }
  local _, failure = rt.kube.create({
    apiVersion = "v1",
    kind = "Secret",
    type = TYPE,
    immutable = true,
    metadata = {
      namespace = rt.namespace,
      name = secret.name,
      labels = tables.merge(
        attempt:labels(),
        labels,
        { [PART_OF] = secret.revision, [OWNER_DIGEST] = owner_digest(rt, attempt) }
      ),
      annotations = tables.merge(secret.annotations, { [OWNER] = ownership.name_of(attempt) }),
    },
    data = secret.data,
  })
  if failure and failure.kind ~= "AlreadyExists" then -- the name says what is in it
    local hint = "The operator needs the rights in deploy/operator/rbac.yaml, and room for Secrets in its namespace."
    return failures.explain(failure, "cannot store the revision", "RolloutFailed", hint)
  end
end

---Packs the text of objects into parts. One that is too large for a part goes on in the next.
---@class PartWriter
---@field parts string[]
---@field private revision string
---@field private data table<string, string>
---@field private used integer
local Writer = {}
Writer.__index = Writer

---@param revision string its name
---@return PartWriter
function revisions.writer(revision)
  return setmetatable({ revision = revision, parts = {}, data = {}, used = 0 }, Writer)
end

---@param rt Runtime
---@param attempt Attempt
---@return Failure?
function Writer:flush(rt, attempt)
  local data = self.data
  if not next(data) then
    return nil
  end
  local name = attempt:unique_name(attempt.name .. "-part", self.revision .. rt.hash.sha256(rt.json.encode(data)))
  self.parts[#self.parts + 1], self.data, self.used = name, {}, 0
  return store(rt, attempt, { name = name, role = "part", revision = self.revision, data = data })
end

---@param rt Runtime
---@param attempt Attempt
---@param entry InventoryEntry
---@param json string
---@return Failure?
function Writer:add(rt, attempt, entry, json)
  for first = 1, #json, ROOM do
    local slice = json:sub(first, first + ROOM - 1)
    local failure = self.used + #slice > ROOM and self:flush(rt, attempt)
    if failure then
      return failure
    end
    entry.part = first == 1 and #self.parts + 1 or entry.part
    self.data[tostring(entry.slot)], self.used = rt.hash.base64(slice), self.used + #slice
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param revision Revision
---@return Failure?
function revisions.seal(rt, attempt, revision)
  local rows, keys = {}, {}
  for index, entry in ipairs(revision.entries) do
    rows[index], keys[index] = {}, entries.key(entry)
    for column, field in ipairs(COLUMNS) do
      rows[index][column] = entry[field] or false
    end
    while rows[index][#rows[index]] == false do
      table.remove(rows[index])
    end
  end
  local inventory = rt.json.encode(tables.merge(revision, { format = FORMAT, columns = COLUMNS, entries = rows }))
  if #inventory > 1024 * 1024 then
    return failures.config("the names of the release's objects take more than 1 MiB", "Split it over two Deployments.")
  end
  return store(rt, attempt, {
    name = revision.name,
    role = "inventory",
    annotations = { [DIGEST] = names.digest(rt, table.concat(keys, "\n")) },
    data = { ["inventory.json"] = rt.hash.base64(inventory) },
  })
end

---@param rt Runtime
---@param owner ObjectKey|Attempt a restored status may name any Secret, and another's revision is not found
---@param name string
---@return Revision? revision
---@return Failure? failure
function revisions.load(rt, owner, name)
  local secret, failure = rt.kube.get(secrets.ref(rt.namespace, name))
  if not secret then
    return nil, failure
  elseif tables.dig(secret, "metadata", "annotations", OWNER) ~= ownership.name_of(owner) then
    return nil, { kind = "NotFound", message = ("there is no revision %s"):format(name) }
  end
  local revision = rt.json.decode(rt.secret.reveal(secrets.value(rt, secret, "inventory.json") or ""))
  if tables.dig(revision, "format") ~= FORMAT then
    return nil, { kind = "Unreadable", message = ("the revision %s is in a format that is not known"):format(name) }
  end
  for index, row in ipairs(revision.entries) do
    local entry = {}
    for column, field in ipairs(revision.columns) do
      entry[field] = row[column] or nil
    end
    revision.entries[index] = entry
  end
  return revision
end

---@param rt Runtime
---@param revision Revision
---@param entry InventoryEntry
---@return Object? object
---@return Failure? failure
function revisions.object(rt, revision, entry)
  local slices = {}
  for index = 1, math.ceil(entry.size / ROOM) do
    local name, failure = revision.parts[entry.part + index - 1], nil
    if tables.dig(revision.open_part, "metadata", "name") ~= name then
      revision.open_part, failure = rt.kube.get(secrets.ref(rt.namespace, name))
    end
    if failure then
      return nil, failures.explain(failure, "cannot read the revision", "RunLost", "Rerun, which stores a new one.")
    end
    slices[index] = rt.secret.reveal(secrets.value(rt, revision.open_part, tostring(entry.slot)) or "")
  end
  return rt.json.decode(table.concat(slices))
end

---Of the Secrets that fit a selector, those that were stored for this namespace and name.
---@param rt Runtime
---@param attempt Attempt
---@param selector string
---@return Object[]? secrets with only their metadata
---@return Failure? failure
local function list(rt, attempt, selector)
  local found, failure =
    rt.kube.list({ apiVersion = "v1", kind = "Secret", namespace = rt.namespace, labelSelector = selector, keep = {} })
  local own = {}
  for _, secret in ipairs(found or {}) do
    own[#own + 1] = tables.dig(secret, "metadata", "annotations", OWNER) == ownership.name_of(attempt) and secret or nil
  end
  return found and own, failure
end

---@param uids string[]
---@return string selector
local function stored_by(uids)
  return ("%s in (%s)"):format(OF, table.concat(uids, ","))
end

---@param rt Runtime
---@param attempt Attempt
---@param selector string
---@return Lineage? lineage
---@return Failure? failure
local function find_lineage(rt, attempt, selector)
  local found, failure = list(rt, attempt, selector .. "," .. HEADS)
  local heads, inherited = {}, {}
  for _, secret in ipairs(found or {}) do
    local labels, notes = secret.metadata.labels, secret.metadata.annotations
    inherited = tables.merge(inherited, tables.set(labels[OF] .. " " .. (notes[INHERITS] or "")))
    if labels[ROLE] == "inventory" then
      heads[#heads + 1] = {
        name = secret.metadata.name,
        attempt = math.tointeger(tonumber(labels[ATTEMPT])),
        digest = notes[DIGEST],
        is_inherited = labels[OF] ~= attempt.deployment.metadata.uid,
      }
    end
  end
  inherited[attempt.deployment.metadata.uid] = nil
  table.sort(heads, function(a, b)
    if a.is_inherited ~= b.is_inherited then -- an old backup counts its attempts again from where it was
      return b.is_inherited
    end
    return a.attempt > b.attempt or (a.attempt == b.attempt and a.name < b.name)
  end)
  return found and { heads = heads, inherited = inherited }, failure
end

---The Deployment's own revisions, and those that it has inherited.
---@param rt Runtime
---@param attempt Attempt
---@return Lineage? lineage
---@return Failure? failure
function revisions.lineage(rt, attempt)
  local uid = attempt.deployment.metadata.uid
  local own, failure = find_lineage(rt, attempt, stored_by({ uid }))
  if not (own and next(own.inherited)) then
    return own, failure
  end
  return find_lineage(rt, attempt, stored_by(tables.concat({ uid }, tables.sorted_keys(own.inherited))))
end

---What every Deployment of this namespace and name has stored.
---@param rt Runtime
---@param attempt Attempt
---@param is_thorough boolean also finds those with no digest of their owner, by listing this name in all namespaces
---@return Lineage? lineage
---@return Failure? failure
function revisions.of_namesakes(rt, attempt, is_thorough)
  local by_name = ("%s=%s"):format(names.DEPLOYMENT_LABEL, names.label_value(rt, attempt.name))
  return find_lineage(rt, attempt, is_thorough and by_name or ("%s=%s"):format(OWNER_DIGEST, owner_digest(rt, attempt)))
end

---Makes the revisions of earlier Deployments count as this one's. They stay as they are, and one more Secret says so.
---@param rt Runtime
---@param attempt Attempt
---@param uids string[]
---@return Failure?
function revisions.inherit(rt, attempt, uids)
  local name =
    names.fit(rt, attempt.name, "-inherits-" .. rt.hash.sha256(attempt.deployment.metadata.uid):sub(1, 12), 63)
  return store(
    rt,
    attempt,
    { name = name, role = "inheritance", annotations = { [INHERITS] = table.concat(uids, " ") } }
  )
end

---@param rt Runtime
---@param name string
---@return Failure?
function revisions.delete(rt, name)
  local _, failure = rt.kube.delete(secrets.ref(rt.namespace, name))
  return failures.unless_absent(failure)
end

---@param rt Runtime
---@param attempt Attempt
---@param selector string
---@return Failure?
local function delete_selected(rt, attempt, selector)
  local found, failure = list(rt, attempt, selector)
  for _, secret in ipairs(found or {}) do
    failure = failure or revisions.delete(rt, secret.metadata.name)
  end
  return failure
end

---@param rt Runtime
---@param attempt Attempt
---@param kept string[] the revisions whose parts stay
---@return Failure?
function revisions.delete_parts(rt, attempt, kept)
  local others = kept[1] and (",%s notin (%s)"):format(PART_OF, table.concat(kept, ",")) or ""
  return delete_selected(
    rt,
    attempt,
    ("%s,%s=part%s"):format(stored_by({ attempt.deployment.metadata.uid }), ROLE, others)
  )
end

---The parts go first, because the others are how they are found again.
---@param rt Runtime
---@param attempt Attempt
---@param uids string[] of this Deployment, or of earlier ones of its name
---@return Failure?
function revisions.delete_all(rt, attempt, uids)
  return uids[1]
    and (
      delete_selected(rt, attempt, ("%s,%s=part"):format(stored_by(uids), ROLE))
      or delete_selected(rt, attempt, stored_by(uids))
    )
end

return revisions
