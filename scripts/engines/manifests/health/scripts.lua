-- The site's health scripts: `health/<group>/<Kind>.lua`, or `health/<group>/<Kind>/health.lua` as Argo CD keeps them.
local tables = require("lib.tables")

---@class HealthScript
---@field text string
---@field chunk_name string
---@field pattern string for "<group>.<kind>", in lower case
---@field exactness integer

local scripts = {}

---Tells a script from a site's helper module in the same folder. A kind in lower case can only be a CRD's, and then
---its group has a dot.
---@param name string
---@return boolean
local function names_a_kind(name)
  return (("." .. name):find("%.[%u_][%w_-]*$") or name:find("%..+%.%l[%w_-]*$")) ~= nil
end

---@return HealthScript[] all
---@return string[] names
local function compile_all()
  local all, names = {}, {}
  for _, file in ipairs(tables.sorted_keys(assets())) do
    local name = file:match("^health%.(.+)%.health%.lua$") or file:match("^health%.(.+)%.lua$")
    if name and names_a_kind(name) then
      local text, chunk_name = script(file)
      local _, fault = load(text, chunk_name)
      if fault then
        error(fault, 0)
      end
      local fixed, wildcards = name:gsub("_", "")
      local pattern = "^" .. name:lower():gsub("[.-]", "%%%0"):gsub("_", ".*") .. "$"
      local exactness = wildcards == 0 and math.maxinteger or #fixed
      table.insert(names, name)
      table.insert(all, { text = text, chunk_name = chunk_name, pattern = pattern, exactness = exactness })
    end
  end
  return all, names
end

local ALL, NAMES = compile_all()
scripts.names = NAMES

---The script that names a kind most exactly. In a file's name, `_` stands for anything.
---@param group string "" for the core kinds
---@param kind string
---@return HealthScript?
function scripts.find(group, kind)
  local name, best = group == "" and kind or group .. "." .. kind, nil
  for _, candidate in ipairs(ALL) do
    if name:lower():find(candidate.pattern) and (not best or candidate.exactness > best.exactness) then
      best = candidate
    end
  end
  return best
end

return scripts
