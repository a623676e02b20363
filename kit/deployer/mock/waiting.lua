local native = require("deployer.native")

local waiting = {}

---Raises where a real primitive could not wait, though a mock has no need to. It counts as a wait.
---@param world World
function waiting.check(world)
  ---@diagnostic disable-next-line: undefined-global -- the kit runs outside the sandbox
  if world.in_policy and (not coroutine.isyieldable() or world.memory.in_callback) then
    error("this call waits, which it cannot do while a module loads or inside a callback", 0)
  end
  native.waited()
end

return waiting
