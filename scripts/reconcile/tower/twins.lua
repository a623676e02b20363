-- Resources that describe one object. They know each other by what AWX says of it, and not by the address in their
-- Secrets. Where they disagree the older has its way, and the younger writes nothing.
local address = require("services.awx.address")
local disputes = require("reconcile.tower.disputes")
local interest = require("reconcile.tower.interest")
local neighbours = require("reconcile.tower.neighbours")
local ownership = require("reconcile.tower.ownership")
local references = require("reconcile.tower.references")
local tables = require("lib.tables")
local text = require("lib.text")

local twins = {}

local NODES, MEMO_LIFETIME = "workflow_job_template_nodes", 30
local KEEP = neighbours.status_paths("endpoint id created creator absent installation nodes observedGeneration")

---@param status table
---@return string?
local function key_of(status)
  return status.id and references.key(status) or status.installation
end

---The keys of what a resource describes at an endpoint.
---@param resource Object
---@param endpoint string
---@return string[]
local function keys_at(resource, endpoint)
  local status, keys = resource.status, {}
  if status.endpoint == endpoint then
    keys[1] = key_of(status)
  elseif endpoint == NODES then
    for _, node in pairs(status.nodes or {}) do
      keys[#keys + 1] = key_of(node)
    end
  end
  return status.absent and {} or keys
end

---@param pass TowerPass
---@param endpoint string
---@return Object[]? resources
---@return Failure? failure
local function candidates(pass, endpoint)
  local found, failure = neighbours.peers(pass, endpoint, KEEP)
  if found and endpoint == NODES then
    local workflows
    workflows, failure = neighbours.peers(pass, "workflow_job_templates", KEEP)
    for _, workflow in ipairs(workflows or {}) do
      found[#found + 1] = (workflow.kind ~= "Module" and workflow) or nil -- the first list has every Module
    end
  end
  return not failure and found or nil, failure
end

---The other resources that describe an object, oldest first.
---@param pass TowerPass
---@param endpoint string
---@param object table it, or a status's record of it
---@return Object[]? twins
---@return Failure? failure
---@return Object? unseen one of the same namespace that may turn out to be a twin, once it has been reconciled
function twins.of(pass, endpoint, object)
  local others, failure = candidates(pass, endpoint)
  local found, unseen, key = {}, nil, key_of(object)
  for _, other in ipairs(others or {}) do
    found[#found + 1] = tables.index_of(keys_at(other, endpoint), key) and other or nil
    local is_near = other.metadata.namespace == pass.resource.metadata.namespace
    unseen = unseen or (is_near and other.status.observedGeneration ~= other.metadata.generation and other) or nil
  end
  table.sort(found, neighbours.is_older)
  return others and found, failure, unseen
end

---@param pass TowerPass
---@return string
local function memo_name(pass)
  return ("tower twins %s %s"):format(pass.entry.endpoint, neighbours.instance(pass.resource))
end

---A resync of n resources must not list them n times, so the keys that several share are remembered for a moment.
---@param pass TowerPass
---@return boolean
local function may_have_twin(pass)
  local endpoint, shared = assert(pass.entry.endpoint), pass.rt.secret.kept(memo_name(pass))
  if not shared then
    local others, counts, keys = candidates(pass, endpoint), {}, {}
    if not others then
      return true
    end
    for _, resource in ipairs(tables.concat(others, { { status = pass.status } })) do
      for _, key in ipairs(keys_at(resource, endpoint)) do
        counts[key] = (counts[key] or 0) + 1
        keys[#keys + 1] = counts[key] == 2 and key or nil
      end
    end
    shared = ("<%s>"):format(table.concat(keys, "><"))
    pass.rt.secret.keep(memo_name(pass), shared, MEMO_LIFETIME)
  end
  return tostring(shared):find(("<%s>"):format(key_of(pass.status)), 1, true) ~= nil
end

---A resource that takes over from another under a new name may delete what that one could.
---@param pass TowerPass
---@param twin Object
local function inherit(pass, twin)
  local status, metadata = pass.status, pass.resource.metadata
  if twin.metadata.namespace ~= metadata.namespace or twin.status.endpoint ~= status.endpoint then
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
  if pass.was_ready and key_of(pass.status) == key_of(pass.resource.status) and not may_have_twin(pass) then
    return nil
  end
  local found, failure = twins.of(pass, endpoint, pass.status)
  if not (found and found[1]) then
    return failure
  end
  pass.rt.secret.keep(memo_name(pass), nil, 0)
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
