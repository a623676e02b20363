-- An object has not left the release if it has only moved into a file that is not read, as when db.yaml becomes
-- db.yaml.j2 or .db.yaml. So where something is about to be pruned, the skipped files are searched for it.
local Budget = require("engines.manifests.budget")
local entries = require("engines.manifests.entries")
local tables = require("lib.tables")

---@class SkippedSearch
---@field found table<string, string> for the key of each object that may be in a skipped file, that file
---@field private queue SkippedPath[]
---@field private at integer
---@field private by_name table<string, InventoryEntry[]>
---@field private by_stem table<string, InventoryEntry[]> those whose file gives no object any more
local Search = {}
Search.__index = Search

local FIELD = "spec.manifests.path"
local PROSE = tables.set("md markdown adoc rst html") -- it may well quote a manifest
local MOST_ENTRIES, LARGEST_SEARCHED = 20000, 1024 * 1024

---@param draft Draft a complete one
---@param leaving InventoryEntry[]
---@return SkippedSearch
function Search.new(draft, leaving)
  local search = { queue = leaving[1] and tables.concat(draft.source.skipped) or {}, at = 1, found = {} }
  local read = {}
  for _, entry in ipairs(draft.entries) do
    read[entry.stem] = true
  end
  search.by_name, search.by_stem = {}, {}
  for _, entry in ipairs(leaving) do
    table.insert(tables.ensure(search.by_name, entry.name), entry)
    if entry.stem and not read[entry.stem] then
      table.insert(tables.ensure(search.by_stem, entry.stem), entry)
    end
  end
  return setmetatable(search, Search)
end

---@private
---@param entry InventoryEntry
---@param path string
function Search:note(entry, path)
  self.found[entries.key(entry)] = self.found[entries.key(entry)] or path
end

---A template does not parse, so the text is searched for the kind and the name. In a large file the kind will do.
---@private
---@param path string
---@param content string
function Search:in_text(path, content)
  if not content:find("apiVersion", 1, true) then
    return
  end
  local words, has_kind = {}, {}
  for word in (#content <= LARGEST_SEARCHED and content or ""):gmatch("[%w_][%w_.:-]*") do
    words[word] = true
  end
  for name, list in pairs(self.by_name) do
    for _, entry in ipairs((words[name] or #content > LARGEST_SEARCHED) and list or {}) do
      if has_kind[entry.kind] == nil then
        has_kind[entry.kind] = content:find(entry.kind, 1, true) ~= nil
      end
      if has_kind[entry.kind] then
        self:note(entry, path)
      end
    end
  end
end

---@private
---@param rt Runtime
---@param release Release
---@param item SkippedPath
---@param budget Budget
---@return Failure?
function Search:look_at(rt, release, item, budget)
  local found, failure
  if item.type == "folder" then
    found, failure = release:list(item.path, FIELD)
    for _, name in ipairs(tables.sorted_keys(found or {})) do
      self.queue[#self.queue + 1] = { path = item.path .. "/" .. name, type = assert(found)[name] }
    end
  elseif not PROSE[(item.path:match("%.(%a+)$") or ""):lower()] then
    for _, entry in ipairs(self.by_stem[entries.stem(rt, item.path)] or {}) do
      self:note(entry, item.path)
    end
    found, failure = release:read(item.path, FIELD)
    budget:spend(found and #found)
    self:in_text(item.path, found or "")
  end
  -- A file that cannot be read is judged by its name. A folder may hold anything.
  return failure and (item.type == "folder" or failure.category ~= "ConfigError") and failure or nil
end

---@return boolean
function Search:is_complete()
  return self.at > math.min(#self.queue, MOST_ENTRIES)
end

---Searches as much as suits one reconcile.
---@param rt Runtime
---@param release Release
---@return boolean is_complete
---@return Failure? failure
function Search:go_on(rt, release)
  local budget, failure = Budget.new(rt), nil
  while not (failure or self:is_complete() or budget:is_spent()) do
    budget:spend()
    failure = self:look_at(rt, release, self.queue[self.at], budget)
    self.at = self.at + 1
  end
  return self:is_complete(), failure
end

return Search
