---Bytes that do not compress. The same size gives the same bytes.
---@param size integer a multiple of 8
---@return string
return function(size)
  local words = {}
  math.randomseed(size)
  for index = 1, size / 8 do
    words[index] = string.pack("i8", math.random(0))
  end
  math.randomseed() -- names that must not repeat are drawn from it too
  return table.concat(words)
end
