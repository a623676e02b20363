-- What `list` and `history` print: a table as kubectl draws it, or JSON.
local duration = require("lib.duration")
local failures = require("lib.failures")
local step = require("lib.step")

local columns = {}

local UNITS = { { "d", 86400 }, { "h", 3600 }, { "m", 60 } }

---What a run or a tenant wrote must not steer the terminal.
---@param text any
---@return string
function columns.harmless(text)
  return (tostring(text):gsub("\t", "  "):gsub("%c", " "):gsub("\194[\128-\159]", " "))
end

---@param seconds number
---@return string text such as 90s, 5m or 12d
function columns.span(seconds)
  for _, unit in ipairs(UNITS) do
    if seconds >= 2 * unit[2] then
      return math.floor(seconds / unit[2]) .. unit[1]
    end
  end
  return math.max(math.floor(seconds), 0) .. "s"
end

---@param rt Runtime
---@param timestamp? string
---@return string?
function columns.age(rt, timestamp)
  return timestamp and columns.span(duration.since(rt, timestamp))
end

---@param headings string[]
---@param rows table<integer, any>[] a cell that is nil shows as a dash
---@return string
function columns.draw(headings, rows)
  local lines, widths = { headings }, {}
  for index, row in ipairs(rows) do
    lines[index + 1] = {}
    for column in ipairs(headings) do
      lines[index + 1][column] = columns.harmless(row[column] or "-")
    end
  end
  for _, cells in ipairs(lines) do
    for column, cell in ipairs(cells) do
      widths[column] = math.max(widths[column] or 0, utf8.len(cell) or #cell)
    end
  end
  local drawn = {}
  for index, cells in ipairs(lines) do
    local padded = {}
    for column, cell in ipairs(cells) do
      padded[column] = column == #cells and cell or cell .. (" "):rep(widths[column] - (utf8.len(cell) or #cell))
    end
    drawn[index] = table.concat(padded, "   ") .. "\n"
  end
  return table.concat(drawn)
end

---Ends the step if -o asks for anything else.
---@param console Console
---@return boolean
function columns.wants_json(console)
  if (console.options.output or "json") ~= "json" then
    step.fail(failures.config("-o takes only json"))
  end
  return console.options.output ~= nil
end

return columns
