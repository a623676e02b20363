-- Reads an earlier revision in place of a release, so a rollback needs no Git and brings back the values that the
-- objects had. They are listed anew, since a rollback has other hooks: Helm's pre-rollback and post-rollback run, as do
-- Argo CD's sync hooks, and Helm's hooks for an install or an upgrade do not.
local Budget = require("engines.manifests.budget")
local Draft = require("engines.manifests.draft")
local hooks = require("engines.manifests.hooks")
local revisions = require("engines.manifests.revisions")
local step = require("lib.step")
local tables = require("lib.tables")

---@class RevisionReader: Reader
---@field private stored Revision with its entries in the order in which they were written
---@field private draft Draft
local Reader = {}
Reader.__index = Reader

---@param attempt Attempt
local function fail_as_gone(attempt)
  local to = assert(attempt.rollback)
  local message = "cannot return to attempt %d: its revision %s is gone from the operator's namespace"
  step.fail({
    kind = "RevisionGone",
    category = "RolloutFailed",
    message = message:format(to.attempt, to.run.name),
    hint = ("Nothing was changed. Set spec.release to %s, with the values that it had."):format(to.release),
  })
end

---@param rt Runtime
---@param attempt Attempt
---@return RevisionReader
function Reader.open(rt, attempt)
  local stored = revisions.find(rt, attempt, assert(attempt.rollback).run.name)
  if not stored then
    fail_as_gone(attempt)
  end
  ---@cast stored Revision
  stored.entries = tables.concat(stored.entries)
  table.sort(stored.entries, function(a, b)
    return a.slot < b.slot
  end)
  return setmetatable({ stored = stored, draft = Draft.new("rollback") }, Reader)
end

---@param rt Runtime
---@param attempt Attempt
---@param store fun(entry: InventoryEntry, json: string)
---@return table? contents
function Reader:read(rt, attempt, store)
  local stored, draft, budget = self.stored, self.draft, Budget.new(rt)
  for slot = #draft.entries + 1, #stored.entries do
    if budget:is_spent() then
      return nil
    end
    local object, failure = step.try(revisions.object, rt, stored, stored.entries[slot])
    if tables.dig(failure, "kind") == "NotFound" then
      fail_as_gone(attempt)
    end
    local entry, json = draft:add(rt, step.need(object, failure), "revision " .. stored.name)
    entry.stem = stored.entries[slot].stem
    store(entry, json)
    budget:spend(entry.size)
  end
  draft:finish(rt, attempt)
  return {
    commit = stored.commit,
    protection = stored.protection,
    entries = draft.entries,
    unread = stored.unread,
    filled = stored.filled,
    warnings = hooks.warnings(draft.entries, "rollback"),
  }
end

return Reader
