-- Resources that describe one object. They know each other by what AWX says of it, and not by the address in their
-- Secrets. Where they disagree the older has its way, and the younger writes nothing.
local address = require("services.awx.address")
local directory = require("reconcile.tower.directory")
local disputes = require("reconcile.tower.disputes")
local interest = require("reconcile.tower.interest")
local neighbours = require("reconcile.tower.neighbours")
local ownership = require("reconcile.tower.ownership")
local passes = require("reconcile.tower.pass")
local tables = require("lib.tables")
local text = require("lib.text")

local twins = {}

---The other resources that describe an object, oldest first.
---@param pass TowerPass
---@param endpoint string
---@param object table it, or a status's record of it
---@return Object[]? twins
---@return Failure? failure
function twins.of(pass, endpoint, object)
  return directory.naming(pass, endpoint, { directory.key(object) })
end

---A resource that takes over from another under a new name may delete what that one could.
---@param pass TowerPass
---@param twin Object
local function inherit(pass, twin)
  local status, metadata = pass.status, pass.resource.metadata
  local is_alike = twin.metadata.namespace == metadata.namespace and twin.status.endpoint == status.endpoint
  if not is_alike or passes.new(pass.rt, twin).keeps then
    return
  end
  status.creator = ownership.has_made(twin, twin.status) and metadata.uid or status.creator
  for identifier, node in pairs(twin.status.nodes or {}) do
    if ownership.has_made(twin, node) and not tables.dig(status, "nodes", identifier) then
      tables.ensure(status, "nodes")[identifier] = { id = node.id, created = node.created, creator = metadata.uid }
    end
  end
end

---@param twin Object
---@param what string
---@return Failure
function twins.conflict(twin, what)
  return { kind = "Conflict", retryable = false, message = ("%s %s"):format(neighbours.title(twin), what) }
end

---AWX hides secret values, so neither resource can see that the other has replaced one. Both forget what they sent.
---@param pass TowerPass
---@param twin Object
---@param disputed string[]
---@return Failure
local function yield_to(pass, twin, disputed)
  local forgotten = {}
  for _, name in ipairs(disputed) do
    forgotten[name] = tables.dig(pass.status, "sent", name) and pass.rt.json.null
  end
  if next(forgotten) then
    local _, failure = pass.rt.kube.patch(twin, { status = { sent = forgotten } }, { subresource = "status" })
    if failure then
      return failure
    end
    for name in pairs(forgotten) do
      pass.status.sent[name] = nil
    end
  end
  local what = "is older, and has another value for %s. This resource writes nothing until they agree"
  return twins.conflict(twin, what:format(text.listing(disputed, 10)))
end

---Call it when status names the object, and before anything is written to that.
---@param pass TowerPass
---@return Failure? failure a Conflict, if another resource has the say
function twins.settle(pass)
  local endpoint = assert(pass.entry.endpoint)
  local found, failure = twins.of(pass, endpoint, pass.status)
  if not found then
    return failure
  end
  for _, twin in ipairs(found) do
    inherit(pass, twin)
    interest.listen(pass.resource, "endpoint", twin.status.endpoint)
  end
  for _, twin in ipairs(found) do
    if twin.status.endpoint ~= endpoint then
      return twins.conflict(twin, "has this node in its workflow_nodes")
    elseif neighbours.is_older(twin, pass.resource) then
      local disputed, unread = disputes.with(pass, twin)
      if not disputed or disputed[1] then
        return disputed and yield_to(pass, twin, disputed) or unread
      end
    end
  end
end

---For the kinds that concern the whole of AWX, which has no id but that of its installation.
---@param pass TowerPass
---@return Failure?
function twins.name_installation(pass)
  local reply, failure = pass.awx:get("ping/")
  if reply then
    local uuid = text.given(tables.dig(reply, "install_uuid")) or ""
    pass.status.installation = uuid:find("[1-9a-f]") and uuid or address.canonical(pass.status.host)
  end
  return failure
end

return twins
