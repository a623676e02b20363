-- Turns a release into a stored revision, over as many reconciles as that takes. Nothing of the release is applied.
local Draft = require("engines.manifests.draft")
local EarlierValues = require("engines.manifests.earlier_values")
local SkippedSearch = require("engines.manifests.skipped")
local failures = require("lib.failures")
local retention = require("engines.manifests.retention")
local revisions = require("engines.manifests.revisions")
local succession = require("engines.manifests.succession")
local tables = require("lib.tables")

local prepare = {}

local ABANDONED_AFTER = 120

---@class Preparation
---@field name string the revision's
---@field draft Draft
---@field writer PartWriter
---@field search? SkippedSearch once the draft is complete
---@field touched_at? number

---What a restart forgets is only done again.
---@type table<string, Preparation>
local unfinished = {}

---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@param name string
---@return Preparation? work
---@return Failure? failure
local function begin(rt, attempt, release, name)
  local draft, earlier, failure = nil, EarlierValues.open(rt, attempt)
  if earlier then
    draft, failure = Draft.open(rt, attempt, release, earlier)
  end
  failure = failure or retention.sweep(rt, attempt, name)
  return not failure and { name = name, draft = draft, writer = revisions.writer(name) } or nil, failure
end

---@param rt Runtime
---@param attempt Attempt
---@param work Preparation
---@return SkippedSearch? search
---@return Failure? failure
local function begin_search(rt, attempt, work)
  local leaving, failure = {}, nil ---@type InventoryEntry[]?, Failure?
  if work.draft.source.skipped[1] then
    local lineage
    lineage, failure = revisions.lineage(rt, attempt)
    if lineage then
      leaving, failure =
        retention.left_behind(rt, attempt, lineage.heads, { name = work.name, entries = work.draft.entries })
    end
  end
  return not failure and SkippedSearch.new(work.draft, assert(leaving)) or nil, failure
end

---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@param work Preparation
---@return boolean is_complete
---@return Failure? failure
local function read_on(rt, attempt, release, work)
  if work.search then
    return work.search:go_on(rt, release)
  end
  local is_complete, failure = work.draft:read_on(rt, attempt, release, function(entry, json)
    return work.writer:add(rt, attempt, entry, json)
  end)
  if not is_complete or failure then
    return false, failure
  end
  failure = work.draft:arrange(rt, attempt)
  if not failure then
    work.search, failure = begin_search(rt, attempt, work)
  end
  return work.search ~= nil and work.search:is_complete(), failure
end

---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@param name string
---@return Observation? observation while there is more to read
---@return Failure? failure
local function write_revision(rt, attempt, release, name)
  local work, failure = unfinished[name], nil ---@type Preparation?, Failure?
  unfinished[name] = nil
  if not work then
    work, failure = begin(rt, attempt, release, name)
  end
  if not work then
    return nil, failure
  end
  local is_complete, problem = read_on(rt, attempt, release, work)
  if not is_complete and not problem then
    unfinished[name], work.touched_at = work, rt.time.now()
    return { phase = "Pending", reason = "Reading", message = "Reading the manifests.", after = 0.01 }
  end
  return nil,
    problem or work.writer:flush(rt, attempt) or revisions.seal(rt, attempt, {
      name = name,
      attempt = attempt.number,
      commit = release.commit,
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
---@return Observation? observation
---@return Failure? failure
function prepare.advance(rt, attempt)
  for name, work in pairs(unfinished) do
    unfinished[name] = rt.time.now() < work.touched_at + ABANDONED_AFTER and work or nil
  end
  local release, failure = attempt:release()
  if not release then
    return nil, failure
  end
  local name = attempt:unique_name(attempt.name .. "-revision", release.commit .. attempt:stamp())
  local stored, absence = nil, nil
  if not unfinished[name] then
    failure = succession.settle(rt, attempt)
    if failure then
      return nil, failure
    end
    stored, absence = revisions.load(rt, attempt, name)
  end
  if absence and not failures.is_absence(absence) then
    return nil, absence
  elseif not stored then
    local reading, problem = write_revision(rt, attempt, release, name)
    if problem and not problem.retryable and problem.kind ~= "Waiting" then
      retention.sweep(rt, attempt) -- whatever this misses goes with the next attempt
    end
    if reading or problem then
      return reading, problem
    end
  end
  failure = attempt:grant_access()
  local started = { phase = "Running", reason = "Started", message = "Checking the objects before any is changed." }
  return not failure and tables.merge(started, { run = { name = name, step = "check", at = 1 } }) or nil, failure
end

return prepare
