-- Stores, finds and deletes the Secrets that hold the revisions of a namespace and name. A list by label would make the
-- API server read every Deployment's revisions, so one more Secret, the catalog, has a record of each.
--
-- A record is written before its Secret and removed after it, so a crash hides no Secret. The labels remain the truth:
-- a catalog that is missing or in doubt is rebuilt from a list.
local Anchor = require("services.anchor")
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local failures = require("lib.failures")
local names = require("lib.names")
local ownership = require("engines.manifests.ownership")
local secrets = require("services.secrets")
local step = require("lib.step")
local tables = require("lib.tables")
local need, optional = step.need, step.optional

---@class CatalogRecord
---@field name string the Secret's
---@field role "part"|"inventory"|"inheritance"
---@field uid string of the Deployment that stored it
---@field attempt integer
---@field revision? string that of a part
---@field digest? string that of an inventory
---@field inherits? string the UIDs of an inheritance, with spaces between

local catalog = {}

local TYPE = "techzone.ibm.com/revision"
local OF, ROLE, ATTEMPT = "techzone.ibm.com/revision-of", "techzone.ibm.com/revision-role", "techzone.ibm.com/attempt"
local PART_OF, OWNER = "techzone.ibm.com/part-of-revision", "techzone.ibm.com/owner"
local DIGEST, INHERITS = "techzone.ibm.com/inventory-digest", "techzone.ibm.com/inherits"
local CATALOGUED, REBUILT = "techzone.ibm.com/catalogued", "techzone.ibm.com/rebuilt"
local ROLES = ROLE .. " in (part,inventory,inheritance)"
local RESTORE_TIME = 3600 -- seconds in which the rest of a backup may come
local UNCATALOGUED, REMEMBERED = "manifests/uncatalogued", 24 * 3600

---@param rt Runtime
---@param attempt Attempt
---@return ObjectRef
local function ref_of(rt, attempt)
  local suffix = "-catalog-" .. rt.hash.sha256(ownership.name_of(attempt)):sub(1, 32)
  return secrets.ref(rt.namespace, names.fit(rt, attempt.name, suffix, 253))
end

---@param failure Failure?
local function check_stored(failure)
  local hint = "The operator needs the rights in deploy/operator/rbac.yaml, and room for Secrets in its namespace."
  step.check(failure and failures.explain(failure, "cannot store the revision", "RolloutFailed", hint))
end

---@param rt Runtime
---@param attempt Attempt
---@param metadata { name: string, labels: table, annotations: table? }
---@param rest table its other fields
---@return Failure?
local function create(rt, attempt, metadata, rest)
  metadata = tables.merge(metadata, {
    namespace = rt.namespace,
    labels = tables.merge(attempt:labels(), metadata.labels),
    annotations = tables.merge(metadata.annotations, { [OWNER] = ownership.name_of(attempt) }),
  })
  local secret = tables.merge(rest, { apiVersion = "v1", kind = "Secret", type = TYPE, metadata = metadata })
  return (select(2, rt.kube.create(secret)))
end

---With no catalog there is nothing to edit, since the next read rebuilds it.
---@param rt Runtime
---@param attempt Attempt
---@param changes table<string, any> by name, an encoded record or null
local function edit(rt, attempt, changes)
  if next(changes) then
    check_stored(failures.unless_absent(select(2, rt.kube.patch(ref_of(rt, attempt), { data = changes }))))
  end
end

---@param rt Runtime
---@param record CatalogRecord
---@return string
local function encode(rt, record)
  return rt.hash.base64(rt.json.encode(record))
end

---@param owner ObjectKey|Attempt
---@param secret Object?
---@return boolean
local function belongs_to(owner, secret)
  return tables.dig(secret, "metadata", "annotations", OWNER) == ownership.name_of(owner)
end

---@param rt Runtime
---@param selector string
---@return Object[] secrets with only their metadata
local function list_secrets(rt, selector)
  local query = { apiVersion = "v1", kind = "Secret", namespace = rt.namespace, keep = {} }
  return need(rt.kube.list(tables.merge(query, { labelSelector = ROLES .. "," .. selector })))
end

---Whether a Deployment of this namespace and name has left Secrets that no catalog ever had. One list answers for all.
---@param rt Runtime
---@param attempt Attempt
---@return boolean?
local function has_uncatalogued(rt, attempt)
  local owners = rt.memo.get(UNCATALOGUED)
  if not owners then
    owners = {}
    for _, secret in ipairs(list_secrets(rt, "!" .. CATALOGUED)) do
      owners[tables.dig(secret.metadata, "annotations", OWNER) or ""] = true
    end
    rt.memo.set(UNCATALOGUED, owners, REMEMBERED)
  end
  return owners[ownership.name_of(attempt)]
end

---@param rt Runtime
---@param attempt Attempt
---@return CatalogRecord[]
local function list(rt, attempt)
  local records, selector = {}, ("%s=%s"):format(names.DEPLOYMENT_LABEL, names.label_value(rt, attempt.name))
  for _, secret in ipairs(list_secrets(rt, selector)) do
    local labels, annotations = secret.metadata.labels, secret.metadata.annotations
    if belongs_to(attempt, secret) then
      table.insert(records, {
        name = secret.metadata.name,
        role = labels[ROLE],
        uid = labels[OF],
        attempt = math.tointeger(tonumber(labels[ATTEMPT])),
        revision = labels[PART_OF],
        digest = annotations[DIGEST],
        inherits = annotations[INHERITS],
      })
    end
  end
  return records
end

---@param attempt Attempt
---@return string? name of the last revision that status knows of
local function latest_revision(attempt)
  local status, name, number = attempt.deployment.status or {}, nil, 0
  for _, record in ipairs(tables.concat(status.history, { status })) do
    if tables.dig(record, "run", "name") and not record.run.kind and (record.attempt or 1) >= number then
      name, number = record.run.name, record.attempt or 1
    end
  end
  return name
end

---A catalog that lacks the latest revision is an old copy. One with another UID's records is from a backup, whose
---Secrets may come back in any order, or from an earlier Deployment of this name.
---@param attempt Attempt
---@param records CatalogRecord[]
---@return boolean
local function is_in_doubt(attempt, records)
  for _, record in ipairs(records) do
    if record.uid ~= attempt.deployment.metadata.uid then
      return true
    end
  end
  local latest = latest_revision(attempt)
  return latest ~= nil and not tables.find(records, "name", latest)
end

---@param rt Runtime
---@param attempt Attempt
---@param stored? Object the catalog
---@param records CatalogRecord[] all that it is to have
---@param is_rebuilt? boolean
local function save(rt, attempt, stored, records, is_rebuilt)
  local old, changes = tables.dig(stored, "data") or {}, {}
  for name in pairs(old) do
    changes[name] = rt.json.null
  end
  for _, record in ipairs(records) do
    local encoded = encode(rt, record)
    changes[record.name] = encoded ~= rt.secret.reveal(old[record.name] or "") and encoded or nil
  end
  if stored then
    edit(rt, attempt, changes)
    if is_rebuilt and duration.since(rt, stored.metadata.creationTimestamp) > RESTORE_TIME then
      optional(rt.kube.patch(stored, { metadata = { annotations = { [REBUILT] = rt.json.null } } }))
    end
  elseif not attempt.deployment.metadata.deletionTimestamp then
    local metadata = { name = ref_of(rt, attempt).name, labels = { [OF] = "any", [ROLE] = "catalog" } }
    metadata.annotations = { [REBUILT] = is_rebuilt and "true" or nil }
    create(rt, attempt, metadata, { data = changes }) -- if this fails, the next read lists
  end
end

---What every Deployment of this namespace and name has stored. A record may outlast its Secret.
---@param rt Runtime
---@param attempt Attempt
---@param is_thorough? boolean Secrets may have come from elsewhere, as from a backup
---@return CatalogRecord[] records in the order of their names
function catalog.read(rt, attempt, is_thorough)
  local stored, records = optional(rt.kube.get(ref_of(rt, attempt))), {}
  for _, name in ipairs(tables.sorted_keys(tables.dig(stored, "data") or {})) do
    local record = rt.json.decode(rt.secret.reveal(secrets.value(rt, stored, name) or ""))
    table.insert(records, type(record) == "table" and record or {})
  end
  -- The anchor comes after the first read and before any revision, so a new Deployment with none has stored nothing.
  local is_lost = not stored
    and (
      latest_revision(attempt)
      or conditions.find(attempt.deployment, "Restored")
      or Anchor.of(rt, attempt, "manifests"):exists()
    )
  -- What was lost with a catalog may yet come back, so the one that replaces it is not trusted at first.
  local is_rebuilt = (is_lost or tables.dig(stored, "metadata", "annotations", REBUILT)) and true
  if is_thorough or is_rebuilt or is_in_doubt(attempt, records) or (not stored and has_uncatalogued(rt, attempt)) then
    records = list(rt, attempt)
  elseif stored then
    return records
  end
  save(rt, attempt, stored, records, is_rebuilt)
  return records
end

---Stores an immutable Secret. One that has its name already has the same content.
---@param rt Runtime
---@param attempt Attempt
---@param described table its record, without `uid` and `attempt`
---@param data? table<string, string>
function catalog.store(rt, attempt, described, data)
  local record = tables.merge(described, { uid = attempt.deployment.metadata.uid, attempt = attempt.number })
  edit(rt, attempt, { [record.name] = encode(rt, record) })
  local failure = create(rt, attempt, {
    name = record.name,
    labels = {
      [CATALOGUED] = "true",
      [OF] = record.uid,
      [ROLE] = record.role,
      [ATTEMPT] = tostring(record.attempt),
      [PART_OF] = record.revision,
    },
    annotations = { [DIGEST] = record.digest, [INHERITS] = record.inherits },
  }, { immutable = true, data = data })
  check_stored(failure and failure.kind ~= "AlreadyExists" and failure or nil)
end

---A restored status may name any Secret, so one is found only for the namespace and name that stored it.
---@param rt Runtime
---@param owner ObjectKey|Attempt
---@param name string
---@return Object? secret
function catalog.get(rt, owner, name)
  local secret = optional(rt.kube.get(secrets.ref(rt.namespace, name)))
  return belongs_to(owner, secret) and secret or nil
end

---@param rt Runtime
---@param attempt Attempt
---@param doomed { name: string }[]
function catalog.delete(rt, attempt, doomed)
  local changes = {}
  rt.parallel(doomed, function(record)
    optional(rt.kube.delete(secrets.ref(rt.namespace, record.name)))
    changes[record.name] = rt.json.null
  end)
  edit(rt, attempt, changes)
end

---Removes the record of a Secret that does not exist.
---@param rt Runtime
---@param attempt Attempt
---@param name string
function catalog.forget(rt, attempt, name)
  edit(rt, attempt, { [name] = rt.json.null })
end

---Deletes the catalog itself, unless it still leads to an earlier Deployment's Secrets.
---@param rt Runtime
---@param attempt Attempt
function catalog.close(rt, attempt)
  local stored = optional(rt.kube.get(ref_of(rt, attempt)))
  if stored and not next(tables.dig(stored, "data") or {}) then
    optional(rt.kube.delete(stored))
  end
end

return catalog
