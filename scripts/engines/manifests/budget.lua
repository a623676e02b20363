-- Spreads long work over reconciles, so that status shows progress and a cancel is noticed. A budget says when to stop,
-- and a cursor says where the next reconcile resumes.

---@class Budget
---@field private rt Runtime
---@field private began_at number
---@field private left number objects, or their equivalent in bytes
local Budget = {}
Budget.__index = Budget

local SECONDS, OVERDUE_SECONDS, BYTES_PER_OBJECT = 1, 3, 8192

---The most that one reconcile takes on.
Budget.OBJECTS = 500

---Seconds until the next reconcile, when only the budget has ended this one.
Budget.PAUSE = 0.01

---@param rt Runtime
---@return Budget
function Budget.new(rt)
  return setmetatable({ rt = rt, began_at = rt.time.now(), left = Budget.OBJECTS }, Budget)
end

---Other namespaces may take their turn here.
---@param bytes? integer
function Budget:spend(bytes)
  self.left = self.left - 1 - (bytes or 0) / BYTES_PER_OBJECT
  self.rt.yield()
end

---False until something has been spent, so that a slow cluster still sees progress.
---@return boolean
function Budget:is_spent()
  return self.left < Budget.OBJECTS and (self.left <= 0 or self.rt.time.now() >= self.began_at + SECONDS)
end

---The later limit, for work that is costly to take up again.
---@return boolean
function Budget:is_overdue()
  return self.rt.time.now() >= self.began_at + OVERDUE_SECONDS
end

return Budget
