-- A revision is what one attempt applies. It is kept as immutable Secrets in the operator's namespace: parts with the
-- objects, and one with the inventory. The inventory is written last, so a revision that has one is whole.
local failures = require("lib.failures")
local inventory = require("engines.manifests.inventory")
local names = require("lib.names")
local ownership = require("engines.manifests.ownership")
local secrets = require("services.secrets")
local step = require("lib.step")
local tables = require("lib.tables")
local need, optional, fail = step.need, step.optional, step.fail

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
---@field open_part? Object the part that was read last

---@alias Warning { reason: string, message: string }

---What the metadata of its inventory says of a revision.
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
local PART_SIZE = 900 * 1024 -- a Secret holds 1 MiB
local TYPE = "techzone.ibm.com/revision"
local OF, ROLE, ATTEMPT = "techzone.ibm.com/revision-of", "techzone.ibm.com/revision-role", "techzone.ibm.com/attempt"
local PART_OF = "techzone.ibm.com/part-of-revision"
local DIGEST, OWNER = "techzone.ibm.com/inventory-digest", "techzone.ibm.com/owner"
local OWNER_DIGEST, INHERITS = "techzone.ibm.com/owner-digest", "techzone.ibm.com/inherits"
-- Entries are stored as rows, which halves an inventory. It names its columns, so one may be added in the same format.
local COLUMNS = {}
for name in
  ("apiVersion kind namespace name phase wait part slot size stem keep wave stage hook idle ttl batch"):gmatch("%S+")
do
  table.insert(COLUMNS, name)
end

---@param rt Runtime
---@param attempt Attempt
---@return string
local function owner_digest(rt, attempt)
  return rt.hash.sha256(ownership.name_of(attempt)):sub(1, 32)
end

---@param rt Runtime
---@param attempt Attempt
---@param secret { name: string, role: string, annotations: table?, revision: string?, data: table<string, string>? }
local function store(rt, attempt, secret)
  local labels = tables.merge(attempt:labels(), {
    [OF] = attempt.deployment.metadata.uid,
    [ROLE] = secret.role,
    [ATTEMPT] = tostring(attempt.number),
    [PART_OF] = secret.revision,
    [OWNER_DIGEST] = owner_digest(rt, attempt),
  })
  local annotations = tables.merge(secret.annotations, { [OWNER] = ownership.name_of(attempt) })
  local _, failure = rt.kube.create({
    apiVersion = "v1",
    kind = "Secret",
    type = TYPE,
    immutable = true,
    metadata = { namespace = rt.namespace, name = secret.name, labels = labels, annotations = annotations },
    data = secret.data,
  })
  if failure and failure.kind ~= "AlreadyExists" then -- a Secret of the same name has the same content
    local hint = "The operator needs the rights in deploy/operator/rbac.yaml, and room for Secrets in its namespace."
    fail(failures.explain(failure, "cannot store the revision", "RolloutFailed", hint))
  end
end

---Packs the JSON of objects into parts. An object that is too large for one part continues in the next.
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
function Writer:flush(rt, attempt)
  local data = self.data
  if next(data) then
    local name = attempt:unique_name(attempt.name .. "-part", self.revision .. rt.hash.sha256(rt.json.encode(data)))
    self.parts[#self.parts + 1], self.data, self.used = name, {}, 0
    store(rt, attempt, { name = name, role = "part", revision = self.revision, data = data })
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param entry InventoryEntry gets its `part`
---@param json string
function Writer:add(rt, attempt, entry, json)
  for first = 1, #json, PART_SIZE do
    local slice = json:sub(first, first + PART_SIZE - 1)
    if self.used + #slice > PART_SIZE then
      self:flush(rt, attempt)
    end
    entry.part = first == 1 and #self.parts + 1 or entry.part
    self.data[tostring(entry.slot)], self.used = rt.hash.base64(slice), self.used + #slice
  end
end

---Stores the inventory, once all parts are stored.
---@param rt Runtime
---@param attempt Attempt
---@param revision Revision
function revisions.seal(rt, attempt, revision)
  local rows, keys = {}, {}
  for index, entry in ipairs(revision.entries) do
    local row = {}
    for column, field in ipairs(COLUMNS) do
      row[column] = entry[field] or false
    end
    while row[#row] == false do
      table.remove(row)
    end
    rows[index], keys[index] = row, inventory.key(entry)
  end
  local json = rt.json.encode(tables.merge(revision, { format = FORMAT, columns = COLUMNS, entries = rows }))
  if #json > 1024 * 1024 then
    fail(failures.config("the names of the release's objects take more than 1 MiB", "Split it over two Deployments."))
  end
  store(rt, attempt, {
    name = revision.name,
    role = "inventory",
    annotations = { [DIGEST] = names.digest(rt, table.concat(keys, "\n")) },
    data = { ["inventory.json"] = rt.hash.base64(json) },
  })
end

---A restored status may name any Secret, so a revision is found only for the namespace and name that stored it.
---@param rt Runtime
---@param owner ObjectKey|Attempt
---@param name string
---@return Revision?
function revisions.find(rt, owner, name)
  local secret = optional(rt.kube.get(secrets.ref(rt.namespace, name)))
  if tables.dig(secret, "metadata", "annotations", OWNER) ~= ownership.name_of(owner) then
    return nil
  end
  local revision = rt.json.decode(rt.secret.reveal(secrets.value(rt, secret, "inventory.json") or ""))
  if tables.dig(revision, "format") ~= FORMAT then
    fail({ kind = "Unreadable", message = ("the revision %s is in a format that is not known"):format(name) })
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
---@return Object
function revisions.object(rt, revision, entry)
  local slices = {}
  for index = 1, math.ceil(entry.size / PART_SIZE) do
    local name, failure = revision.parts[entry.part + index - 1], nil
    if tables.dig(revision.open_part, "metadata", "name") ~= name then
      revision.open_part, failure = rt.kube.get(secrets.ref(rt.namespace, name))
    end
    if failure then
      fail(failures.explain(failure, "cannot read the revision", "RunLost", "Rerun, which stores a new one."))
    end
    slices[index] = rt.secret.reveal(secrets.value(rt, revision.open_part, tostring(entry.slot)) or "")
  end
  return need(rt.json.decode(table.concat(slices)))
end

---Of the Secrets that match a selector, those that were stored for this namespace and name.
---@param rt Runtime
---@param attempt Attempt
---@param selector string
---@return Object[] secrets with only their metadata
local function list(rt, attempt, selector)
  local query = { apiVersion = "v1", kind = "Secret", namespace = rt.namespace, labelSelector = selector, keep = {} }
  local own = {}
  for _, secret in ipairs(need(rt.kube.list(query))) do
    own[#own + 1] = tables.dig(secret, "metadata", "annotations", OWNER) == ownership.name_of(attempt) and secret or nil
  end
  return own
end

---@param uids string[]
---@return string selector
local function stored_by(uids)
  return ("%s in (%s)"):format(OF, table.concat(uids, ","))
end

---@param rt Runtime
---@param attempt Attempt
---@param selector string
---@return Lineage
local function find_lineage(rt, attempt, selector)
  local heads, inherited, uid = {}, {}, attempt.deployment.metadata.uid
  for _, secret in ipairs(list(rt, attempt, ("%s,%s in (inventory,inheritance)"):format(selector, ROLE))) do
    local labels, annotations = secret.metadata.labels, secret.metadata.annotations
    inherited = tables.merge(inherited, tables.set(labels[OF] .. " " .. (annotations[INHERITS] or "")))
    if labels[ROLE] == "inventory" then
      table.insert(heads, {
        name = secret.metadata.name,
        attempt = math.tointeger(tonumber(labels[ATTEMPT])),
        digest = annotations[DIGEST],
        is_inherited = labels[OF] ~= uid,
      })
    end
  end
  inherited[uid] = nil
  table.sort(heads, function(a, b)
    if a.is_inherited ~= b.is_inherited then -- after an old backup is restored, attempt numbers repeat
      return b.is_inherited
    end
    return a.attempt > b.attempt or (a.attempt == b.attempt and a.name < b.name)
  end)
  return { heads = heads, inherited = inherited }
end

---The Deployment's own revisions, and those that it has inherited.
---@param rt Runtime
---@param attempt Attempt
---@return Lineage
function revisions.lineage(rt, attempt)
  local uids = { attempt.deployment.metadata.uid }
  local own = find_lineage(rt, attempt, stored_by(uids))
  if not next(own.inherited) then
    return own
  end
  return find_lineage(rt, attempt, stored_by(tables.concat(uids, tables.sorted_keys(own.inherited))))
end

---What every Deployment of this namespace and name has stored.
---@param rt Runtime
---@param attempt Attempt
---@param is_thorough boolean also finds Secrets that lack the owner's digest, by listing this name for all namespaces
---@return Lineage
function revisions.of_namesakes(rt, attempt, is_thorough)
  local by_name = ("%s=%s"):format(names.DEPLOYMENT_LABEL, names.label_value(rt, attempt.name))
  return find_lineage(rt, attempt, is_thorough and by_name or ("%s=%s"):format(OWNER_DIGEST, owner_digest(rt, attempt)))
end

---Makes the revisions of earlier Deployments count as this one's. They are immutable, so one more Secret records it.
---@param rt Runtime
---@param attempt Attempt
---@param uids string[]
function revisions.inherit(rt, attempt, uids)
  local suffix = "-inherits-" .. rt.hash.sha256(attempt.deployment.metadata.uid):sub(1, 12)
  local name = names.fit(rt, attempt.name, suffix, 63)
  store(rt, attempt, { name = name, role = "inheritance", annotations = { [INHERITS] = table.concat(uids, " ") } })
end

---@param rt Runtime
---@param name string of one Secret
function revisions.delete(rt, name)
  optional(rt.kube.delete(secrets.ref(rt.namespace, name)))
end

---@param rt Runtime
---@param attempt Attempt
---@param selector string
local function delete_selected(rt, attempt, selector)
  for _, secret in ipairs(list(rt, attempt, selector)) do
    revisions.delete(rt, secret.metadata.name)
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param kept string[] the revisions whose parts stay
function revisions.delete_parts(rt, attempt, kept)
  local others = kept[1] and (",%s notin (%s)"):format(PART_OF, table.concat(kept, ",")) or ""
  delete_selected(rt, attempt, ("%s,%s=part%s"):format(stored_by({ attempt.deployment.metadata.uid }), ROLE, others))
end

---The parts go first: after a crash, only an inventory leads to the UID that they are labelled with.
---@param rt Runtime
---@param attempt Attempt
---@param uids string[] of this Deployment, or of earlier ones of its name
function revisions.delete_all(rt, attempt, uids)
  if uids[1] then
    delete_selected(rt, attempt, ("%s,%s=part"):format(stored_by(uids), ROLE))
    delete_selected(rt, attempt, stored_by(uids))
  end
end

return revisions
