-- Tells a typo of a known name from a name that a user chose on purpose.
local typos = {}

---The insertions, deletions, replacements and swaps of neighbours that make one text of the other.
---@param a string
---@param b string
---@return integer
local function distance(a, b)
  local before, above = {}, {}
  for column = 0, #b do
    above[column] = column
  end
  for line = 1, #a do
    local row = { [0] = line }
    for column = 1, #b do
      local replaced = above[column - 1] + (a:byte(line) == b:byte(column) and 0 or 1)
      row[column] = math.min(replaced, above[column] + 1, row[column - 1] + 1)
      if line > 1 and column > 1 and a:byte(line) == b:byte(column - 1) and a:byte(line - 1) == b:byte(column) then
        row[column] = math.min(row[column], before[column - 2] + 1)
      end
    end
    before, above = above, row
  end
  return above[#b]
end

---@param name string
---@return string
local function letters(name)
  return (name:lower():gsub("[_.-]", ""))
end

---The known name that this one most nearly is. Case and separators do not count. Beyond them a name may differ by one
---edit for every five letters, and by three at most.
---@param name string
---@param known string[]
---@return string?
function typos.meant(name, known)
  local typed, best, least = letters(name), nil, math.huge
  for _, candidate in ipairs(known) do
    local right = letters(candidate)
    local allowed = math.max(math.min(#right / 5, 3), 1)
    local edits = math.abs(#typed - #right) <= allowed and distance(typed, right) or math.huge
    if edits <= allowed and edits < least then
      best, least = candidate, edits
    end
  end
  return best
end

return typos
