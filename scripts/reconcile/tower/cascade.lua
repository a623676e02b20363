-- Finds what AWX would delete along with an object. No DELETE is sent while there is any.
local references = require("reconcile.tower.references")
local resources = require("reconcile.tower.resources")
local step = require("lib.step")
local tables = require("lib.tables")

local need = step.need

---@alias TowerRelation { [1]: string, [2]: string } an endpoint, and the field by which its objects name their parent
---@alias TowerMayGo fun(endpoint: string, object: table): boolean? whether a child is meant to be deleted too
---@alias TowerLosses { titles: string[], count: integer } the first few by name, and how many there are

local cascade = {}

local MOST_NAMED = 5
local SCHEDULES = { "schedules", "unified_job_template" }

---For each endpoint, the objects that AWX deletes along with one of its objects, as AWX's models and signals define.
---Groups are handled apart, because a group takes only those members that no other group has.
---@type table<string, TowerRelation[]>
local RELATIONS = {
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

---Counts an object that would be lost. The deletion waits for all such objects to go, so wakes for the resources of the
---first few are enough.
---@param ctx TowerContext
---@param losses TowerLosses
---@param endpoint string
---@param object table
local function add(ctx, losses, endpoint, object)
  losses.count = losses.count + 1
  if #losses.titles < MOST_NAMED then
    table.insert(losses.titles, references.title(endpoint, object))
    resources.wake_on(ctx, endpoint, endpoint, resources.key(object))
  end
end

---Without `may_go` only the first few children are read, however many there are.
---@param ctx TowerContext
---@param losses TowerLosses
---@param relation TowerRelation
---@param id integer of the parent
---@param may_go? TowerMayGo
local function add_children(ctx, losses, relation, id, may_go)
  local endpoint, query = relation[1], { [relation[2]] = id }
  query.pending_deletion = endpoint == "inventories" and "false" or nil
  local children, failure, count = ctx.awx:list(endpoint .. "/", query, nil, not may_go and MOST_NAMED or nil)
  if failure and failure.status == 404 and endpoint == "applications" then -- newer versions of AWX have none
    return
  end
  for _, child in ipairs(need(children, failure)) do
    if not (may_go and may_go(endpoint, child)) then
      add(ctx, losses, endpoint, child)
    end
  end
  losses.count = losses.count + count - #children
end

---A group takes the hosts and groups that are in no other.
---@param ctx TowerContext
---@param losses TowerLosses
---@param id integer
local function add_sole_members(ctx, losses, id)
  local hosts = need(ctx.awx:list(("groups/%d/hosts/"):format(id), nil, function(host)
    local groups = tables.dig(host, "summary_fields", "groups", "count")
    return { id = host.id, created = host.created, name = host.name, groups = groups }
  end))
  for _, host in ipairs(hosts) do
    if (host.groups or 1) <= 1 then
      add(ctx, losses, "hosts", host)
    end
  end
  for _, child in ipairs(need(ctx.awx:list(("groups/%d/children/"):format(id)))) do
    if not need(ctx.awx:list("groups/", { children = child.id }, nil, 2))[2] then
      add(ctx, losses, "groups", child)
    end
  end
end

---@param ctx TowerContext
---@param endpoint string
---@param object table
---@param may_go? TowerMayGo
---@return string? listing of what would be deleted with the object, if anything would
function cascade.of(ctx, endpoint, object, may_go)
  local losses = { titles = {}, count = 0 }
  if endpoint == "groups" then
    add_sole_members(ctx, losses, object.id)
  elseif endpoint == "inventories" and object.kind == "constructed" then
    -- AWX generates a constructed inventory's hosts, groups and source. Only the schedules of that source were made by
    -- a user.
    local source = need(ctx.awx:list("inventory_sources/", { inventory = object.id }))[1]
    if source then
      add_children(ctx, losses, SCHEDULES, source.id)
    end
  else
    for _, relation in ipairs(RELATIONS[endpoint] or {}) do
      add_children(ctx, losses, relation, object.id, may_go)
    end
  end
  local more = losses.count - #losses.titles
  return losses.titles[1] and table.concat(losses.titles, ", ") .. (more > 0 and (" and %d more"):format(more) or "")
end

---Waits, with the reason Held, while deleting the object would delete anything else.
---@param ctx TowerContext
---@param endpoint string
---@param object table
---@param may_go? TowerMayGo
function cascade.check(ctx, endpoint, object, may_go)
  local listing = cascade.of(ctx, endpoint, object, may_go)
  if listing then
    local message = "Deleting %s would also delete %s. It waits until that is deleted or moved"
    step.wait(message:format(references.title(endpoint, object), listing), 0, "Held")
  end
end

return cascade
