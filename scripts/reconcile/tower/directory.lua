-- Which resources name which of AWX's objects and grants, so that n resources are not listed n times. It is filled from
-- one list of each kind, and the watches keep it current. What it names is read again before it is believed.
local failures = require("lib.failures")
local grants = require("reconcile.tower.grants")
local kinds = require("reconcile.tower.kinds")
local neighbours = require("reconcile.tower.neighbours")
local references = require("reconcile.tower.references")
local tables = require("lib.tables")

local directory = {}

local NODES, UNSEEN = "workflow_job_template_nodes", "unseen"
local KEEP = neighbours.status_paths("endpoint id created absent installation nodes grants denied observedGeneration")

---@type table<string, table<string, ObjectRef>> by topic, then by title
local by_topic = {}

---@type table<string, table<string, true>> by title
local topics_of = {}

---@type table<string, true> the endpoints whose kinds have been listed
local is_filled = {}

---@param record table a status, or its record of an object
---@return string?
function directory.key(record)
  return record.id and references.key(record) or record.installation
end

---@param resource Object
---@param place string
---@param key string
---@return string
local function topic_for(resource, place, key)
  return ("%s %s %s"):format(place, key, neighbours.instance(resource))
end

---@param resource Object
---@return table<string, true>
local function topics_in(resource)
  local status, topics = tables.dig(resource, "status") or {}, {}
  local function add(place, key)
    if key and not resource.metadata.deletionTimestamp then
      topics[topic_for(resource, place, key)] = true
    end
  end
  add(status.endpoint, not status.absent and directory.key(status))
  for _, node in pairs(not status.absent and status.nodes or {}) do
    add(NODES, directory.key(node))
  end
  for _, grant in ipairs(tables.concat(status.grants, status.denied)) do
    add("roles", grants.key(grant))
  end
  local is_unseen = status.observedGeneration ~= resource.metadata.generation
  add(UNSEEN, is_unseen and resource.kind .. " " .. resource.metadata.namespace)
  return topics
end

---@param ref ObjectRef
function directory.forget(ref)
  local title = neighbours.title(tables.merge(ref, { metadata = ref }))
  for topic in pairs(topics_of[title] or {}) do
    by_topic[topic][title] = nil
    by_topic[topic] = next(by_topic[topic]) and by_topic[topic] or nil
  end
  topics_of[title] = nil
end

---@param resource Object
function directory.note(resource)
  local title, metadata = neighbours.title(resource), resource.metadata
  local ref =
    { apiVersion = kinds.API_VERSION, kind = resource.kind, namespace = metadata.namespace, name = metadata.name }
  directory.forget(ref)
  topics_of[title] = topics_in(resource)
  for topic in pairs(topics_of[title]) do
    tables.ensure(by_topic, topic)[title] = ref
  end
end

---A workflow's status has nodes too.
---@param endpoint string
---@return string[]
local function with_holders(endpoint)
  return { endpoint, endpoint == NODES and "workflow_job_templates" or nil }
end

---@param pass TowerPass
---@param endpoint string
---@return Failure?
local function fill(pass, endpoint)
  for _, each in ipairs(with_holders(endpoint)) do
    if not is_filled[each] then
      local resources, failure = neighbours.list(pass, { endpoint = each, keep = KEEP })
      if not resources then
        return failure
      end
      for _, resource in ipairs(resources) do
        if not topics_of[neighbours.title(resource)] then -- a watch may have told of a later version
          directory.note(resource)
        end
      end
      is_filled[each] = true
    end
  end
end

---@param pass TowerPass
---@param ref ObjectRef
---@param topic string
---@return Object? resource if it is another, and still belongs under the topic
---@return Failure? failure
local function read(pass, ref, topic)
  local resource, failure = pass.rt.kube.cached(ref)
  if not resource then
    if failures.is_absence(failure) then
      directory.forget(ref)
    end
    return nil, failures.unless_absent(failure)
  end
  resource.status = tables.dig(resource, "status") or {}
  directory.note(resource)
  return topics_of[neighbours.title(resource)][topic] and resource or nil
end

---The other resources, of any namespace, that name any of these at an endpoint and are not being deleted.
---@param pass TowerPass
---@param endpoint string
---@param keys string[] of objects or grants
---@return Object[]? resources oldest first
---@return Failure? failure
function directory.naming(pass, endpoint, keys)
  local found, is_taken, failure = {}, { [neighbours.title(pass.resource)] = true }, fill(pass, endpoint)
  for _, key in ipairs(keys) do
    local topic = topic_for(pass.resource, endpoint, key)
    for title, ref in pairs(tables.merge(by_topic[topic])) do
      if not (failure or is_taken[title]) then
        is_taken[title], failure = read(pass, ref, topic)
        found[#found + 1] = is_taken[title]
      end
    end
  end
  table.sort(found, neighbours.is_older)
  return not failure and found or nil, failure
end

---A resource of the same namespace that may turn out to name something at the endpoint, once it has been reconciled.
---@param pass TowerPass of a resource that is being deleted
---@param endpoint string
---@return Object? resource
---@return Failure? failure
function directory.unseen(pass, endpoint)
  local resource, failure = nil, fill(pass, endpoint)
  for _, each in ipairs(with_holders(endpoint)) do
    for _, entry in ipairs(kinds.all) do
      local topic = topic_for(pass.resource, UNSEEN, entry.kind .. " " .. pass.resource.metadata.namespace)
      while kinds.provides(entry, each) and by_topic[topic] and not (resource or failure) do
        resource, failure = read(pass, select(2, next(by_topic[topic])), topic)
      end
    end
  end
  return resource, failure
end

return directory
