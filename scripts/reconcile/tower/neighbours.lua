-- The other resources, as far as they concern one.
local config = require("reconcile.tower.config")
local kinds = require("reconcile.tower.kinds")
local tables = require("lib.tables")

local neighbours = {}

---@param resource Object
---@return string
function neighbours.title(resource)
  return ("%s %s/%s"):format(resource.kind, resource.metadata.namespace, resource.metadata.name)
end

---All resources but the pass's own. Each has a status, perhaps an empty one.
---@param pass TowerPass
---@param options { namespace: string?, endpoint: string?, keep: string[]?, live: boolean? }
---@return Object[]? resources
---@return Failure? failure
function neighbours.list(pass, options)
  local found, list = {}, options.live and pass.rt.kube.list or pass.rt.kube.cached_list
  for _, entry in ipairs(kinds.all) do
    if not options.endpoint or kinds.provides(entry, options.endpoint) then
      local resources, failure =
        list({ apiVersion = kinds.API_VERSION, kind = entry.kind, namespace = options.namespace, keep = options.keep })
      if failure and failure.kind ~= "NoSuchKind" then
        return nil, failure
      end
      for _, resource in ipairs(resources or {}) do
        resource.kind, resource.status = entry.kind, tables.dig(resource, "status") or {}
        found[#found + 1] = resource.metadata.uid ~= pass.resource.metadata.uid and resource or nil
      end
    end
  end
  return found
end

---Those of any namespace that describe something at the same endpoint of the same AWX, and are not being deleted.
---@param pass TowerPass
---@return Object[]? resources
---@return Failure? failure
function neighbours.peers(pass)
  local keep = { "status.host", "status.endpoint", "status.id", "status.created", "status.grants" }
  local resources, failure = neighbours.list(pass, { endpoint = pass.entry.endpoint, keep = keep })
  local peers = {}
  for _, other in ipairs(resources or {}) do
    local is_peer = other.status.host == pass.status.host and other.status.endpoint == pass.entry.endpoint
    peers[#peers + 1] = is_peer and not other.metadata.deletionTimestamp and other or nil
  end
  return resources and peers, failure
end

---Another resource that describes the same object, as when one takes over from another under a new name.
---@param pass TowerPass
---@return Object? twin
---@return Failure? failure
function neighbours.twin(pass)
  local peers, failure = neighbours.peers(pass)
  for _, peer in ipairs(pass.status.id and peers or {}) do
    if peer.status.id == pass.status.id and peer.status.created == pass.status.created then
      return peer
    end
  end
  return nil, failure
end

---@param pass TowerPass of an organization
---@param other Object in its namespace
---@return boolean
local function belongs(pass, other)
  local status = other.status
  if status.organizationId and status.observedGeneration == other.metadata.generation then
    return status.host == pass.status.host and status.organizationId == pass.status.id
  end
  local entry = config.entry(other)
  local written = entry and entry.handler == "object" and config.read(pass.rt, other, entry)
  local name = tables.dig(pass.config, "name") or pass.status.name
  return name ~= nil
    and tables.dig(written, "organization") == name
    and config.secret_name(other) == config.secret_name(pass.resource)
end

---The resources in an organization's namespace that belong to it: by what AWX said, or else by what they say.
---@param pass TowerPass
---@return Object[]? resources
---@return Failure? failure
function neighbours.members(pass)
  local resources, failure = neighbours.list(pass, { namespace = pass.resource.metadata.namespace })
  local members = {}
  for _, other in ipairs(resources or {}) do
    members[#members + 1] = belongs(pass, other) and other or nil
  end
  return resources and members, failure
end

return neighbours
