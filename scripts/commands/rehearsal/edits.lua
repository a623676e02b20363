-- What a new policy has changed, and which of that no rehearsal has run. An edit that has not run shows no difference,
-- whatever it would break.
--
-- A function has changed if its lines have, or the data that it can reach: its upvalues, the table that it is in, and
-- the files that it names. A file that has no function, and that no function names, counts as a whole.
local lua_source = require("lib.lua_source")
local tables = require("lib.tables")

---@class Edit
---@field hooks table<string, boolean> whether each has changed, or anything that it may call
---@field files table<string, string> the paths of those that have changed, by dotted name

---@alias SiteFunction { call: function, name: string, path: string, line: integer, digest: string }

---@class Inventory
---@field functions SiteFunction[]
---@field hooks table<string, string> a digest of each
---@field files table<string, { path: string, text: string }> by dotted name
---@field in_use table<string, true> the files that have a function, or that a module names

---@class Edits
---@field private rehearsal Rehearsal
---@field private inventory Inventory
---@field private by_installed table<Policy, Edit>
---@field private uncalled table<function, string> what to call each
---@field private unused table<string, string> paths, by dotted name
local Edits = {}
Edits.__index = Edits

local NO_EFFECT = { "%.md$", "%.lua%p", "^site%.lua$" } -- site.lua has nothing but its functions

---The policy may be a stranger's, so no metamethod is run.
---@param map table
---@return { name: string, value: any }[] sorted
local function members(map)
  local list = {}
  for key, value in next, map do
    list[#list + 1] = key ~= "_ENV" and { name = type(key) == "table" and "" or tostring(key), value = value } or nil
  end
  table.sort(list, function(a, b)
    return a.name < b.name
  end)
  return list
end

---@param files table<string, any> by dotted name
---@param source string
---@return string[] names of those that the source asks for
local function named_in(files, source)
  local found = {}
  for _, read in ipairs(lua_source.reads(source)) do
    for _, name in ipairs(tables.sorted_keys(files)) do
      local module = name:match("^(.+)%.init%.lua$") or name:match("^(.+)%.lua$")
      local given = read.is_module and (module or "") or name
      found[#found + 1] = (read.is_prefix and given:sub(1, #read.name) or given) == read.name and name or nil
    end
  end
  return found
end

---@param rehearsal Rehearsal
---@param policy Policy
---@return Inventory
local function inventory_of(rehearsal, policy)
  local console, sha256 = rehearsal.console, rehearsal.rt.hash.sha256
  local files, lines_of, digests, in_use = {}, {}, {}, {}
  for path, text in pairs(policy.files) do
    files[path:gsub("/", ".")], lines_of[path] = { path = path, text = text }, {}
    for line in (path:find("%.lua$") and text .. "\n" or ""):gmatch("[^\n]*\n") do
      table.insert(lines_of[path], line)
    end
  end

  ---@param value any
  ---@return string digest which leaves functions out
  local function data_of(value)
    if type(value) ~= "table" then
      return type(value) .. tostring(value)
    elseif not digests[value] then
      local parts = {}
      digests[value] = "a cycle"
      for _, member in ipairs(members(value)) do
        parts[#parts + 1] = type(member.value) ~= "function" and member.name .. "=" .. data_of(member.value) or nil
      end
      digests[value] = sha256(table.concat(parts, "\0"))
    end
    return digests[value]
  end

  ---@param holder table
  ---@param found SiteFunction[] gets those of the site's that it can reach
  ---@param seen table<any, true>
  ---@return SiteFunction[] found
  local function walk(holder, found, seen)
    for _, member in ipairs(members(holder)) do
      local value = member.value
      if type(value) == "table" and not seen[value] then
        seen[value] = true
        walk({ getmetatable(value) }, walk(value, found, seen), seen)
      elseif type(value) == "function" and not seen[value] then
        seen[value] = true
        local upvalues, path, first, last = console.upvalues(value), defined_at(value)
        local lines = lines_of[path] or {}
        -- A bundled file has the same path as the site's file that replaces it, but other lines.
        if path and (lines[first] or ""):find("function") and (lines[last] or ""):find("end") then
          console.rest()
          local text = table.concat(lines, "", first, last)
          local parts = { member.name, text, data_of(upvalues), data_of(holder) }
          for _, name in ipairs(named_in(files, text)) do
            table.insert(parts, files[name].text)
          end
          local digest = sha256(table.concat(parts, "\0"))
          table.insert(found, { call = value, name = member.name, path = path, line = first, digest = digest })
          in_use[path:gsub("/", ".")] = true
        end
        walk(upvalues, found, seen)
      end
    end
    return found
  end

  local hooks, modules = {}, { policy.hooks }
  for name, hook in pairs(policy.hooks) do
    local parts = {}
    for _, found in ipairs(walk({ hook }, {}, {})) do
      table.insert(parts, found.digest)
    end
    hooks[name] = table.concat(parts)
  end
  for _, name in ipairs(tables.sorted_keys(files)) do
    local module = name:match("^(.+)%.init%.lua$") or name:match("^(.+)%.lua$")
    console.rest()
    modules[#modules + 1] = module and select(2, rehearsal.rt.guard(policy.require, module)) or nil
    for _, other in ipairs(module and named_in(files, files[name].text) or {}) do
      -- The operator applies YAML that has objects, whoever else reads it.
      in_use[other] = in_use[other] or not (other:find("%.ya?ml$") and files[other].text:find("apiVersion")) or nil
    end
  end
  local functions, seen = {}, {}
  for _, module in ipairs(tables.concat(modules, { policy.require("main") })) do
    walk({ module }, functions, seen)
  end
  return { functions = functions, hooks = hooks, files = files, in_use = in_use }
end

---Call it, and then `against`, before any rehearsal.
---@param rehearsal Rehearsal
---@param policy Policy the new one
---@return Edits
function Edits.new(rehearsal, policy)
  local self = { rehearsal = rehearsal, by_installed = {}, uncalled = {}, unused = {} }
  self.inventory = inventory_of(rehearsal, policy)
  return setmetatable(self, Edits)
end

---@param installed Policy
---@return Edit
function Edits:against(installed)
  if self.by_installed[installed] then
    return self.by_installed[installed]
  end
  local old, new, edit = inventory_of(self.rehearsal, installed), self.inventory, { hooks = {}, files = {} }
  local digests, names = {}, {}
  for _, before in ipairs(old.functions) do
    digests[before.digest] = true
  end
  for _, after in ipairs(new.functions) do
    names[after.path:gsub("/", ".") .. " " .. after.name] = true
    if not digests[after.digest] then
      self.uncalled[after.call] = ("%s:%d: %s"):format(after.path, after.line, after.name)
    end
  end
  for _, before in ipairs(old.functions) do
    if not names[before.path:gsub("/", ".") .. " " .. before.name] then
      self.uncalled[before.call] = ("%s: %s, which is removed"):format(before.path, before.name)
    end
  end
  for name in pairs(tables.merge(old.hooks, new.hooks)) do
    edit.hooks[name] = old.hooks[name] ~= new.hooks[name]
  end
  for name, file in pairs(tables.merge(old.files, new.files)) do
    if tables.dig(old.files, name, "text") ~= tables.dig(new.files, name, "text") then
      local is_covered = (new.files[name] and new or old).in_use[name]
      for _, pattern in ipairs(NO_EFFECT) do
        is_covered = is_covered or name:find(pattern)
      end
      edit.files[name], self.unused[name] = file.path, not is_covered and file.path or nil
    end
  end
  self.by_installed[installed] = edit
  return edit
end

---Call it before each Deployment.
function Edits:watch()
  self.rehearsal.console.strike_calls(self.uncalled)
end

---@param ... string the files that have run as a whole, with dots for slashes
function Edits:has_run(...)
  for _, name in ipairs({ ... }) do
    self.unused[name] = nil
  end
end

---@return string[] sorted
function Edits:not_exercised()
  local found = {}
  for _, words in pairs(tables.merge(self.uncalled, self.unused)) do
    found[words] = true
  end
  return tables.sorted_keys(found)
end

return Edits
