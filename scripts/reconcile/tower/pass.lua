-- One reconcile of one resource: what it knows, and what it has done.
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
---@field was_ready boolean with this very spec
---@field is_new? boolean the object was created in this pass
---@field found table<string, table> AWX's objects, by the reference that names each
---@field secrets table<string, Object> those that values came from, by name
---@field marks table<Secret, string> of those values
---@field writes string[] what was done in AWX
---@field notes string[] what the user should know

local passes = { KEEP = "tower.ansible.com/keep" }

local PERIOD = "ansible.sdk.operatorframework.io/reconcile-period"
local DEFAULT_PERIOD = 300

---@param rt Runtime
---@param resource Object
---@return TowerPass
function passes.new(rt, resource)
  local annotations, status = resource.metadata.annotations or {}, tables.copy(rt, tables.dig(resource, "status") or {})
  local is_current = status.observedGeneration == resource.metadata.generation
  local period = duration.parse(annotations[PERIOD] or "")
  status.organizationId = is_current and status.organizationId or nil
  ---@type table
  local pass = {
    rt = rt,
    resource = resource,
    status = status,
    period = period ~= 0 and math.max(period or DEFAULT_PERIOD, 1) or nil,
    keeps = booleans.parse(annotations[passes.KEEP] or false) ~= false, -- a slip must not delete anything
    was_ready = is_current and conditions.holding(resource, "Ready") ~= nil,
    found = {},
    secrets = {},
    marks = {},
    writes = {},
    notes = { annotations[PERIOD] and not period and "The reconcile-period is no duration such as 30s" or nil },
  }
  return pass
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
  local host = client.place.base
  if pass.status.host ~= host or pass.status.endpoint ~= pass.entry.endpoint then
    pass.status = { conditions = pass.status.conditions, host = host, endpoint = pass.entry.endpoint }
  end
  pass.awx = client
end

return passes
