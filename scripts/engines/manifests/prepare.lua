-- Turns a release into a stored revision, over as many reconciles as that takes. Nothing of the release is applied.
local Budget = require("engines.manifests.budget")
local Draft = require("engines.manifests.draft")
local InstalledValues = require("engines.manifests.installed_values")
local SkippedSearch = require("engines.manifests.skipped_files")
local history = require("engines.manifests.history")
local revisions = require("engines.manifests.revisions")
local step = require("lib.step")
local need, check, fail = step.need, step.check, step.fail

local prepare = {}

local ABANDONED_AFTER = 120

---It waits in a memo between reconciles. If that is lost, the release is read again from the top.
---@class Preparation
---@field draft Draft
---@field writer PartWriter
---@field search? SkippedSearch once the draft is complete

---@param rt Runtime
---@param attempt Attempt
---@param name string the revision's
---@param work Preparation
---@return boolean is_complete
local function read(rt, attempt, name, work)
  local draft = work.draft
  if work.search then
    work.search:advance(rt, need(attempt:release()))
    return work.search:is_complete()
  end
  local is_read = draft:read(rt, attempt, function(entry, json)
    work.writer:add(rt, attempt, entry, json)
  end)
  if not is_read then
    return false
  end
  local staying = { name = name, entries = draft.entries }
  local leaving = draft.source.skipped[1] and history.left_behind(rt, attempt, revisions.lineage(rt, attempt), staying)
  work.search = SkippedSearch.new(draft, leaving or {})
  return work.search:is_complete()
end

---@param rt Runtime
---@param attempt Attempt
---@param name string
---@param work? Preparation
---@return Preparation? unfinished
local function write_revision(rt, attempt, name, work)
  if not work then
    work = { draft = Draft.open(rt, attempt, InstalledValues.open(rt, attempt)), writer = revisions.writer(name) }
    history.sweep(rt, attempt, name)
  end
  if not read(rt, attempt, name, work) then
    return work
  end
  work.writer:flush(rt, attempt)
  revisions.seal(rt, attempt, {
    name = name,
    attempt = attempt.number,
    commit = need(attempt:release()).commit,
    account = attempt:account(),
    protection = attempt.spec.manifests.collisionProtection or "Prevent",
    parts = work.writer.parts,
    entries = work.draft.entries,
    unread = work.search.found,
    filled = work.draft.placeholders.filled,
    warnings = work.draft:warnings(),
  })
end

---@param rt Runtime
---@param attempt Attempt
---@return Observation
function prepare.advance(rt, attempt)
  local name = attempt:unique_name(attempt.name .. "-revision", need(attempt:release()).commit .. attempt:stamp())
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

  check(attempt:grant_access())
  local run = { name = name, step = "check", at = 1 }
  return { phase = "Running", reason = "Started", message = "Checking the objects before any is changed.", run = run }
end

return prepare
