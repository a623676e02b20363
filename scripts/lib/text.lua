local text = {}

---Takes linear time, unlike the usual pattern.
---@param value string
---@return string
function text.trim(value)
  local first = value:find("%S")
  return first and value:match("^.*%S", first) or ""
end

---nil for a missing or empty value: the Go operator stores "" for a field that is not set.
---@param value any
---@return string?
function text.given(value)
  return type(value) == "string" and value ~= "" and value or nil
end

---Without the byte order mark and the white space that `echo` and editors add. nil if nothing is left.
---@param value string
---@return string?
function text.unpadded(value)
  return text.given(text.trim((value:gsub("^\239\187\191", ""))))
end

---Valid UTF-8, as the API server would store it. What is written then equals what is read back.
---@param value string
---@return string
local function repair(value)
  local pieces, from = {}, 1
  while true do
    local _, bad = utf8.len(value, from)
    pieces[#pieces + 1] = value:sub(from, bad and bad - 1)
    if not bad then
      return table.concat(pieces, "?")
    end
    from = bad + 1
  end
end

---@param value string
---@param size integer in bytes
---@return string
function text.head(value, size)
  return repair(#value <= size and value or value:sub(1, size - 3) .. "...")
end

---@param value string
---@param size integer in bytes
---@return string
function text.tail(value, size)
  return repair(#value <= size and value or "..." .. value:sub(3 - size))
end

---Such as "a, b and 3 more".
---@param items any[]
---@param most integer how many are named
---@param label? fun(item: any): string
---@return string
function text.listing(items, most, label)
  local named = {}
  for index = 1, math.min(#items, most) do
    named[index] = (label or tostring)(items[index])
  end
  return table.concat(named, ", ") .. (#items > most and (" and %d more"):format(#items - most) or "")
end

---Whether a name fits a glob, in which `*` is any text and `?` any one character.
---@param name string
---@param glob string
---@return boolean
function text.matches_glob(name, glob)
  return name:find("^" .. glob:gsub("%p", "%%%0"):gsub("%%%*", ".*"):gsub("%%%?", ".") .. "$") ~= nil
end

return text
