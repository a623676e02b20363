---Texts of a given size or count.
local inputs = { KIB = 1024, MIB = 1024 * 1024 }

---@param count integer
---@param form string with the index, from 1, in place of each @
---@param separator? string
---@return string
function inputs.numbered(count, form, separator)
  local parts = {}
  for index = 1, count do
    parts[index] = form:gsub("@", index)
  end
  return table.concat(parts, separator)
end

---@param yaml string it ends a line
---@param size integer
---@return string yaml filled up with comments
function inputs.padded(yaml, size)
  local room = size - #yaml
  return yaml .. ("#" .. ("-"):rep(78) .. "\n"):rep(math.floor(room / 80)) .. ("#"):rep(room % 80)
end

---@param name string
---@param size? integer of its one value
---@return string json on one line, which is also a YAML document
function inputs.config_map(name, size)
  local form = '{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"%s"},"data":{"a":"%s"}}\n'
  return form:format(name, ("x"):rep(size or 1))
end

---The outcome for output that is cut past a limit.
---@param kept string
---@param whole string what it must hold if nothing was cut
---@param limit integer
---@return boolean, string
function inputs.kept(kept, whole, limit)
  local is_cut = #kept <= limit and #kept > limit * 0.9
  return kept:find(whole, 1, true) ~= nil, is_cut and "cut to the limit" or ("%d bytes were kept"):format(#kept)
end

return inputs
