-- The site's health scripts: `health/<group>/<Kind>.lua`, or `health/<group>/<Kind>/health.lua` as Argo CD keeps them.
local tables = require("lib.tables")

---@class HealthScript
---@field text string
---@field chunk_name string
---@field pattern string for "<group>.<Kind>"
---@field exactness integer

local scripts = {}

---@type HealthScript[]
local known = {}

---@type string[]
scripts.names = {}

for _, file in ipairs(tables.sorted_keys(assets())) do
  local name = file:match("^health%.(.+)%.health%.lua$") or file:match("^health%.(.+)%.lua$")
  if name and ("." .. name):find("%.[%u_][%w_]*$") then
    local text, chunk_name = script(file)
    local _, fault = load(text, chunk_name)
    if fault then
      error(fault, 0)
    end
    local fixed, wildcards = name:gsub("_", "")
    local pattern = "^" .. name:gsub("[.-]", "%%%0"):gsub("_", ".*") .. "$"
    local exactness = wildcards == 0 and math.maxinteger or #fixed
    table.insert(scripts.names, name)
    table.insert(known, { text = text, chunk_name = chunk_name, pattern = pattern, exactness = exactness })
  end
end

---The script that names a kind most exactly. In a file's name, `_` stands for anything.
---@param group string "" for the core kinds
---@param kind string
---@return HealthScript?
function scripts.find(group, kind)
  local name, best = group == "" and kind or group .. "." .. kind, nil
  for _, candidate in ipairs(known) do
    if name:find(candidate.pattern) and (not best or candidate.exactness > best.exactness) then
      best = candidate
    end
  end
  return best
end

return scripts
