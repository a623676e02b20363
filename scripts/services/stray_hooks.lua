-- Hooks in a file of the wrong name would never be called, and the site's denials would be skipped without a word.
local hooks = require("services.hooks")
local tables = require("lib.tables")

local stray_hooks = {}

---@param file string with dots for slashes
---@return boolean
local function seems_meant_as_site(file)
  local lower, module = file:lower(), file:match("^([^.]+)%.lua$")
  if lower == "site" or lower:find("^site%.lua") then
    return true
  elseif lower:find("%.site%.lua$") then
    return not (lower:find("^engines%.") or lower:find("^credentials%."))
  end
  local exports = module and module ~= "main" and require(module)
  for key in pairs(type(exports) == "table" and exports or {}) do
    if hooks.TYPE_BY_KEY[key] then
      return true
    end
  end
  return false
end

---Raises if the site has no site.lua, but a file that looks like one.
function stray_hooks.reject()
  local origins = assets()
  for _, file in ipairs(origins["site.lua"] ~= "site" and tables.sorted_keys(origins) or {}) do
    if origins[file] == "site" and seems_meant_as_site(file) then
      error(file .. ":1: hooks are read only from site.lua, at the top of the policy, and there is none", 0)
    end
  end
end

return stray_hooks
