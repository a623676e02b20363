---Runs functions side by side, as coroutines that wait with `await` and `pass`.
local system = require("system")

local lanes = { now = system.monotime }

local PAUSE = 0.15

---Gives each coroutine a turn, and drops those that return "done".
---@param running function[] edited in place
function lanes.resume_all(running)
  for index = #running, 1, -1 do
    if running[index]() == "done" then
      table.remove(running, index)
    end
  end
end

---Returns when all have. An error in one ends all.
---@param bodies function[]
---@param tick function called between their turns
function lanes.run(bodies, tick)
  local running = {}
  for index, body in ipairs(bodies) do
    running[index] = coroutine.wrap(function()
      body()
      return "done"
    end)
  end
  while running[1] do
    tick()
    lanes.resume_all(running)
    system.sleep(PAUSE)
  end
end

function lanes.pass(seconds)
  local deadline = lanes.now() + seconds
  while lanes.now() < deadline do
    coroutine.yield()
  end
end

---As `eventually`. Another lane may have taken the API server away, so an error means "not yet".
function lanes.await(what, check, timeout)
  local deadline = lanes.now() + timeout
  while true do
    local ran, value, detail = pcall(check)
    if ran and value then
      return value
    elseif lanes.now() > deadline then
      error(("waited %g s for %s: %s"):format(timeout, what, not ran and value or detail or "in vain"), 0)
    end
    coroutine.yield()
  end
end

return lanes
