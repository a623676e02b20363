-- Goes through a list in waves: acts on every entry of one, waits for each to settle, and then takes the next.

---It is small and plain, so that it can live in `status.run`.
---@class WaveCursor
---@field at integer
---@field settling? boolean

---@class WavePlan
---@field wave fun(entry: InventoryEntry): string|integer
---@field act fun(entry: InventoryEntry): Failure?
---@field settle? fun(entry: InventoryEntry): Failure?

local waves = {}

---@param list InventoryEntry[]
---@param position integer
---@param plan WavePlan
---@return integer
local function start_of_wave(list, position, plan)
  while position > 1 and plan.wave(list[position - 1]) == plan.wave(list[position]) do
    position = position - 1
  end
  return position
end

---Goes on until the list or the budget ends, or the entry at the cursor is in the way.
---@param list InventoryEntry[]
---@param cursor WaveCursor moved in place
---@param budget Budget
---@param plan WavePlan
---@return Failure? hindrance
function waves.walk(list, cursor, budget, plan)
  while list[cursor.at] and not budget:is_spent() do
    local entry, following = list[cursor.at], list[cursor.at + 1]
    local hindrance = plan[cursor.settling and "settle" or "act"](entry)
    if hindrance then
      return hindrance
    elseif following and plan.wave(following) == plan.wave(entry) then
      cursor.at = cursor.at + 1
    elseif cursor.settling or not plan.settle then
      cursor.at, cursor.settling = cursor.at + 1, nil
    else
      cursor.at, cursor.settling = start_of_wave(list, cursor.at, plan), true
    end
  end
end

---@param list InventoryEntry[]
---@param cursor WaveCursor
---@param plan WavePlan
---@return integer count of the entries that have settled
function waves.settled(list, cursor, plan)
  return ((cursor.settling or not list[cursor.at]) and cursor.at or start_of_wave(list, cursor.at, plan)) - 1
end

return waves
