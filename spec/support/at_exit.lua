-- busted forgets modules after each spec file, so the list lives in the registry, which lasts until Lua closes.
local registry = debug.getregistry()
registry.spec_at_exit = registry.spec_at_exit
  or setmetatable({}, {
    __gc = function(actions)
      for index = #actions, 1, -1 do
        pcall(actions[index])
      end
    end,
  })

---Runs `action` when the test run ends, latest first.
---@param action function
return function(action)
  table.insert(registry.spec_at_exit, action)
end
