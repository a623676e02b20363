-- A workflow's inline nodes. Each is reconciled as a WorkflowJobTemplateNode would be, with its state in `status.nodes`.
local approval = require("reconcile.tower.steps.approval")
local config = require("reconcile.tower.config")
local conflicts = require("reconcile.tower.conflicts")
local kinds = require("reconcile.tower.kinds")
local links = require("reconcile.tower.links")
local objects = require("reconcile.tower.objects")
local references = require("reconcile.tower.references")
local resources = require("reconcile.tower.resources")
local step = require("lib.step")
local tables = require("lib.tables")

local nodes = {}

local NODE = kinds.by_name.WorkflowJobTemplateNode
local OUTCOMES = { "success", "failure", "always" }
local TYPE_BY_KEY = {
  job_template = "job_template",
  project = "project",
  inventory_source = "inventory_source",
  workflow = "workflow_job_template",
}

---Flattens a node that is written as the collection takes it, or as AWX exports it.
---@param rt Runtime
---@param item table
---@return table
local function from_export(rt, item)
  local node = tables.merge(item, type(item.related) == "table" and item.related or nil)
  node.related, node.natural_key = nil, nil
  for _, outcome in ipairs(OUTCOMES) do
    local edges = node[outcome .. "_nodes"]
    for index, edge in ipairs(rt.json.is_array(edges) and edges or {}) do
      edges[index] = tables.dig(edge, "identifier") or edge
    end
  end
  if tables.dig(node, "unified_job_template", "type") == "workflow_approval" then
    node.approval_node, node.unified_job_template = node.unified_job_template, nil
  end
  return node
end

---A node of tower-cli's tree has no identifier, so its position in the tree serves as one.
---@param rt Runtime
---@param item table
---@param identifier string
---@param list table[]
local function add_tree(rt, item, identifier, list)
  local node = tables.merge(type(item) == "table" and item or nil, { identifier = identifier })
  table.insert(list, node)
  for _, key in ipairs(tables.sorted_keys(TYPE_BY_KEY)) do
    if node[key] then
      node.unified_job_template, node[key] = { name = tostring(node[key]), type = TYPE_BY_KEY[key] }, nil
    end
  end
  for _, outcome in ipairs(OUTCOMES) do
    local children, edges = node[outcome] or node[outcome .. "_nodes"], rt.json.array()
    for index, child in ipairs(rt.json.is_array(children) and children or {}) do
      edges[index] = ("%s-%s-%d"):format(identifier, outcome, index)
      add_tree(rt, child, edges[index], list)
    end
    node[outcome], node[outcome .. "_nodes"] = nil, edges
  end
end

---@param ctx TowerContext
---@return table[] list a config for each node
---@return boolean is_tree a tree describes the whole workflow
local function read_nodes(ctx)
  local list, is_tree = {}, false
  for index, item in ipairs(ctx.config.workflow_nodes) do
    if not tables.is_map(ctx.rt, item) then
      config.invalid("workflow_nodes must be a list of nodes")
    elseif item.identifier or item.unified_job_template or item.related then
      table.insert(list, from_export(ctx.rt, item))
    else
      is_tree = true
      add_tree(ctx.rt, item, "node-" .. index, list)
    end
  end
  return list, is_tree
end

---@param ctx TowerContext
---@param workflow table
---@param written table[]
---@return TowerContext[] contexts of the nodes that should exist
---@return table<string, boolean> listed by identifier; false for a node whose state is `absent`
local function contexts_for(ctx, workflow, written)
  local contexts, listed = {}, {}
  for index, node in ipairs(written) do
    local path = ("workflow_nodes, node %d"):format(index)
    local normal = config.normalize(ctx.rt, NODE, tables.merge(node, { workflow_job_template = workflow.id }), path)
    if listed[normal.identifier] ~= nil then
      config.invalid("%s has the identifier of an earlier one", path)
    end
    listed[normal.identifier] = normal.state ~= "absent"
    if normal.state ~= "absent" then
      local status = tables.merge(tables.dig(ctx.status, "nodes", normal.identifier))
      -- A name that several AWX objects have is looked up in the workflow's organization.
      status.organizationId = ctx.status.organizationId
      local found = { workflow_job_template = workflow }
      local own =
        ctx:with({ kind = NODE, config = normal, status = status, found = found, is_new = false, is_inline = true })
      local failure = step.failure_of(config.check_keys, own)
      step.check(failure and tables.merge(failure, { message = ("%s: %s"):format(path, failure.message) }))
      table.insert(contexts, own)
    end
  end
  return contexts, listed
end

---A node that somebody else created goes only with `destroy_current_nodes`. One that a resource describes never goes.
---@param ctx TowerContext
---@param node table
---@param is_unwanted boolean the config asks for its removal, and has not merely stopped listing it
local function remove(ctx, node, is_unwanted)
  local title, record = references.title(NODE.endpoint, node), tables.dig(ctx.status, "nodes", node.identifier)
  local other = conflicts.other_describing(ctx, NODE.endpoint, node)
  if other then
    return is_unwanted and conflicts.fail(ctx, other, ("describes %s, so that stays"):format(title))
  end
  record = record and resources.key(record) == resources.key(node) and record or nil
  if not (ctx:owns(record) or ctx.config.destroy_current_nodes) then
    -- The annotation `keep` is about the workflow and not its nodes, so the message must not blame it.
    step.fail(ctx:with({ keeps = false }):refusal(title))
  end
  objects.delete(ctx, NODE.endpoint, node)
  table.insert(ctx.writes, ('removed the node "%s"'):format(node.identifier))
end

---Removes the nodes that have left `workflow_nodes`, and with `all` every other node that it does not list.
---@param ctx TowerContext
---@param workflow table
---@param listed table<string, boolean>
---@param all boolean
local function prune(ctx, workflow, listed, all)
  for _, node in ipairs(step.need(ctx.awx:list(NODE.endpoint .. "/", { workflow_job_template = workflow.id }))) do
    local was_inline = tables.dig(ctx.status, "nodes", node.identifier, "id") == node.id
    local is_unwanted = all or listed[node.identifier] == false
    if not listed[node.identifier] and (is_unwanted or was_inline) then
      remove(ctx, node, is_unwanted)
    end
  end
end

---Makes the nodes and then their edges, which need the nodes at both ends.
---@param ctx TowerContext
---@param contexts TowerContext[]
local function ensure_all(ctx, contexts)
  local plan = {}
  for _, own in ipairs(contexts) do
    local node = objects.ensure(own)
    if not objects.is_left_alone(own) then
      approval.apply(own, node)
    end
  end
  for _, own in ipairs(contexts) do
    step.check(not objects.is_left_alone(own) and links.plan(own, plan) or nil)
  end
  links.apply(ctx, plan)
end

---@param ctx TowerContext
---@param workflow table
function nodes.apply(ctx, workflow)
  if not ctx.config.workflow_nodes then
    ctx.status.nodes = nil
    return
  end
  local written, is_tree = read_nodes(ctx)
  local contexts, listed = contexts_for(ctx, workflow, written)
  prune(ctx, workflow, listed, is_tree or ctx.config.destroy_current_nodes == true)
  local failure = step.failure_of(ensure_all, ctx, contexts)
  ctx.status.nodes = contexts[1] and {} -- also after a failure, so that no node that was created is forgotten
  for _, own in ipairs(contexts) do
    own.status.organizationId, own.status.name = nil, nil
    own.status.unfinished = failure and own.status.unfinished
    ctx.status.nodes[own.config.identifier] = own.status
  end
  step.check(failure)
end

return nodes
