-- Remembers long lists of entries, which each of a large release's many reconciles would otherwise work out again. All
-- Deployments share one memo of a fixed size, so what was used least recently goes.
local recent = {}

local MEMO, REMEMBERED = "manifests/recent", 30
local FEWEST_ENTRIES, MOST_ENTRIES = 100, 15000 -- an entry takes about 600 bytes

---@generic T: { entries: InventoryEntry[] }
---@param rt Runtime
---@param key string names all that the value depends on
---@param work_out fun(): T
---@return T value which others share, so it must not be edited
function recent.recall(rt, key, work_out)
  local value
  for _, item in ipairs(rt.memo.get(MEMO) or {}) do
    value = item.key == key and item.value or value
  end
  value = value or work_out()
  if #value.entries >= FEWEST_ENTRIES then
    local kept, count = { { key = key, value = value } }, #value.entries
    for _, item in ipairs(rt.memo.get(MEMO) or {}) do
      count = count + (item.key ~= key and #item.value.entries or 0)
      kept[#kept + 1] = item.key ~= key and count <= MOST_ENTRIES and item or nil
    end
    rt.memo.set(MEMO, kept, REMEMBERED)
  end
  return value
end

return recent
