local system = require("system")

local FIRST_PAUSE, LONGEST_PAUSE = 0.01, 0.12

---Calls `check` until it returns a true value, and returns that. An error in it means "not yet".
---The failure names `what`, and the last error or second result of `check`.
---@generic T
---@param what string
---@param check fun(): T?, any
---@param timeout? number seconds (default 30)
---@return T
return function(what, check, timeout)
  timeout = timeout or 30
  local deadline, pause = system.monotime() + timeout, FIRST_PAUSE
  while true do
    local ran, value, detail = pcall(check)
    if ran and value then
      return value
    end
    if not ran then
      detail = type(value) == "table" and value.message or value
      if tostring(detail):find("interrupted!$") then -- Ctrl-C arrives as an error
        error(value, 0)
      end
    end
    if system.monotime() >= deadline then
      error(("waited %g s for %s%s"):format(timeout, what, detail and ": " .. tostring(detail) or ""), 2)
    end
    system.sleep(pause)
    pause = math.min(pause * 1.5, LONGEST_PAUSE)
  end
end
