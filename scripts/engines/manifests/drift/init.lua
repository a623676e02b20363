-- Compares the cluster with the revision that succeeded, as its service account, once in each `driftInterval`. A check
-- takes the objects in the order of the rollout, and under Correct puts each back as it comes to it. Its result is the
-- condition Drifted. `compare` says what counts as a change, and `turns` sets the pace.
local Applier = require("engines.manifests.apply")
local Budget = require("engines.manifests.budget")
local compare = require("engines.manifests.drift.compare")
local inventory = require("engines.manifests.inventory")
local ownership = require("engines.manifests.ownership")
local refusals = require("lib.refusals")
local rekeyed = require("engines.manifests.rekeyed")
local revisions = require("engines.manifests.revisions")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local turns = require("engines.manifests.drift.turns")
local need, fail = step.need, step.fail

local drift = {}

local FIRST_RECHECK = 10 -- seconds after a correction or a fault; it doubles up to the interval
local MOST_NAMED, MOST_FIELDS, LONGEST_FINDING = 8, 3, 240
-- Requests that a turn needs besides one for each object: for the reconciles that book and take it, which read the
-- anchor, and for the most that its last object may take.
local OVERHEAD, RESERVE = 4, 7
local CHECKS = { name = "itz_deployer_drift_checks_total", help = "Drift checks that have ended, by result." }
local RESULTS = { "Clean", "Corrected", "Drifted", "Unreadable" }
local EXPIRING_KINDS = tables.set("CertificateSigningRequest.certificates.k8s.io Event Event.events.k8s.io")

---It lives in a memo. If that is lost, a check that is due starts at the top.
---@class DriftState
---@field attempt integer
---@field corrects boolean
---@field turn? Turn the one that is booked
---@field checked_at number
---@field recheck_in? number seconds, in place of the interval
---@field condition? Condition|false the result of the last check
---@field progress? DriftProgress

---@class DriftProgress
---@field at integer
---@field left integer how many objects it has yet to read
---@field drifted string[]
---@field unread string[]
---@field is_unsettled? boolean it has written, or has met a fault

---One turn of a check.
---@class DriftCheck
---@field rt Runtime
---@field attempt Attempt
---@field revision Revision
---@field applier Applier
---@field corrects boolean
---@field corrected string[]
local Check = {}
Check.__index = Check

---Whether it is meant to end and go, so that making it again would repeat its work.
---@param entry InventoryEntry
---@return boolean
function Check:is_transient(entry)
  local kind = inventory.group_kind(entry)
  if entry.hook or entry.idle or EXPIRING_KINDS[kind] then
    return true
  elseif kind == "Pod" then
    local pod = revisions.object(self.rt, self.revision, entry)
    return (tables.dig(pod, "spec", "restartPolicy") or "Always") ~= "Always"
  end
  return inventory.is_run(entry)
end

---@param entry InventoryEntry
---@param wanted Object
---@param live? Object
---@param dry_run? boolean
---@return Object applied
function Check:write(entry, wanted, live, dry_run)
  local marked = ownership.mark(self.rt, self.attempt, entry, tables.copy(self.rt, wanted))
  return self.applier:write({ wanted = marked, live = live }, dry_run)
end

---@param entry InventoryEntry
---@return string? finding such as "is missing"
---@return ObjectChange? correction if it is ours to make
function Check:inspect(entry)
  local rt = self.rt
  if self:is_transient(entry) then
    return
  end
  local live, failure = self.applier.kube.get(entry, { managed_fields = true })
  if not live then
    step.check(assert(failure).kind ~= "NotFound" and failure or nil)
    return "is missing", self.corrects and { wanted = revisions.object(rt, self.revision, entry) } or nil
  elseif not ownership.is_ours(self.attempt, live) then -- one that is orphaned, or another Deployment's, has an owner
    return not ownership.last_owner(live) and "has been replaced by one that is not this Deployment's" or nil
  elseif live.metadata.deletionTimestamp then
    return "is being deleted"
  end
  local wanted = revisions.object(rt, self.revision, entry)
  wanted.metadata.namespace = entry.namespace
  local changed, contested = compare.changed_fields(rt, wanted, live)
  local correction = { wanted = wanted, live = live }
  if changed[1] then
    correction.rekeyed = rekeyed.find(rt, wanted, live, function()
      return wanted
    end)
    local applied, refusal = step.try(self.write, self, entry, wanted, live, true)
    -- A change may be one that no apply can undo, or none until an item has been claimed.
    step.check(refusal and refusal.kind ~= "Invalid" and not correction.rekeyed[1] and refusal or nil)
    changed = applied and compare.changed_fields(rt, wanted, live, applied) or changed
  end
  -- What a correction leaves is named by the next check, so that the Event lists only what was put back.
  local named = self.corrects and changed[1] and changed or tables.concat(changed, contested)
  if named[1] then
    return ("has changed (%s)"):format(text.listing(named, MOST_FIELDS)), changed[1] and correction
  end
end

---The cached Deployment may be behind a suspension, a deletion or a newer attempt, so the API server is asked.
---@param entry InventoryEntry
---@param correction ObjectChange
function Check:correct(entry, correction)
  local cached = self.attempt.deployment
  if need(self.rt.kube.get(cached)).metadata.resourceVersion ~= cached.metadata.resourceVersion then
    fail({ kind = "Outdated", retryable = true, message = "the Deployment has just changed" })
  end
  self.applier:claim_rekeyed(correction)
  self:write(entry, correction.wanted, correction.live)
end

---@param entry InventoryEntry
---@param progress DriftProgress edited in place
---@return boolean is_done
function Check:visit(entry, progress)
  local title, finding, correction = inventory.title(entry), nil, nil
  local failure = step.failure_of(function()
    finding, correction = self:inspect(entry)
    if self.corrects and correction then
      self:correct(entry, correction)
    end
  end)
  if failure and failure.kind == "Outdated" then
    return false
  end
  local cause = failure and refusals.explain(failure, self.attempt.namespace, self.revision.account).message
  local list, words = progress.drifted, finding
  if finding and cause then
    words = ("%s and cannot be put back: %s"):format(finding, cause)
  elseif cause then
    list, words = progress.unread, ("cannot be compared: %s"):format(cause)
  elseif self.corrects and correction then
    list = self.corrected
  end
  list[#list + 1] = words and text.head(self.rt.secret.scrub(title .. " " .. words), LONGEST_FINDING)
  progress.is_unsettled = progress.is_unsettled or cause ~= nil or (self.corrects and finding ~= nil)
  return true
end

---@param findings string[]
---@return string sentences
local function summary(findings)
  local more = #findings > MOST_NAMED and (" There are %d more."):format(#findings - MOST_NAMED) or ""
  return table.concat(findings, ". ", 1, math.min(#findings, MOST_NAMED)) .. "." .. more
end

---Visits as many objects as the turn allows.
---@param rt Runtime
---@param attempt Attempt
---@param state DriftState
---@param requests integer
local function take_turn(rt, attempt, state, requests)
  local meter, budget, progress = { requests = OVERHEAD }, Budget.new(rt), assert(state.progress)
  rt = turns.metered(rt, meter)
  local revision = revisions.find(rt, attempt, attempt.run.name)
  if not revision then
    fail({ kind = "RevisionGone", message = "it is gone from the operator's namespace, and a rerun stores a new one" })
  end
  ---@cast revision Revision
  local entries, applier = revision.entries, Applier.new(rt, attempt, revision, budget)
  local fields = { rt = rt, attempt = attempt, revision = revision, applier = applier, corrects = state.corrects }
  local check = setmetatable(tables.merge(fields, { corrected = {} }), Check)
  while entries[progress.at] and meter.requests + RESERVE <= requests and not budget:is_spent() do
    budget:spend(entries[progress.at].size)
    if not check:visit(entries[progress.at], progress) then
      break
    end
    progress.at = progress.at + 1
  end
  progress.left = #entries - progress.at + 1
  if check.corrected[1] then
    local message = "Put back what had drifted: " .. summary(check.corrected)
    rt.log.info(message)
    rt.kube.event(attempt.deployment, { reason = "DriftCorrected", message = message })
  end
end

---Drift that is known outranks what could not be read.
---@param progress DriftProgress
---@return Condition|false
local function condition_of(progress)
  if progress.drifted[1] then
    return { status = "True", reason = "Drifted", message = summary(tables.concat(progress.drifted, progress.unread)) }
  end
  return progress.unread[1] ~= nil and { status = "Unknown", reason = "Unreadable", message = summary(progress.unread) }
end

---Starts a check that is due, and goes on with it if its turn has come.
---@param rt Runtime
---@param attempt Attempt
---@param state DriftState edited in place
---@return number seconds until there is more to do
local function advance(rt, attempt, state)
  local now, interval = rt.time.now(), attempt.settings.driftInterval
  local due_at = state.checked_at + math.min(state.recheck_in or interval, interval)
  if not state.progress and now < due_at then
    return due_at - now
  end
  local count = tonumber((attempt.deployment.status.progress or ""):match("%d+$")) or turns.LONGEST
  local progress = state.progress or { at = 1, left = count, drifted = {}, unread = {} }
  -- The revision's inventory and one of its parts are two more requests.
  local turn, has_come = turns.ask(rt, state.turn, OVERHEAD + 2 + progress.left + RESERVE)
  state.progress, state.turn = progress, not has_come and turn or nil
  if not has_come then
    return turn.at - now
  end
  local failure = step.failure_of(take_turn, rt, attempt, state, turn.requests)
  if failure then
    table.insert(progress.unread, ("The revision %s cannot be read: %s"):format(attempt.run.name, failure.message))
  elseif progress.left > 0 then
    return Budget.PAUSE
  end
  local is_unsettled = progress.is_unsettled or failure
  state.recheck_in = is_unsettled and math.min(state.recheck_in and state.recheck_in * 2 or FIRST_RECHECK, interval)
    or nil
  state.condition, state.checked_at, state.progress = condition_of(progress), rt.time.now(), nil
  local result = tables.dig(state.condition, "reason") or (progress.is_unsettled and "Corrected" or "Clean")
  rt.metrics.add(CHECKS, 1, { result = result })
  return state.recheck_in or interval
end

---@param rt Runtime
---@param attempt Attempt one that has succeeded
---@return Drift
function drift.check(rt, attempt)
  local mode, deployment = tables.dig(attempt.spec, "manifests", "drift"), attempt.deployment
  if mode == "Off" or not tables.dig(attempt.run, "name") then -- an outcome that came back from a backup has no run
    return { condition = false }
  end
  local memo, corrects = "manifests/drift/" .. deployment.metadata.uid, mode == "Correct" and not attempt.spec.suspend
  local state = rt.memo.get(memo) or {}
  if state.attempt ~= attempt.number then -- the turn stays, so that no Deployment holds two
    state = { turn = state.turn, checked_at = rt.time.parse(deployment.status.completedAt or "") or 0 }
    for _, result in ipairs(RESULTS) do -- increase() needs the 0 before a 1
      rt.metrics.add(CHECKS, 0, { result = result })
    end
  elseif corrects and not state.corrects then -- whoever turns on Correct, or resumes, expects it at once
    state = { turn = state.turn, checked_at = 0 }
  end
  state.attempt, state.corrects = attempt.number, corrects
  local after = advance(rt, attempt, state)
  rt.memo.set(memo, state, after + 24 * 3600)
  return { condition = state.condition, after = after }
end

return drift
