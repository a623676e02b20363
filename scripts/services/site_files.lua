-- Checks how a site's files fit among the bundled ones: its replacements before the policy loads, and its other files
-- afterwards, when it is known which of them were read.
--
-- A site's file takes effect by its name alone. So after a typo, or after a release renames a module, it would be
-- ignored, and with it the site's denials. The runtime loads this module from the bundled files even if a site has
-- replaced it. Names here have dots for slashes, as in a ConfigMap.
local lua_source = require("bundled.lib.lua_source")
local public = require("bundled.lib.public")
local tables = require("bundled.lib.tables")

local CODE_FOLDERS = tables.set("commands credentials engines lib reconcile services")
local CODE_ENDINGS = tables.set("py sh yaml")
-- Sites had engines of these names before one was bundled. Unless such an engine builds on the bundled one, the files
-- in its folder replace nothing.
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
    return not tables.find(lua_source.reads(source), "name", "bundled." .. module)
  end
  for other in pairs(bundled) do
    if other:sub(1, #module + 1) == module .. "." then
      return false
    end
  end
  return true
end

---@param file string
---@return boolean
local function is_replacement(file)
  local name = name_of(file)
  local has_original = bundled[file] ~= nil or (name ~= file and path_of(bundled, name) ~= nil)
  return has_original and (is_engine_or_provider(name) or not is_of_new_module(file))
end

---The site's files that have no effect. One has an effect if it replaces a bundled file, if loading the policy read
---it, or if a module with an effect reads it later, from inside a function.
---@return table<string, string>
local function unused_files()
  local unused, used = policy_files("unread"), {}
  for _, file in ipairs(site_names) do
    if not unused[file] or is_replacement(file) then
      used[#used + 1], unused[file] = file, nil
    end
  end
  for _, user in ipairs(used) do -- the list grows as it is read
    for _, read in ipairs(next(unused) and user:find("%.lua$") and lua_source.reads(asset(user)) or {}) do
      for file in pairs(unused) do
        local name = read.is_module and name_of(file) or file
        local matches = (read.is_prefix and name:sub(1, #read.name) or name) == read.name
        if matches and (name ~= file or not read.is_module) then
          used[#used + 1], unused[file] = file, nil
        end
      end
    end
  end
  return unused
end

---Refuses an unused file if it is Lua under any name, or lies where only a replacement would have an effect.
---@param file string
local function check_unused(file)
  local folder, rest, ending = file:match("^([^.]+)%.(.+%.([^.]+))$")
  local backup_of, source = file:match("^(.+%.lua)%p"), asset(file)
  if site[backup_of] or lua_source.is_declarations(source) then
    return
  elseif folder == "scripts" and bundled[rest] then
    refuse(file, ("it replaces nothing; to replace the bundled file, name it %s"):format(bundled[rest]))
  elseif file:find("%.lua$") or (CODE_FOLDERS[folder] and CODE_ENDINGS[ending] and not is_of_new_module(file)) then
    local problem = "it replaces no bundled file, and none of your modules reads it, so it would have no effect."
    refuse(file, problem .. " Correct its name, `require` it or read it with `asset`, or delete it.")
  elseif file:lower():find("%.lua$") or lua_source.is_module(source) then
    refuse(file, "it is Lua, but its name does not end in .lua, so it would have no effect")
  end
end

---Refuses a new engine or provider whose name is that of a bundled one in another case.
---@param file string
local function check_case(file)
  local name = name_of(file)
  local original = name ~= file and is_engine_or_provider(name) and path_of(bundled, name:lower())
  if original then
    refuse(file, ("it replaces nothing; to replace the bundled file, name it %s"):format(original))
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
  elseif not is_replacement(file) then
    check_case(file)
  elseif name ~= "site" then
    check_replacement(file)
    local is_public = public.has(name) or is_engine_or_provider(name) or file:find("^manifests%.")
    table.insert(replacements, { file = site[file], internal = not is_public })
  end
end

require("main")
local unused = unused_files()

for _, file in ipairs(path_of(site, "site") and {} or site_names) do
  if seems_meant_as_site(file) then
    error(file .. ":1: hooks are read only from site.lua, at the top of the policy, and there is none", 0)
  end
end
for _, file in ipairs(tables.sorted_keys(unused)) do
  check_unused(file)
end

return replacements
