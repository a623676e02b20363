---A new map with the fields of all the arguments, of which later ones win. Any may be nil.
---@param ... table?
---@return table
return function(...)
  local merged = {}
  for index = 1, select("#", ...) do
    for key, value in pairs(select(index, ...) or {}) do
      merged[key] = value
    end
  end
  return merged
end
