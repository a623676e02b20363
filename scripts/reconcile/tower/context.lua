-- What one reconcile of one resource knows, may do, and has done.
--
-- Status has a record of each object, inline node and grant, whose `creator` is the resource's uid if it created that.
-- Everything else counts as adopted, including all that a resource restored from a backup finds in its status.
local address = require("services.awx.address")
local awx = require("services.awx")
local booleans = require("lib.booleans")
local conditions = require("lib.conditions")
local config = require("reconcile.tower.config")
local duration = require("lib.duration")
local secrets = require("reconcile.tower.secrets")
local step = require("lib.step")
local tables = require("lib.tables")

---@class TowerContext
---@field rt Runtime
---@field resource Object
---@field kind TowerKind once the spec has been read
---@field config table likewise
---@field awx AwxClient once it has connected
---@field status table the next one, which is written however the reconcile ends
---@field period? number seconds between resyncs
---@field keeps boolean the AWX object outlives the resource
---@field deletes_adopted boolean it may delete what it did not create
---@field was_ready boolean with this very spec
---@field is_inline? boolean it is for a workflow's inline node, whose status is inside the workflow's
---@field is_new? boolean the object was created in this reconcile
---@field found table<string, table> AWX's objects, by the reference field that names each
---@field uses table<string, true> the keys of the objects that the config refers to
---@field holders table<string, table<string, true>> the keys of those who hold a role, by the path that lists them
---@field secrets table<string, Object> the Secrets that were read, by name
---@field sources table<Secret, { secret: Object, key: string, may_show: boolean? }> where each value came from
---@field writes string[] what was done in AWX
---@field notes string[] what the user should know
---@field strict? { condition: Condition, after: number? } the outcome of strict mode
local Context = { KEEP = "tower.ansible.com/keep" }
Context.__index = Context

local DELETE_ADOPTED = "tower.ansible.com/delete-adopted"
local PERIOD, DEFAULT_PERIOD = "ansible.sdk.operatorframework.io/reconcile-period", 300
local ANNOTATIONS = tables.set("host keep delete-adopted instance spared")

---@param annotations table<string, string>
---@return string? key under our prefix that means nothing, and may be a typo for `keep`
local function unknown_annotation(annotations)
  for _, key in ipairs(tables.sorted_keys(annotations)) do
    local name = key:match("^tower%.ansible%.com/(.*)")
    if name and not ANNOTATIONS[name] then
      return key
    end
  end
end

---@param rt Runtime
---@param resource Object
---@return TowerContext
function Context.new(rt, resource)
  local metadata, status = resource.metadata, tables.copy(rt, tables.dig(resource, "status") or {})
  local annotations, is_current = metadata.annotations or {}, status.observedGeneration == metadata.generation
  local period, unknown = duration.parse(annotations[PERIOD] or ""), unknown_annotation(annotations)
  status.organizationId = (is_current or metadata.deletionTimestamp) and status.organizationId or nil
  if (status.uid or metadata.uid) ~= metadata.uid then -- it was restored, so its generations start again
    status.sync, status.grantsOf = nil, nil
  end
  status.uid = metadata.uid
  local notes = { annotations[PERIOD] and not period and "The reconcile-period is no duration such as 30s" or nil }
  notes[#notes + 1] = unknown and ("The annotation %s is unknown, and counts as keep"):format(unknown)
  return setmetatable({
    rt = rt,
    resource = resource,
    status = status,
    period = period ~= 0 and math.max(period or DEFAULT_PERIOD, 1) or nil,
    -- An unknown annotation, or a value that is no boolean, may be a typo of `keep: "true"`, so it counts as that.
    keeps = unknown ~= nil or booleans.parse(annotations[Context.KEEP] or false) ~= false,
    deletes_adopted = booleans.parse(annotations[DELETE_ADOPTED] or false) == true,
    was_ready = is_current and not metadata.deletionTimestamp and conditions.holding(resource, "Ready") ~= nil,
    found = {},
    uses = {},
    holders = {},
    secrets = {},
    sources = {},
    writes = {},
    notes = metadata.deletionTimestamp and {} or notes,
  }, Context)
end

---A copy with other values for some fields.
---@param fields table
---@return TowerContext
function Context:with(fields)
  return setmetatable(tables.merge(self, fields), Context)
end

---@return TowerHandler
function Context:handler()
  return require("reconcile.tower.handlers." .. self.kind.handler)
end

---Connects to AWX. What status says of another AWX or another endpoint is dropped, since its ids mean nothing here.
function Context:connect()
  local namespace, status = self.resource.metadata.namespace, self.status
  local client, failure = awx.connect(self.rt, self.rt.kube, namespace, config.secret_name(self.resource))
  self.awx = step.need(client, failure and failure.lacks_secret and secrets.explain(self, failure) or failure)
  if not address.is_same(status.host, self.awx.server.base) or status.endpoint ~= self.kind.endpoint then
    self.status = { conditions = status.conditions, uid = status.uid, endpoint = self.kind.endpoint }
  end
  self.status.host = self.awx.server.base
end

---Writes status as it stands. The uid is the only precondition: an edit of the spec must not lose an id that AWX has
---just given out.
function Context:save()
  if not (self.is_inline or tables.equal(self.status, self.resource.status)) then
    step.need(self.rt.kube.patch(self.resource, {
      { op = "test", path = "/metadata/uid", value = self.resource.metadata.uid },
      { op = "add", path = "/status", value = self.status },
    }, { subresource = "status" }))
    self.resource.status = tables.copy(self.rt, self.status)
  end
end

---@return number seconds
function Context:since_deletion()
  return duration.since(self.rt, self.resource.metadata.deletionTimestamp)
end

---@param record table? of status
---@return boolean
function Context:has_created(record)
  return record ~= nil and record.creator == self.resource.metadata.uid
end

---Whether the resource may treat a recorded object as its own, such as by moving it to another organization.
---@param record table?
---@return boolean
function Context:owns(record)
  return self.deletes_adopted or self:has_created(record)
end

---@param record table?
---@return boolean
function Context:may_delete(record)
  return not self.keeps and self:owns(record)
end

---Why something may not be deleted.
---@param title string such as 'the team "blue"'
---@return Failure
function Context:refusal(title)
  local why = self.keeps and ("the annotation %s holds it"):format(Context.KEEP)
    or ('this resource did not create it, and lacks the annotation %s: "true"'):format(DELETE_ADOPTED)
  local message = ("%s stays, because %s"):format(title:gsub("^%l", string.upper), why)
  return { kind = "NotDeleted", retryable = false, message = message }
end

return Context
