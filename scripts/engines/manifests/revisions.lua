-- A revision is what one attempt applies. It is kept as immutable Secrets in the operator's namespace: parts with the
-- objects, and one with the inventory. The inventory is written last, so a revision that has one is whole.
local catalog = require("engines.manifests.catalog")
local failures = require("lib.failures")
local inventory = require("engines.manifests.inventory")
local names = require("lib.names")
local recent = require("engines.manifests.recent")
local secrets = require("services.secrets")
local step = require("lib.step")
local tables = require("lib.tables")
local walk = require("engines.manifests.walk")
local need, fail = step.need, step.fail

---@class Revision
---@field name string
---@field attempt integer
---@field commit string
---@field account string
---@field protection string its collisionProtection
---@field parts string[] the names of its other Secrets
---@field entries InventoryEntry[] in the order of the rollout; reconciles share the list, and none edits it
---@field unread? table<string, string> by key, the skipped file that may hold an object of an earlier revision
---@field filled? table<string, true> the names of the values that its placeholders took
---@field warnings? Warning[]
---@field uid? string of its inventory's Secret
---@field open_part? Object the part that was read last
---@field is_reading? boolean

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
---@field records CatalogRecord[] of every Deployment of this namespace and name

local revisions = {}

local FORMAT = 1
local PART_SIZE = 900 * 1024 -- a Secret holds 1 MiB
-- Entries are stored as rows, which halves an inventory. It names its columns, so one may be added in the same format.
local COLUMNS = {}
for name in
  ("apiVersion kind namespace name phase wait part slot size stem keep wave stage hook idle ttl batch"):gmatch("%S+")
do
  table.insert(COLUMNS, name)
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
    catalog.store(rt, attempt, { name = name, role = "part", revision = self.revision }, data)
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
    rt.yield()
  end
  local json = rt.json.encode(tables.merge(revision, { format = FORMAT, columns = COLUMNS, entries = rows }))
  if #json > 1024 * 1024 then
    fail(failures.config("the names of the release's objects take more than 1 MiB", "Split it over two Deployments."))
  end
  local record = { name = revision.name, role = "inventory", digest = names.digest(rt, table.concat(keys, "\n")) }
  catalog.store(rt, attempt, record, { ["inventory.json"] = rt.hash.base64(json) })
end

---@param rt Runtime
---@param secret Object an inventory
---@return Revision
local function decode(rt, secret)
  local revision = rt.json.decode(rt.secret.reveal(secrets.value(rt, secret, "inventory.json") or ""))
  if tables.dig(revision, "format") ~= FORMAT then
    local message = ("the revision %s is in a format that is not known"):format(secret.metadata.name)
    fail({ kind = "Unreadable", message = message })
  end
  for index, row in ipairs(revision.entries) do
    local entry = {}
    for column, field in ipairs(revision.columns) do
      entry[field] = row[column] or nil
    end
    revision.entries[index] = entry
    rt.yield()
  end
  return revision
end

---@param rt Runtime
---@param owner ObjectKey|Attempt
---@param name string
---@return Revision?
function revisions.find(rt, owner, name)
  local secret = catalog.get(rt, owner, name)
  if not secret then
    return nil
  end
  local decoded = recent.recall(rt, secret.metadata.uid, function()
    return decode(rt, secret)
  end)
  return tables.merge(decoded, { uid = secret.metadata.uid })
end

---Objects of one part can be read side by side, once the first has opened it.
---@param entry InventoryEntry
---@return integer|false part false if the object takes several
function revisions.part_of(entry)
  return entry.size <= PART_SIZE and entry.part
end

---@param revision Revision
---@param rt Runtime
---@param name string
local function open_part(revision, rt, name)
  local part, failure = rt.kube.get(secrets.ref(rt.namespace, name))
  if failure then
    fail(failures.explain(failure, "cannot read the revision", "RunLost", "Rerun, which stores a new one."))
  end
  revision.open_part = part
end

---@param rt Runtime
---@param revision Revision
---@param entry InventoryEntry
---@return Object
function revisions.object(rt, revision, entry)
  local slices = {}
  for index = 1, math.ceil(entry.size / PART_SIZE) do
    local name = revision.parts[entry.part + index - 1]
    if tables.dig(revision.open_part, "metadata", "name") ~= name then
      walk.read_once(revision, open_part, rt, name)
    end
    slices[index] = rt.secret.reveal(secrets.value(rt, revision.open_part, tostring(entry.slot)) or "")
  end
  return need(rt.json.decode(table.concat(slices)))
end

---@param attempt Attempt
---@param records CatalogRecord[]
---@param uids? table<string, true> whose revisions count; by default, everybody's
---@return Lineage
local function lineage_of(attempt, records, uids)
  local heads, inherited, uid = {}, {}, attempt.deployment.metadata.uid
  for _, record in ipairs(records) do
    if record.role ~= "part" and (not uids or uids[record.uid]) then
      inherited = tables.merge(inherited, tables.set(record.uid .. " " .. (record.inherits or "")))
      heads[#heads + 1] = record.role == "inventory" and tables.merge(record, { is_inherited = record.uid ~= uid })
        or nil
    end
  end
  inherited[uid] = nil
  table.sort(heads, function(a, b)
    if a.is_inherited ~= b.is_inherited then -- after an old backup is restored, attempt numbers repeat
      return b.is_inherited
    end
    return a.attempt > b.attempt or (a.attempt == b.attempt and a.name < b.name)
  end)
  return { heads = heads, inherited = inherited, records = records }
end

---The Deployment's own revisions, and those that it has inherited.
---@param rt Runtime
---@param attempt Attempt
---@return Lineage
function revisions.lineage(rt, attempt)
  local records, own = catalog.read(rt, attempt), { [attempt.deployment.metadata.uid] = true }
  return lineage_of(attempt, records, tables.merge(own, lineage_of(attempt, records, own).inherited))
end

---What every Deployment of this namespace and name has stored.
---@param rt Runtime
---@param attempt Attempt
---@param is_thorough boolean also finds Secrets that a backup has brought, by listing this name for all namespaces
---@return Lineage
function revisions.of_namesakes(rt, attempt, is_thorough)
  return lineage_of(attempt, catalog.read(rt, attempt, is_thorough))
end

---Makes the revisions of earlier Deployments count as this one's. They are immutable, so one more Secret records it.
---@param rt Runtime
---@param attempt Attempt
---@param uids string[]
function revisions.inherit(rt, attempt, uids)
  local suffix = "-inherits-" .. rt.hash.sha256(attempt.deployment.metadata.uid):sub(1, 12)
  local name = names.fit(rt, attempt.name, suffix, 63)
  catalog.store(rt, attempt, { name = name, role = "inheritance", inherits = table.concat(uids, " ") })
end

---@param rt Runtime
---@param attempt Attempt
---@param lineage Lineage
---@param heads RevisionHead[] the inventories that go
---@param kept string[] the revisions whose parts stay; those of the Deployment's others go
function revisions.delete(rt, attempt, lineage, heads, kept)
  local doomed = tables.concat(heads)
  for _, record in ipairs(lineage.records) do
    local is_own_part = record.role == "part" and record.uid == attempt.deployment.metadata.uid
    doomed[#doomed + 1] = is_own_part and not tables.index_of(kept, record.revision) and record or nil
  end
  catalog.delete(rt, attempt, doomed)
end

---The parts go first: after a crash, only an inventory makes their UID count.
---@param rt Runtime
---@param attempt Attempt
---@param lineage Lineage
---@param uids table<string, true> of this Deployment, or of earlier ones of its name
function revisions.delete_all(rt, attempt, lineage, uids)
  local parts, others = {}, {}
  for _, record in ipairs(lineage.records) do
    if uids[record.uid] then
      table.insert(record.role == "part" and parts or others, record)
    end
  end
  catalog.delete(rt, attempt, parts)
  catalog.delete(rt, attempt, others)
end

return revisions
