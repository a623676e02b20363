---busted keeps the functions of every spec until the run ends, and with them the last mock world of each file. Worlds
---share the heap on which policy's memory is limited, so this lets go of what has run.
local busted = require("busted")

local function forget_blocks_of(element)
  for _, child in ipairs(busted.children(element)) do
    child.run = nil
    forget_blocks_of(child)
  end
end

busted.subscribe({ "test", "end" }, function(test)
  test.run = nil
  return nil, true
end, { priority = 1 }) -- before the report copies it

busted.subscribe({ "file", "end" }, function(file)
  forget_blocks_of(file)
  return nil, true
end)
