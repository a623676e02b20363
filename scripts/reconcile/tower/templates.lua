-- The old operator evaluated every string as Jinja. This expands the few forms that need no evaluator: the resource's
-- name and namespace, and {%raw%}.
local text = require("lib.text")

local templates = {}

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

return templates
