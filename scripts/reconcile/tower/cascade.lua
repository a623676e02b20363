-- What AWX would delete along with an object. No DELETE is sent while there is any.
local failures = require("lib.failures")
local interest = require("reconcile.tower.interest")
local references = require("reconcile.tower.references")
local tables = require("lib.tables")

---@alias TowerRelation { [1]: string, [2]: string } an endpoint, and the field by which its objects name their parent
---@alias TowerSpare fun(endpoint: string, object: table): boolean? whether the object is meant to go too
---@alias TowerTaken { titles: string[], unlisted: integer }

local cascade = {}

local MOST_NAMED = 5
local SCHEDULES = { "schedules", "unified_job_template" }

---From AWX's models and signals. A group is not here, because it takes only those members that no other group has.
---@type table<string, TowerRelation[]>
cascade.RELATIONS = {
  organizations = {
    { "inventories", "organization" },
    { "teams", "organization" },
    { "credentials", "organization" },
    { "notification_templates", "organization" },
    { "execution_environments", "organization" },
    { "applications", "organization" },
    { "labels", "organization" },
  },
  inventories = { { "hosts", "inventory" }, { "groups", "inventory" }, { "inventory_sources", "inventory" } },
  credential_types = { { "credentials", "credential_type" } },
  credentials = {
    { "credential_input_sources", "target_credential" },
    { "credential_input_sources", "source_credential" },
  },
  projects = { { "inventory_sources", "source_project" }, SCHEDULES },
  inventory_sources = { SCHEDULES },
  job_templates = { SCHEDULES },
  workflow_job_templates = { { "workflow_job_template_nodes", "workflow_job_template" }, SCHEDULES },
}

---Without `spare`, a count and a few names are enough, however large the list is.
---@param pass TowerPass
---@param relation TowerRelation
---@param id integer
---@param taken TowerTaken
---@param spare? TowerSpare
---@return Failure?
local function add_children(pass, relation, id, taken, spare)
  local endpoint, query = relation[1], { [relation[2]] = id }
  query.pending_deletion = endpoint == "inventories" and "false" or nil
  interest.listen(pass.resource, "endpoint", endpoint)
  local children, failure, count = pass.awx:list(endpoint .. "/", query, nil, not spare and MOST_NAMED or nil)
  if not children then
    local has_none = endpoint == "applications" and assert(failure).status == 404 -- newer versions have dropped them
    return not has_none and failure or nil
  end
  for _, child in ipairs(children) do
    if not (spare and spare(endpoint, child)) then
      table.insert(taken.titles, references.title(endpoint, child))
    end
  end
  taken.unlisted = taken.unlisted + (count or #children) - #children
end

---@param pass TowerPass
---@param id integer
---@param taken TowerTaken
---@return Failure?
local function add_sole_members(pass, id, taken)
  interest.listen(pass.resource, "endpoint", "hosts")
  interest.listen(pass.resource, "endpoint", "groups")
  local hosts, failure = pass.awx:list(("groups/%d/hosts/"):format(id), nil, function(host)
    return { name = host.name, groups = tables.dig(host, "summary_fields", "groups", "count") }
  end)
  if not hosts then
    return failure
  end
  for _, host in ipairs(hosts) do
    taken.titles[#taken.titles + 1] = (host.groups or 1) <= 1 and references.title("hosts", host) or nil
  end
  local children, unlisted = pass.awx:list(("groups/%d/children/"):format(id))
  for _, child in ipairs(children or {}) do
    local parents, unknown = pass.awx:list("groups/", { children = child.id }, nil, 2)
    if not parents then
      return unknown
    end
    taken.titles[#taken.titles + 1] = not parents[2] and references.title("groups", child) or nil
  end
  return unlisted
end

---A constructed inventory's hosts, groups and source are AWX's own work, and only that source's schedules are not.
---@param pass TowerPass
---@param id integer
---@param taken TowerTaken
---@return Failure?
local function add_constructed(pass, id, taken)
  local sources, failure = pass.awx:list("inventory_sources/", { inventory = id })
  return sources and sources[1] and add_children(pass, SCHEDULES, sources[1].id, taken) or failure
end

---@param pass TowerPass
---@param endpoint string
---@param object table
---@param spare? TowerSpare
---@return string? listing of what would go with it, if anything would
---@return Failure? failure
function cascade.of(pass, endpoint, object, spare)
  local taken, failure = { titles = {}, unlisted = 0 }, nil
  if endpoint == "groups" then
    failure = add_sole_members(pass, object.id, taken)
  elseif endpoint == "inventories" and object.kind == "constructed" then
    failure = add_constructed(pass, object.id, taken)
  else
    for _, relation in ipairs(cascade.RELATIONS[endpoint] or {}) do
      failure = failure or add_children(pass, relation, object.id, taken, spare)
    end
  end
  if failure or not taken.titles[1] then
    return nil, failure
  end
  local more = math.max(#taken.titles - MOST_NAMED, 0) + taken.unlisted
  local named = table.concat(taken.titles, ", ", 1, math.min(#taken.titles, MOST_NAMED))
  return named .. (more > 0 and (" and %d more"):format(more) or "")
end

---@param pass TowerPass
---@param endpoint string
---@param object table
---@param spare? TowerSpare
---@return Failure? failure a wait with the reason Held, if anything would go with it
function cascade.check(pass, endpoint, object, spare)
  local listing, failure = cascade.of(pass, endpoint, object, spare)
  if not listing then
    return failure
  end
  local message = "Deleting %s would also delete %s. It waits until that is deleted or moved"
  return failures.waiting(message:format(references.title(endpoint, object), listing), 0, "Held")
end

return cascade
