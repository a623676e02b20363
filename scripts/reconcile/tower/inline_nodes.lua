-- Reads a workflow's `workflow_nodes` into the configs that WorkflowJobTemplateNode resources would have.
local tables = require("lib.tables")

local inline_nodes = {}

local OUTCOMES = { "success", "failure", "always" }
local TYPE_BY_KEY = {
  job_template = "job_template",
  project = "project",
  inventory_source = "inventory_source",
  workflow = "workflow_job_template",
}

---A node as the collection takes it, and as AWX exports it.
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

---A node of tower-cli's tree has no identifier, so its place in the tree is one.
---@param rt Runtime
---@param item table
---@param identifier string
---@param nodes table[]
local function add_tree(rt, item, identifier, nodes)
  local node = tables.merge(type(item) == "table" and item or nil, { identifier = identifier })
  table.insert(nodes, node)
  for key, template_type in pairs(TYPE_BY_KEY) do
    if node[key] then
      node.unified_job_template, node[key] = { name = tostring(node[key]), type = template_type }, nil
    end
  end
  for _, outcome in ipairs(OUTCOMES) do
    local children, edges = node[outcome] or node[outcome .. "_nodes"], rt.json.array()
    for index, child in ipairs(rt.json.is_array(children) and children or {}) do
      edges[index] = ("%s-%s-%d"):format(identifier, outcome, index)
      add_tree(rt, child, edges[index], nodes)
    end
    node[outcome], node[outcome .. "_nodes"] = nil, edges
  end
end

---@param rt Runtime
---@param items any[]
---@return table[]? nodes nil unless they are all maps
---@return boolean? is_tree a tree is the whole workflow
function inline_nodes.read(rt, items)
  local nodes, is_tree = {}, false

  for index, item in ipairs(items) do
    if not tables.is_map(rt, item) then
      return nil
    elseif item.identifier or item.unified_job_template or item.related then
      table.insert(nodes, from_export(rt, item))
    else
      is_tree = true
      add_tree(rt, item, "node-" .. index, nodes)
    end
  end
  return nodes, is_tree
end

return inline_nodes
