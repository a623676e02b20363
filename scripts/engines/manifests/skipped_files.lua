-- An object has not left the release if it has only moved into a file that is not read, as when db.yaml becomes
-- db.yaml.j2 or .db.yaml. So when something is about to be pruned, the skipped files are searched for it.
local Budget = require("engines.manifests.budget")
local Source = require("engines.manifests.source")
local inventory = require("engines.manifests.inventory")
local step = require("lib.step")
local tables = require("lib.tables")

---@class SkippedSearch
---@field found table<string, string> for the key of each object that may be in a skipped file, that file
---@field private queue SkippedPath[]
---@field private at integer
---@field private by_name table<string, InventoryEntry[]>
---@field private by_stem table<string, InventoryEntry[]> those whose file gives no object any more
local Search = {}
Search.__index = Search

local PROSE = tables.set("md markdown adoc rst html") -- such a file may well quote a manifest
local MOST_ENTRIES, LARGEST_SEARCHED = 20000, 1024 * 1024

---@param draft Draft a complete one
---@param leaving InventoryEntry[] what it would prune
---@return SkippedSearch
function Search.new(draft, leaving)
  local read, by_name, by_stem = {}, {}, {}
  for _, entry in ipairs(draft.entries) do
    read[entry.stem] = true
  end
  for _, entry in ipairs(leaving) do
    table.insert(tables.ensure(by_name, entry.name), entry)
    if entry.stem and not read[entry.stem] then
      table.insert(tables.ensure(by_stem, entry.stem), entry)
    end
  end
  local queue = leaving[1] and tables.concat(draft.source.skipped) or {}
  return setmetatable({ queue = queue, at = 1, found = {}, by_name = by_name, by_stem = by_stem }, Search)
end

---@private
---@param entry InventoryEntry
---@param path string
function Search:note(entry, path)
  self.found[inventory.key(entry)] = self.found[inventory.key(entry)] or path
end

---A template does not parse, so its text is searched for the kind and the name. In a large file the kind is enough.
---@private
---@param path string
---@param content string
function Search:in_text(path, content)
  local words, has_kind, is_large = {}, {}, #content > LARGEST_SEARCHED
  for word in (is_large and "" or content):gmatch("[%w_][%w_.:-]*") do
    words[word] = true
  end
  for name, entries in pairs(self.by_name) do
    for _, entry in ipairs((is_large or words[name]) and entries or {}) do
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
---@param path string
---@param budget Budget
function Search:in_file(rt, release, path, budget)
  for _, entry in ipairs(self.by_stem[Source.stem(rt, path)] or {}) do
    self:note(entry, path)
  end
  local content, failure = release:read(path, Source.FIELD)
  if failure and failure.category ~= "ConfigError" then -- a file that can never be read is judged by its name alone
    step.fail(failure)
  end
  budget:spend(content and #content)
  if content and content:find("apiVersion", 1, true) then
    self:in_text(path, content)
  end
end

---@return boolean
function Search:is_complete()
  return self.at > math.min(#self.queue, MOST_ENTRIES)
end

---Searches as much as suits one reconcile.
---@param rt Runtime
---@param release Release
function Search:advance(rt, release)
  local budget = Budget.new(rt)
  while not (self:is_complete() or budget:is_spent()) do
    local item = self.queue[self.at]
    budget:spend()
    if item.type == "folder" then
      local listed = step.need(release:list(item.path, Source.FIELD))
      for _, name in ipairs(tables.sorted_keys(listed)) do
        table.insert(self.queue, { path = item.path .. "/" .. name, type = listed[name] })
      end
    elseif not PROSE[Source.suffix(item.path)] then
      self:in_file(rt, release, item.path, budget)
    end
    self.at = self.at + 1
  end
end

return Search
