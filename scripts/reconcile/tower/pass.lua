-- One reconcile of one resource: what it knows, and what it has done.
local address = require("services.awx.address")
local awx = require("services.awx")
local booleans = require("lib.booleans")
local conditions = require("lib.conditions")
local config = require("reconcile.tower.config")
local duration = require("lib.duration")
local sources = require("reconcile.tower.sources")
local tables = require("lib.tables")

---@class TowerPass
---@field rt Runtime
---@field resource Object
---@field entry TowerKind once the spec has been read
---@field config table likewise
---@field awx AwxClient once it has connected
---@field status table the next one, which is written however the pass ends
---@field period? number seconds between resyncs
---@field keeps boolean the AWX object outlives the resource
---@field deletes_adopted boolean it may delete what it did not create
---@field is_inline? boolean it is that of a workflow's inline node, whose status is part of the workflow's
---@field was_ready boolean with this very spec
---@field is_new? boolean the object was created in this pass
---@field found table<string, table> AWX's objects, by the reference that names each
---@field uses table<string, true> the keys of the objects that the config refers to
---@field holders table<string, table<string, true>> the keys of those who hold a role, by the path that lists them
---@field secrets table<string, Object> those that values came from, by name
---@field marks table<Secret, string> of those values
---@field plain table<Secret, true> those of them that AWX may show
---@field writes string[] what was done in AWX
---@field notes string[] what the user should know

local passes = { KEEP = "tower.ansible.com/keep", DELETE_ADOPTED = "tower.ansible.com/delete-adopted" }

local PERIOD = "ansible.sdk.operatorframework.io/reconcile-period"
local DEFAULT_PERIOD = 300
local ANNOTATIONS = tables.set("host keep delete-adopted instance spared")

---@param annotations table<string, string>
---@return string? key of ours that means nothing, and may be a misspelt `keep`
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
---@return TowerPass
function passes.new(rt, resource)
  local annotations, status = resource.metadata.annotations or {}, tables.copy(rt, tables.dig(resource, "status") or {})
  local is_current = status.observedGeneration == resource.metadata.generation
  local period = duration.parse(annotations[PERIOD] or "")
  local unknown = unknown_annotation(annotations)
  status.organizationId = (is_current or resource.metadata.deletionTimestamp) and status.organizationId or nil
  if (status.uid or resource.metadata.uid) ~= resource.metadata.uid then -- restored, so its generations start anew
    status.sync, status.grantsOf = nil, nil
  end
  status.uid = resource.metadata.uid
  ---@type table
  local pass = {
    rt = rt,
    resource = resource,
    status = status,
    period = period ~= 0 and math.max(period or DEFAULT_PERIOD, 1) or nil,
    keeps = unknown ~= nil or booleans.parse(annotations[passes.KEEP] or false) ~= false, -- a typo deletes nothing
    deletes_adopted = booleans.parse(annotations[passes.DELETE_ADOPTED] or false) == true,
    was_ready = is_current and conditions.holding(resource, "Ready") ~= nil,
    found = {},
    uses = {},
    holders = {},
    secrets = {},
    marks = {},
    plain = {},
    writes = {},
    notes = { annotations[PERIOD] and not period and "The reconcile-period is no duration such as 30s" or nil },
  }
  pass.notes[#pass.notes + 1] = unknown and ("The annotation %s is unknown, and counts as keep"):format(unknown)
  return pass
end

---@param pass TowerPass of a resource that is being deleted
---@return number seconds
function passes.since_deletion(pass)
  return pass.rt.time.now() - assert(pass.rt.time.parse(pass.resource.metadata.deletionTimestamp))
end

---Writes status as it stands. It has no precondition but the uid: an edit to the spec must not lose an id that AWX has
---just given out.
---@param pass TowerPass
---@return Failure?
function passes.save(pass)
  if pass.is_inline or tables.equal(pass.status, pass.resource.status) then
    return nil
  end
  local _, failure = pass.rt.kube.patch(pass.resource, {
    { op = "test", path = "/metadata/uid", value = pass.resource.metadata.uid },
    { op = "add", path = "/status", value = pass.status },
  }, { subresource = "status" })
  if not failure then
    pass.resource.status = tables.copy(pass.rt, pass.status)
  end
  return failure
end

---@param pass TowerPass
---@return TowerHandler
function passes.handler(pass)
  return require("reconcile.tower.handlers." .. pass.entry.handler)
end

---What status says of another AWX or another endpoint is forgotten, since its ids mean nothing here.
---@param pass TowerPass
---@return AwxFailure?
function passes.connect(pass)
  local name, failure = config.secret_name(pass.resource)
  local client
  if name then
    client, failure = awx.connect(pass.rt, pass.rt.kube, pass.resource.metadata.namespace, name)
  end
  if not client then
    ---@cast failure AwxFailure
    return failure.lacks_secret and sources.explain(pass, failure) or failure --[[@as AwxFailure]]
  end
  local host, status = client.place.base, pass.status
  if not address.is_same(status.host, host) or status.endpoint ~= pass.entry.endpoint then
    pass.status = { conditions = status.conditions, uid = status.uid, endpoint = pass.entry.endpoint }
  end
  pass.awx, pass.status.host = client, host
end

return passes
