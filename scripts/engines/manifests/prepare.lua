-- Stores the attempt's revision, from the release or, in a rollback, from an earlier revision. It takes as many
-- reconciles as it needs, and applies nothing.
local Budget = require("engines.manifests.budget")
local Draft = require("engines.manifests.draft")
local InstalledValues = require("engines.manifests.installed_values")
local SkippedSearch = require("engines.manifests.skipped_files")
local history = require("engines.manifests.history")
local kustomize = require("engines.manifests.kustomize")
local revisions = require("engines.manifests.revisions")
local step = require("lib.step")
local tables = require("lib.tables")
local need, check, fail = step.need, step.check, step.fail

local prepare = {}

local ABANDONED_AFTER = 120

---It waits in a memo between reconciles. If that is lost, the reading starts again from the top.
---@class Preparation
---@field reader Reader
---@field writer PartWriter

---Gives each object to `store`, as many as suit one reconcile. After the last it returns fields of the Revision.
---@class Reader
---@field read fun(self: Reader, rt: Runtime, attempt: Attempt, store: fun(entry: InventoryEntry, json: string)): table?

---@class ReleaseReader: Reader
---@field name string the revision's
---@field draft Draft
---@field search? SkippedSearch once the draft is complete

---@param self ReleaseReader
---@param rt Runtime
---@param attempt Attempt
---@param store fun(entry: InventoryEntry, json: string)
---@return table? contents
local function read_release(self, rt, attempt, store)
  local draft = self.draft
  if self.search then
    self.search:advance(rt, need(attempt:release()))
  elseif draft:read(rt, attempt, store) then
    local earlier = draft.source.skipped[1] and history.earlier(rt, attempt, revisions.lineage(rt, attempt), self.name)
    self.search = SkippedSearch.new(draft, history.left_behind(rt, earlier or {}, draft.entries))
  end
  if not (self.search and self.search:is_complete()) then
    return nil
  end
  return {
    commit = need(attempt:release()).commit,
    protection = attempt.spec.manifests.collisionProtection or "Prevent",
    entries = draft.entries,
    unread = self.search.found,
    filled = draft.placeholders.filled,
    warnings = draft:warnings(),
  }
end

---@param rt Runtime
---@param attempt Attempt
---@param name string
---@param work? Preparation
---@return Preparation? unfinished
local function write_revision(rt, attempt, name, work)
  if not work then
    local reader = attempt.rollback and require("engines.manifests.rollback").open(rt, attempt)
      or { read = read_release, name = name, draft = Draft.open(rt, attempt, InstalledValues.open(rt, attempt)) }
    work = { reader = reader, writer = revisions.writer(name) }
    history.sweep(rt, attempt, name)
  end
  local contents = work.reader:read(rt, attempt, function(entry, json)
    work.writer:add(rt, attempt, entry, json)
  end)
  if not contents then
    return work
  end
  work.writer:flush(rt, attempt)
  local own = { name = name, attempt = attempt.number, account = attempt:account(), parts = work.writer.parts }
  revisions.seal(rt, attempt, tables.merge(contents, own))
end

---@param rt Runtime
---@param attempt Attempt
---@return Observation
function prepare.advance(rt, attempt)
  local origin = attempt.rollback and attempt.rollback.run.name or need(attempt:release()).commit
  local name = attempt:unique_name(attempt.name .. "-revision", origin .. attempt:stamp())
  local memo = "manifests/prepare/" .. name
  local work = rt.memo.get(memo)
  rt.memo.set(memo, nil)
  local missing_anchor = not work and history.inherit(rt, attempt)
  if missing_anchor then
    missing_anchor:ensure()
  end

  if work or not revisions.find(rt, attempt, name) then
    local unfinished, failure = step.try(write_revision, rt, attempt, name, work)
    if unfinished then
      rt.memo.set(memo, unfinished, ABANDONED_AFTER)
      return { phase = "Pending", reason = "Reading", message = "Reading the manifests.", after = Budget.PAUSE }
    elseif failure and not failure.retryable and failure.kind ~= "Waiting" then
      step.try(history.sweep, rt, attempt) -- drops the parts stored so far; if it fails, the next attempt does
      fail(failure)
    end
    check(failure)
  end

  kustomize.discard(rt, attempt)
  check(attempt:grant_access())
  local run = { name = name, step = "check", at = 1 }
  return { phase = "Running", reason = "Started", message = "Checking the objects before any is changed.", run = run }
end

return prepare
