-- Turns a release into a stored revision, over as many reconciles as that takes. Nothing of the release is applied.
local Draft = require("engines.manifests.draft")
local anchor = require("engines.manifests.anchor")
local failures = require("lib.failures")
local retention = require("engines.manifests.retention")
local revisions = require("engines.manifests.revisions")
local tables = require("lib.tables")

local prepare = {}

local ABANDONED_AFTER = 120

---What a restart forgets is only done again.
---@type table<string, { draft: Draft, writer: PartWriter, touched_at: number }>
local unfinished = {}

---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@param name string
---@return Observation? observation while there is more to read
---@return Failure? failure
local function write_revision(rt, attempt, release, name)
  local work = unfinished[name]
  unfinished[name] = nil
  local writer = work and work.writer or revisions.writer(name)
  local draft, failure = work and work.draft, nil ---@type Draft?, Failure?
  if not draft then
    draft, failure = Draft.open(rt, attempt, release)
    failure = failure or retention.sweep(rt, attempt, name)
  end
  if not draft or failure then
    return nil, failure
  end
  local is_complete, problem = draft:read_on(rt, attempt, release, function(entry, json)
    return writer:add(rt, attempt, entry, json)
  end)
  if not is_complete and not problem then
    unfinished[name] = { draft = draft, writer = writer, touched_at = rt.time.now() }
    return { phase = "Pending", reason = "Reading", message = "Reading the manifests.", after = 0.01 }
  end
  return nil,
    problem or draft:arrange(rt, attempt) or writer:flush(rt, attempt) or revisions.seal(rt, attempt, {
      name = name,
      attempt = attempt.number,
      commit = release.commit,
      account = attempt:account(),
      protection = attempt.spec.manifests.collisionProtection or "Prevent",
      parts = writer.parts,
      entries = draft.entries,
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
    stored, absence = revisions.load(rt, name)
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
  failure = attempt:grant_access() or anchor.create(rt, attempt)
  local started = { phase = "Running", reason = "Started", message = "Checking the objects before any is changed." }
  return not failure and tables.merge(started, { run = { name = name, step = "check", at = 1 } }) or nil, failure
end

return prepare
