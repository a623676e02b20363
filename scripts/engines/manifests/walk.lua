-- Takes a cursor through a list of entries: it acts on every entry of a batch, settles each, and takes the next batch.
--
-- Neighbours whose order does not matter form a group. The first goes alone, and then the rest go side by side, on the
-- usual path only. One that does not simply pass goes alone when the cursor reaches it. So remedies and messages come
-- in the order of the list, and the cursor never passes an entry that is not done. Entries beyond the cursor may be
-- done already, so every action must be safe to repeat.
local Budget = require("engines.manifests.budget")
local step = require("lib.step")

local walk = {}

---A position in a list. It is small and plain, so that it can live in `status.run`.
---@class BatchCursor
---@field at integer
---@field settling? boolean every entry of the batch has been acted on

---@class BatchAction
---@field alone fun(entry: InventoryEntry) ends the step if the entry is in the way
---@field beside fun(entry: InventoryEntry) ends the step at anything unusual, and the entry then goes alone
---@field group fun(entry: InventoryEntry): any the same for neighbours that may go side by side; false or nil for none

---@class BatchPlan
---@field batch fun(entry: InventoryEntry): string|integer the same for neighbours that are acted on together
---@field act BatchAction
---@field settle? BatchAction waits until the action has taken effect

---@param list InventoryEntry[]
---@param position integer
---@param plan BatchPlan
---@return integer position
function walk.start_of_batch(list, position, plan)
  while position > 1 and plan.batch(list[position - 1]) == plan.batch(list[position]) do
    position = position - 1
  end
  return position
end

---The rest of an entry's group, as far as one reconcile can get.
---@param list InventoryEntry[]
---@param position integer
---@param plan BatchPlan
---@param action BatchAction
---@return InventoryEntry[]
local function followers(list, position, plan, action)
  local batch, group, found = plan.batch(list[position]), action.group(list[position]), {}
  for later = position + 1, group and math.min(#list, position + Budget.OBJECTS) or 0 do
    if plan.batch(list[later]) ~= batch or action.group(list[later]) ~= group then
      break
    end
    table.insert(found, list[later])
  end
  return found
end

---Goes on until the list or the budget ends. If the plan ends the step, the cursor is at the entry that is in the way.
---@param rt Runtime
---@param budget Budget
---@param list InventoryEntry[]
---@param cursor BatchCursor moved in place
---@param plan BatchPlan
function walk.advance(rt, budget, list, cursor, plan)
  local passed = {} ---@type table<InventoryEntry, boolean> for each that has been tried beside others
  while list[cursor.at] and (passed[list[cursor.at]] or not budget:is_spent()) do
    local entry, following = list[cursor.at], list[cursor.at + 1]
    local action = cursor.settling and plan.settle or plan.act
    if not passed[entry] then
      action.alone(entry)
      rt.parallel(passed[following] == nil and followers(list, cursor.at, plan, action) or {}, function(follower)
        if not budget:is_spent() then
          passed[follower] = not step.failure_of(action.beside, follower)
        end
        return passed[follower] == true
      end)
    end
    if following and plan.batch(following) == plan.batch(entry) then
      cursor.at = cursor.at + 1
    elseif cursor.settling or not plan.settle then
      cursor.at, cursor.settling = cursor.at + 1, nil
    else
      cursor.at, cursor.settling, passed = walk.start_of_batch(list, cursor.at, plan), true, {}
    end
  end
end

---For a large read that entries share. While one entry is at it, another that needs it ends its step and goes alone.
---@generic T
---@param holder { is_reading: boolean? } edited in place
---@param read fun(holder: any, ...): T
---@param ... any
---@return T
function walk.read_once(holder, read, ...)
  if holder.is_reading then
    step.wait("another object is reading the same")
  end
  holder.is_reading = true
  local result, failure = step.try(read, holder, ...)
  holder.is_reading = nil
  return step.need(result, failure)
end

return walk
