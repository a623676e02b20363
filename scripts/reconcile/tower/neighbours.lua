-- The other resources, as far as they concern one.
local kinds = require("reconcile.tower.kinds")
local tables = require("lib.tables")

local neighbours = {}

---@param resource Object
---@return string
function neighbours.title(resource)
  return ("%s %s/%s"):format(resource.kind, resource.metadata.namespace, resource.metadata.name)
end

---@param a Object
---@param b Object
---@return boolean
function neighbours.is_older(a, b)
  return a.metadata.creationTimestamp .. neighbours.title(a) < b.metadata.creationTimestamp .. neighbours.title(b)
end

---@param names string of fields in status, separated by spaces
---@return string[] paths for `keep`
function neighbours.status_paths(names)
  local paths = {}
  for name in names:gmatch("%S+") do
    table.insert(paths, "status." .. name)
  end
  return paths
end

---All resources but the pass's own. Each has a status, perhaps an empty one. With `live` the API server is asked, and
---a kind that it does not serve is a failure.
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
      if failure and (options.live or failure.kind ~= "NoSuchKind") then
        return nil, failure
      end
      for _, resource in ipairs(resources or {}) do
        resource.apiVersion, resource.kind = kinds.API_VERSION, entry.kind
        resource.status = tables.dig(resource, "status") or {}
        found[#found + 1] = resource.metadata.uid ~= pass.resource.metadata.uid and resource or nil
      end
    end
  end
  return found
end

---A copy of an AWX's database has the same ids and dates, so only this annotation tells its resources apart.
---@param resource Object
---@return string
function neighbours.instance(resource)
  return tables.dig(resource.metadata, "annotations", "tower.ansible.com/instance") or ""
end

---Those of any namespace that may describe something at that endpoint, and are not being deleted.
---@param pass TowerPass
---@param endpoint string
---@param keep string[]
---@return Object[]? resources
---@return Failure? failure
function neighbours.peers(pass, endpoint, keep)
  local resources, failure = neighbours.list(pass, { endpoint = endpoint, keep = keep })
  local peers, instance = {}, neighbours.instance(pass.resource)
  for _, other in ipairs(resources or {}) do
    peers[#peers + 1] = not other.metadata.deletionTimestamp and neighbours.instance(other) == instance and other or nil
  end
  return resources and peers, failure
end

return neighbours
