-- A binary heap in a plain list. Its first item is the least.
local heap = {}

---@generic T
---@param items T[]
---@param item T
---@param is_less fun(a: T, b: T): boolean
function heap.push(items, item, is_less)
  local at = #items + 1
  while at > 1 and is_less(item, items[math.floor(at / 2)]) do
    local parent = math.floor(at / 2)
    items[at], at = items[parent], parent
  end
  items[at] = item
end

---Removes the first item.
---@generic T
---@param items T[]
---@param is_less fun(a: T, b: T): boolean
function heap.pop(items, is_less)
  local last, at = table.remove(items), 1
  while items[at] do
    local child = items[2 * at + 1] and is_less(items[2 * at + 1], items[2 * at]) and 2 * at + 1 or 2 * at
    if not (items[child] and is_less(items[child], last)) then
      items[at] = last
      return
    end
    items[at], at = items[child], child
  end
end

return heap
