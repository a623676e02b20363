-- A workflow's inline nodes. Each is reconciled as a resource would be, with its state in `status.nodes`.
local approval = require("reconcile.tower.steps.approval")
local config = require("reconcile.tower.config")
local inline_nodes = require("reconcile.tower.inline_nodes")
local kinds = require("reconcile.tower.kinds")
local links = require("reconcile.tower.links")
local objects = require("reconcile.tower.objects")
local ownership = require("reconcile.tower.ownership")
local references = require("reconcile.tower.references")
local spelling = require("reconcile.tower.spelling")
local tables = require("lib.tables")
local twins = require("reconcile.tower.twins")

local nodes = {}

local NODE = kinds.by_name.WorkflowJobTemplateNode
local ENDPOINT = assert(NODE.endpoint)

---@param pass TowerPass
---@param workflow table
---@param written table[]
---@return TowerPass[]? passes
---@return Failure? failure
local function passes_for(pass, workflow, written)
  local passes, seen = {}, {}
  for index, node in ipairs(written) do
    local path = ("workflow_nodes, node %d"):format(index)
    node.workflow_job_template = workflow.id
    local normal, failure = config.normalize(pass.rt, NODE, node, path)
    if not normal then
      return nil, failure
    elseif seen[normal.identifier] then
      return config.invalid(("%s has the identifier of an earlier one"):format(path))
    end
    seen[normal.identifier] = true
    if node.state ~= "absent" then
      local status = tables.merge(tables.dig(pass.status, "nodes", normal.identifier))
      status.organizationId = pass.status.organizationId
      local own = { entry = NODE, config = normal, status = status, found = { workflow_job_template = workflow } }
      table.insert(passes, tables.merge(pass, own, { is_new = false, is_inline = true }))
      failure = spelling.check(passes[#passes])
      if failure then
        return nil, tables.merge(failure, { message = ("%s: %s"):format(path, failure.message) })
      end
    end
  end
  return passes
end

---`destroy_current_nodes` asks for the removal of nodes that others made. Nothing removes one that a resource describes.
---@param pass TowerPass
---@param node table
---@param is_unwanted boolean the config is against it, and has not merely stopped listing it
---@return Failure?
local function remove(pass, node, is_unwanted)
  local title, record = references.title(ENDPOINT, node), tables.dig(pass.status, "nodes", node.identifier)
  local others, failure = twins.of(pass, ENDPOINT, node)
  if not others then
    return failure
  elseif others[1] then
    return is_unwanted and twins.conflict(others[1], ("describes %s, so that stays"):format(title)) or nil
  end
  local is_made = record
    and references.key(record) == references.key(node)
    and ownership.has_made(pass.resource, record)
  if not (is_made or pass.deletes_adopted or pass.config.destroy_current_nodes) then
    return ownership.refusal(tables.merge(pass, { keeps = false }), title)
  end
  failure = objects.delete(pass, ENDPOINT, node)
  pass.writes[#pass.writes + 1] = not failure and ('removed the node "%s"'):format(node.identifier) or nil
  return failure
end

---Removes the nodes that were inline and are no longer, and with `all` every other that is not.
---@param pass TowerPass
---@param workflow table
---@param listed table<string, boolean> by identifier; false for a node whose state is `absent`
---@param all boolean
---@return Failure?
local function prune(pass, workflow, listed, all)
  local existing, failure = pass.awx:list(ENDPOINT .. "/", { workflow_job_template = workflow.id })
  for _, node in ipairs(existing or {}) do
    local was_inline = tables.dig(pass.status, "nodes", node.identifier, "id") == node.id
    local is_unwanted = all or listed[node.identifier] == false
    local refusal = not listed[node.identifier] and (is_unwanted or was_inline) and remove(pass, node, is_unwanted)
    if refusal then
      return refusal
    end
  end
  return failure
end

---@param pass TowerPass
---@param workflow table
---@return Failure?
function nodes.apply(pass, workflow)
  if not pass.config.workflow_nodes then
    pass.status.nodes = nil
    return nil
  end
  local written, is_tree = inline_nodes.read(pass.rt, pass.config.workflow_nodes)
  if not written then
    return select(2, config.invalid("workflow_nodes must be a list of nodes"))
  end
  local passes, failure = passes_for(pass, workflow, written)
  local listed, states, plan = {}, {}, {}
  for _, node in ipairs(written) do
    listed[tostring(node.identifier)] = node.state ~= "absent"
  end
  failure = failure or prune(pass, workflow, listed, is_tree or pass.config.destroy_current_nodes == true)
  if failure or not passes then
    return failure
  end
  for _, own in ipairs(passes) do
    states[own.config.identifier] = own.status
    if not failure then
      local node
      node, failure = objects.ensure(own)
      failure = node and not objects.is_left_alone(own) and approval.apply(own, node) or failure
    end
    own.status.organizationId, own.status.name = nil, nil
  end
  pass.status.nodes = next(states) and states or nil
  for _, own in ipairs(passes) do
    failure = failure or (not objects.is_left_alone(own) and links.plan(own, plan) or nil)
  end
  failure = failure or links.apply(pass, plan)
  for _, own in ipairs(failure and {} or passes) do
    own.status.unfinished = nil
  end
  return failure
end

return nodes
