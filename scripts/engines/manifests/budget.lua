-- How much one reconcile does. It keeps within the limit on processor time, and gives other Deployments their turn.

---@class Budget
---@field private rt Runtime
---@field private ends_at number
---@field private left number objects, or their like in bytes
local Budget = {}
Budget.__index = Budget

local SECONDS, OBJECTS, BYTES_PER_OBJECT = 0.3, 250, 8192

---@param rt Runtime
---@return Budget
function Budget.new(rt)
  return setmetatable({ rt = rt, ends_at = rt.time.now() + SECONDS, left = OBJECTS }, Budget)
end

---@param bytes? integer
function Budget:spend(bytes)
  self.left = self.left - 1 - (bytes or 0) / BYTES_PER_OBJECT
end

---Never before something has been done, so that a slow cluster still sees progress.
---@return boolean
function Budget:is_spent()
  return self.left < OBJECTS and (self.left <= 0 or self.rt.time.now() >= self.ends_at)
end

return Budget
