-- The old operator evaluated every string as Jinja. These are the forms that need no evaluation.
local tables = require("lib.tables")
local text = require("lib.text")

local templates = {}

local DEEPEST = 32
local CLOSERS = { ["{{"] = "}}", ["{%"] = "%}", ["{#"] = "#}" }
local FACTS = { ["ansible_operator_meta.name"] = "name", ["ansible_operator_meta.namespace"] = "namespace" }

---@param value string
---@param metadata table of the resource
---@return string? expanded
---@return string? refused the first template that is not supported
function templates.expand(value, metadata)
  local pieces, from = {}, 1
  while true do
    local at = value:find("{[{%%#]", from)
    table.insert(pieces, value:sub(from, at and at - 1))
    if not at then
      return table.concat(pieces)
    end
    local opener = value:sub(at, at + 1)
    local closer_at, last = value:find(CLOSERS[opener], at + 2, true)
    local inside = closer_at and text.trim(value:sub(at + 2, closer_at - 1))
    if opener == "{{" and FACTS[inside] then
      table.insert(pieces, metadata[FACTS[inside]])
    elseif opener == "{%" and inside == "raw" then
      local first = last + 1
      closer_at, last = value:find("{%%%s*endraw%s*%%}", first)
      if not closer_at then
        return nil, "{%raw%} with no {%endraw%}"
      end
      table.insert(pieces, value:sub(first, closer_at - 1))
    else
      return nil, last and value:sub(at, last) or opener
    end
    from = last + 1
  end
end

---A copy in which every string is expanded.
---@param rt Runtime
---@param node any
---@param path string
---@param context { metadata: table, secret: boolean?, depth: integer? }
---@return any expanded
---@return string? problem
function templates.expand_all(rt, node, path, context)
  if type(node) == "string" then
    local expanded, refused = templates.expand(node, context.metadata)
    if refused and context.secret then -- it may be a piece of a password
      refused = refused:sub(1, 2) .. (refused:match("^..( *lookup)") or "") .. " ..."
    end
    return expanded,
      refused and ("%s has the template %s, which is not evaluated; to pass it on, put it in {%%raw%%}"):format(
        path,
        text.head(refused, 100)
      )
  elseif type(node) ~= "table" then
    return node
  elseif (context.depth or 0) >= DEEPEST then
    return nil, ("%s is nested more than %d deep"):format(text.head(path, 100), DEEPEST)
  end
  local copy, inner = rt.json.is_array(node) and rt.json.array() or {}, tables.merge(context)
  inner.depth = (context.depth or 0) + 1
  for _, key in ipairs(tables.sorted_keys(node)) do
    local member, problem = templates.expand_all(rt, node[key], path .. "." .. key, inner)
    if problem then
      return nil, problem
    end
    copy[key] = member
  end
  return copy
end

return templates
