-- Spreads long work over reconciles, to keep within the limit on processor time and give other Deployments their turn.
-- A budget says when to stop, and a cursor says where the next reconcile resumes.

---A position in a list. It is small and plain, so that it can live in `status.run`.
---@class BatchCursor
---@field at integer
---@field settling? boolean every entry of the batch has been acted on

---@class BatchPlan
---@field batch fun(entry: InventoryEntry): string|integer the same for neighbours that are acted on together
---@field act fun(entry: InventoryEntry)
---@field settle? fun(entry: InventoryEntry) ends the step until the action has taken effect

---@class Budget
---@field private rt Runtime
---@field private ends_at number
---@field private left number objects, or their equivalent in bytes
local Budget = {}
Budget.__index = Budget

local SECONDS, OBJECTS, BYTES_PER_OBJECT = 0.3, 250, 8192

---Seconds until the next reconcile, when only the budget has ended this one.
Budget.PAUSE = 0.01

---@param rt Runtime
---@return Budget
function Budget.new(rt)
  return setmetatable({ rt = rt, ends_at = rt.time.now() + SECONDS, left = OBJECTS }, Budget)
end

---@param bytes? integer
function Budget:spend(bytes)
  self.left = self.left - 1 - (bytes or 0) / BYTES_PER_OBJECT
end

---False until something has been spent, so that a slow cluster still sees progress.
---@return boolean
function Budget:is_spent()
  return self.left < OBJECTS and (self.left <= 0 or self.rt.time.now() >= self.ends_at)
end

---@param list InventoryEntry[]
---@param position integer
---@param plan BatchPlan
---@return integer position
function Budget.start_of_batch(list, position, plan)
  while position > 1 and plan.batch(list[position - 1]) == plan.batch(list[position]) do
    position = position - 1
  end
  return position
end

---Acts on every entry of a batch, settles each, and takes the next batch, until the list or the budget ends. If the
---plan ends the step, the cursor stays at the entry that is in the way.
---@param list InventoryEntry[]
---@param cursor BatchCursor moved in place
---@param plan BatchPlan
function Budget:walk(list, cursor, plan)
  while list[cursor.at] and not self:is_spent() do
    local entry, following = list[cursor.at], list[cursor.at + 1]
    plan[cursor.settling and "settle" or "act"](entry)
    if following and plan.batch(following) == plan.batch(entry) then
      cursor.at = cursor.at + 1
    elseif cursor.settling or not plan.settle then
      cursor.at, cursor.settling = cursor.at + 1, nil
    else
      cursor.at, cursor.settling = Budget.start_of_batch(list, cursor.at, plan), true
    end
  end
end

return Budget
