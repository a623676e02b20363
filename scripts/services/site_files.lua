-- Checks how a site's files fit among the bundled ones, before the rest of the policy loads.
--
-- A site's file takes effect by its name alone. So after a typo, or after a release renames a module, it would be
-- ignored, and with it the site's denials. The runtime loads this module from the bundled files even if a site has
-- replaced it. Names here have dots for slashes, as in a ConfigMap.
local public = require("bundled.lib.public")
local tables = require("bundled.lib.tables")

local CODE_FOLDERS = tables.set("commands credentials engines lib reconcile services")
local CODE_ENDINGS = tables.set("lua py sh yaml")
-- A site's engine of this name that does not build on the bundled one is unrelated to it, and so are the files in its folder.
local SITES_HAD_FIRST = tables.set("engines.helm")
local MOVE_IT = "If it is your own, move it to site/."

local bundled, site = policy_files("bundled"), policy_files("site")
local site_names = tables.sorted_keys(site)

---@param file string
---@param problem string
local function refuse(file, problem)
  error(("%s:1: %s"):format(site[file], problem), 0)
end

---@param file string
---@return string name what `require` takes for a module, and `asset` for another file
local function name_of(file)
  return file:match("^(.+)%.init%.lua$") or file:match("^(.+)%.lua$") or file
end

---@param files table<string, string>
---@param module string
---@return string? path
local function path_of(files, module)
  return files[module .. ".lua"] or files[module .. ".init.lua"]
end

---@param module string
---@return boolean
local function is_engine_or_provider(module)
  return (module:find("^engines%.[^.]+$") or module:find("^credentials%.[^.]+$")) ~= nil
end

---Whether it is a new engine or provider, or lies in the folder of one.
---@param file string
---@return boolean
local function is_of_new_module(file)
  local module = file:match("^[^.]+%.[^.]+")
  if not (is_engine_or_provider(module) and path_of(site, module)) then
    return false
  elseif SITES_HAD_FIRST[module] then
    local source = asset(site[module .. ".lua"] and module .. ".lua" or module .. ".init.lua")
    return not source:find("bundled." .. module, 1, true)
  end
  for other in pairs(bundled) do
    if other:sub(1, #module + 1) == module .. "." then
      return false
    end
  end
  return true
end

---Whether another of the site's modules asks for it by name, with `require`, `asset` or `script`.
---@param file string
---@return boolean
local function is_used(file)
  local name = name_of(file):gsub("%p", "%%%0"):gsub("%%%.", "[./]")
  for _, other in ipairs(site_names) do
    local source = other ~= file and other:find("%.lua$") and asset(other) or ""
    if source:find("[\"']" .. name .. "[\"']") or source:find("[\"']" .. name .. "%.lua[\"']") then
      return true
    end
  end
  return false
end

---Refuses a file that replaces nothing, if it lies where only a replacement would have an effect.
---@param file string
local function check_addition(file)
  local folder, rest, ending = file:match("^([^.]+)%.(.+%.([^.]+))$")
  if folder == "scripts" and bundled[rest] and not is_used(file) then
    refuse(file, ("it replaces nothing; to replace the bundled file, name it %s"):format(bundled[rest]))
  elseif CODE_FOLDERS[folder] and CODE_ENDINGS[ending] and not (is_of_new_module(file) or is_used(file)) then
    local problem = "it replaces no bundled file, and none of your modules names it, so it would have no effect."
    refuse(file, ("%s If it replaced one, give it that file's present name. %s"):format(problem, MOVE_IT))
  end
end

---@param module table
---@param other table
---@param only_type? type
---@return string? names those that `module` exports and `other` does not
local function exported_only_by(module, other, only_type)
  local names = {}
  for name, value in pairs(module) do
    if type(name) == "string" and other[name] == nil and type(value) == (only_type or type(value)) then
      table.insert(names, name)
    end
  end
  table.sort(names)
  return names[1] and table.concat(names, ", ")
end

---Refuses a replacement that the bundled modules could not use in place of the original. An engine or a provider need
---only fit its type, which the `init` of its folder checks.
---@param file string
local function check_replacement(file)
  local name = name_of(file)
  if name == file or is_engine_or_provider(name) then
    return
  end
  -- The cause of an error may be another replacement, so it is left for the load that follows these checks.
  local has_loaded, theirs = pcall(require, name)
  local original_has_loaded, original = pcall(require, "bundled." .. name)
  if not (has_loaded and original_has_loaded) then
    return
  end
  local replaces = "it replaces the bundled " .. path_of(bundled, name)
  if type(theirs) ~= type(original) then
    refuse(file, ("%s, so it must return a %s. %s"):format(replaces, type(original), MOVE_IT))
  elseif type(original) ~= "table" then
    return
  end
  local missing, unknown = exported_only_by(original, theirs), exported_only_by(theirs, original, "function")
  if missing then
    refuse(file, ('%s, but lacks %s. Build on require("bundled.%s"). %s'):format(replaces, missing, name, MOVE_IT))
  elseif unknown and not public.has(name) then
    local problem = "%s, which has no %s, so no bundled module would call that. Move functions of your own to site/."
    refuse(file, problem:format(replaces, unknown))
  end
end

---@param file string
---@return boolean
local function seems_meant_as_site(file)
  local lower, module = file:lower(), file:match("^([^.]+)%.lua$") or file:match("^(site%.[^.]+)%.lua$")
  if lower == "site" or lower:find("^site%.lua%f[%A]") then
    return true
  elseif lower:find("%.site%.lua$") then
    return not (lower:find("^engines%.") or lower:find("^credentials%."))
  end
  local exports = module and module ~= "main" and require(module)
  for key in pairs(type(exports) == "table" and exports or {}) do
    if public.SITE_TYPES[key] then
      return true
    end
  end
  return false
end

---@class Replacement
---@field file string as the site wrote it
---@field internal boolean any release may change or remove what it replaces

---@type Replacement[]
local replacements = {}

for _, file in ipairs(site_names) do
  local name = name_of(file)
  if name ~= file and site[name .. ".lua"] and file ~= name .. ".lua" then
    refuse(file, ("%s is the same module; keep one"):format(site[name .. ".lua"]))
  elseif
    not (bundled[file] or path_of(bundled, name)) or (is_of_new_module(file) and not is_engine_or_provider(name))
  then
    check_addition(file)
  elseif name ~= "site" then
    check_replacement(file)
    local is_public = public.has(name) or is_engine_or_provider(name) or file:find("^manifests%.")
    table.insert(replacements, { file = site[file], internal = not is_public })
  end
end

for _, file in ipairs(path_of(site, "site") and {} or site_names) do
  if seems_meant_as_site(file) then
    error(file .. ":1: hooks are read only from site.lua, at the top of the policy, and there is none", 0)
  end
end

return replacements
