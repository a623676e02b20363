-- Finds other Tower resources. They are indexed by what their status says, so no reconcile has to list them all.
local kinds = require("reconcile.tower.kinds")
local step = require("lib.step")
local tables = require("lib.tables")

local resources = {}

local NODES = "workflow_job_template_nodes"

---@param names string of fields in status, separated by spaces
---@return string[] paths for `keep`
function resources.status_paths(names)
  local paths = {}
  for name in names:gmatch("%S+") do
    table.insert(paths, "status." .. name)
  end
  return paths
end

local INDEXED =
  resources.status_paths("name endpoint id created absent installation nodes grants denied observedGeneration")

---@param resource Object
---@return string
function resources.title(resource)
  return ("%s %s/%s"):format(resource.kind, resource.metadata.namespace, resource.metadata.name)
end

---@param a Object
---@param b Object
---@return boolean
function resources.is_older(a, b)
  return a.metadata.creationTimestamp .. resources.title(a) < b.metadata.creationTimestamp .. resources.title(b)
end

---Which copy of an AWX a resource means. A copy of the database has the same ids and dates as the original, so only
---this annotation tells their resources apart.
---@param resource Object
---@return string
function resources.instance(resource)
  return tables.dig(resource.metadata, "annotations", "tower.ansible.com/instance") or ""
end

---An id and the microsecond of creation identify an object at whichever address its AWX is reached.
---@param record table an object, or a status that names one or a whole installation
---@return string
function resources.key(record)
  return not record.id and record.installation or ("%s %s"):format(record.id, record.created)
end

---@param grant TowerGrant
---@return string
function resources.grant_key(grant)
  return ("%s %s %s"):format(grant.role, grant.to, resources.key(grant))
end

---@param resource Object
---@param subject string
---@param value string
---@return string
local function term(resource, subject, value)
  return ("%s %s %s"):format(subject, value, resources.instance(resource))
end

---The terms under which a resource is indexed.
---@param _ Runtime
---@param resource Object
---@return string[]
local function index(_, resource)
  local status, terms = tables.dig(resource, "status") or {}, {}
  local function add(subject, value)
    terms[#terms + 1] = value and term(resource, subject, value) or nil
  end
  add("name", tables.dig(status, "name"))
  add("unreconciled", status.observedGeneration ~= resource.metadata.generation and resource.metadata.namespace)
  if not status.absent then
    add(status.endpoint, (status.id or status.installation) and resources.key(status))
    for _, identifier in ipairs(tables.sorted_keys(status.nodes or {})) do
      add(NODES, status.nodes[identifier].id and resources.key(status.nodes[identifier]))
    end
  end
  for _, grant in ipairs(tables.concat(status.grants, status.denied)) do
    add("roles", resources.grant_key(grant))
    add("holder", ("%s %s"):format(grant.to, grant.id))
  end
  return terms
end

---@param kind TowerKind
---@return Watch
function resources.watch(kind)
  -- It is optional because the right to watch may arrive a moment after the CRD.
  return { apiVersion = kinds.API_VERSION, kind = kind.kind, optional = true, index = index, index_keep = INDEXED }
end

---@class TowerQuery
---@field endpoint? string only the kinds that may describe something there
---@field namespace? string
---@field index? string
---@field keep? string[]
---@field wake? boolean
---@field live? boolean ask the API server; a kind that it does not serve is then a failure

---The matching resources, other than the one being reconciled. Each has a status, perhaps an empty one.
---@param ctx TowerContext
---@param options TowerQuery
---@return Object[]
function resources.list(ctx, options)
  local found, kube = {}, ctx.rt.kube
  local query =
    { apiVersion = kinds.API_VERSION, namespace = options.namespace, index = options.index, keep = options.keep }
  for _, kind in ipairs(kinds.all) do
    if not options.endpoint or kinds.provides(kind, options.endpoint) then
      query.kind = kind.kind
      local listed = options.live and step.need(kube.list(query))
        or step.optional(kube.cached_list(query, { wake = options.wake }))
      for _, resource in ipairs(listed or {}) do
        resource.apiVersion, resource.kind = kinds.API_VERSION, kind.kind
        resource.status = tables.dig(resource, "status") or {}
        found[#found + 1] = resource.metadata.uid ~= ctx.resource.metadata.uid and resource or nil
      end
    end
  end
  return found
end

---The other resources, of any namespace, that describe any of these and are not being deleted.
---@param ctx TowerContext
---@param endpoint string
---@param keys string[] of objects or grants
---@return Object[] resources oldest first
function resources.describing(ctx, endpoint, keys)
  local found, seen = {}, {}
  for _, key in ipairs(keys) do
    local query = { endpoint = endpoint, index = term(ctx.resource, endpoint, key), keep = {} }
    for _, other in ipairs(resources.list(ctx, query)) do
      if not (seen[other.metadata.uid] or other.metadata.deletionTimestamp) then
        -- A Role may be under a thousand of the keys, so its status is read once and not with each list.
        seen[other.metadata.uid], found[#found + 1] = true, step.optional(ctx.rt.kube.cached(other))
      end
    end
  end
  table.sort(found, resources.is_older)
  return found
end

---A resource of the same namespace that may turn out to describe something at the endpoint, once it is reconciled.
---@param ctx TowerContext
---@param endpoint string
---@return Object?
function resources.unreconciled(ctx, endpoint)
  local pending = term(ctx.resource, "unreconciled", ctx.resource.metadata.namespace)
  for _, other in ipairs(resources.list(ctx, { endpoint = endpoint, index = pending, keep = {} })) do
    if not other.metadata.deletionTimestamp then
      return other
    end
  end
end

---Asks for another reconcile of this resource when any resource under that index term appears, changes or goes. If the
---index cannot be read, the retry timer stands in for the wake.
---@param ctx TowerContext
---@param endpoint string
---@param subject string "name", "holder", or the endpoint if `value` is an object's key
---@param value string
---@return boolean exists there is such a resource already
function resources.wake_on(ctx, endpoint, subject, value)
  local query = { endpoint = endpoint, index = term(ctx.resource, subject, value), keep = {}, wake = true }
  return tables.dig(step.try(resources.list, ctx, query) or {}, 1) ~= nil
end

return resources
