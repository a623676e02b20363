-- Cycles in a directed graph whose edges are costly to read. A graph is plain data, for a memo: it has the edges that
-- have been read, and which nodes are known to be on no cycle. So asking about every node reads each of them once.
local graph = {}

---@class Graph
---@field edges table<string, string[]>
---@field is_clear table<string, boolean> false while a node may be on a cycle

---@alias ReadEdges fun(node: string): string[]

---@return Graph
function graph.new()
  return { edges = {}, is_clear = {} }
end

---@param known Graph
---@param node string
---@param read ReadEdges
---@return string[]
function graph.edges_of(known, node, read)
  known.edges[node] = known.edges[node] or read(node)
  return known.edges[node]
end

---True only of a node that is on no cycle. A node that leads to one may be false too.
---@param known Graph
---@param node string
---@param read ReadEdges
---@return boolean
function graph.is_clear(known, node, read)
  if known.is_clear[node] == nil then
    known.is_clear[node] = false -- to meet it again on the way is to have gone round
    local is_clear = true
    for _, target in ipairs(graph.edges_of(known, node, read)) do
      is_clear = graph.is_clear(known, target, read) and is_clear
    end
    known.is_clear[node] = is_clear
  end
  return known.is_clear[node]
end

---The shortest way from one of `starts` to the goal, with both ends.
---@param known Graph
---@param starts string[]
---@param goal string
---@param read ReadEdges
---@return string[]?
function graph.path(known, starts, goal, read)
  local queue, reached_from = {}, {}
  ---@param nodes string[]
  ---@param from string|false
  local function reach(nodes, from)
    for _, node in ipairs(nodes) do
      if reached_from[node] == nil then
        queue[#queue + 1], reached_from[node] = node, from
      end
    end
  end
  reach(starts, false)
  for _, node in ipairs(queue) do
    if node == goal then
      local path = { goal }
      while reached_from[path[1]] do
        table.insert(path, 1, reached_from[path[1]])
      end
      return path
    end
    reach(graph.edges_of(known, node, read), node)
  end
end

return graph
