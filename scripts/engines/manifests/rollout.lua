-- Takes a stored revision through its steps: check every object, apply phase by phase, and prune.
local Applier = require("engines.manifests.applier")
local Budget = require("engines.manifests.budget")
local Removal = require("engines.manifests.removal")
local cleanup = require("engines.manifests.cleanup")
local duration = require("lib.duration")
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local health = require("engines.manifests.health")
local phases = require("engines.manifests.phases")
local refusals = require("lib.refusals")
local revisions = require("engines.manifests.revisions")
local tables = require("lib.tables")
local text = require("lib.text")
local waves = require("engines.manifests.waves")

---@class RolloutHandle: WaveCursor
---@field name string the revision's
---@field step "check"|"apply"|"prune"
---@field blocking? string the object that it waits for
---@field waitingSince? string when that object came to be in the way
---@field troubledSince? string when it last stopped making progress by itself
---@field quietSince? string when the phase first waited for an object with no status
---@field changedAt? string when it last changed an object whose status names no generation
---@field completed? table<string, true> the slots of the phase's Jobs that were seen to end ahead of their turn
---@field unjudged? string[] the first objects that passed though their status was not understood
---@field unjudgedCount? integer
---@field cleanup? boolean it has hooks or Jobs to clean up once the attempt has ended
---@field inherits? boolean it takes objects from another Deployment, which then does not remove them
---@field creates? boolean the check has found an object absent
---@field continues? boolean the objects were installed by another Deployment, which has run the install hooks
---@field stamp? string the spec's when it began to wait for that
---@field pruningSince? string
---@field deferred? string why the prune is left until after the attempt
---@field unpruned? string why the first object that stays could not be pruned
---@field pruned? boolean nothing of earlier attempts is left

---@class Rollout
---@field rt Runtime
---@field attempt Attempt
---@field revision Revision
---@field list InventoryEntry[] what it applies
---@field run RolloutHandle
---@field budget Budget
local Rollout = {}
Rollout.__index = Rollout

local PATIENCE = 600 -- with an object that is Degraded or cannot be written; a workload's own deadline is as long
local QUIET_PATIENCE = 10 -- for a controller to write a first status; some kinds never get one
local NOTICE = 5 -- for a controller to replace a status that may be about the old spec
local LOOKED_AHEAD, MOST_NAMED = 10, 10

---@param step "apply"|"prune"
function Rollout:begin(step)
  local continues = self.run.continues
  self.run = { name = self.run.name, step = step, at = 1, inherits = self.run.inherits }
  self.run.cleanup, self.run.continues = cleanup.is_needed(self.list), continues
end

---@param field "waitingSince"|"troubledSince"|"quietSince"|"pruningSince" set to now, unless it is set
---@return number seconds
function Rollout:seconds_since(field)
  self.run[field] = self.run[field] or self.rt.time.format(self.rt.time.now())
  return duration.since(self.rt, self.run[field])
end

---@param entry InventoryEntry
---@param hindrance Failure
---@param preface string
---@return Observation
function Rollout:failed(entry, hindrance, preface)
  hindrance = refusals.explain(hindrance, self.attempt.namespace, self.revision.account)
  self.run.blocking = entries.title(entry)
  local diagnostic = {
    component = "Manifests",
    taskName = self.run.step == "check" and "check" or phases.name(entry),
    stepName = self.run.blocking,
    reason = hindrance.kind,
    message = hindrance.message,
    remediationHint = hindrance.hint or "Mend the object or the release, then upgrade or rerun. Nothing was pruned.",
  }
  return {
    phase = "Failed",
    category = hindrance.category or "RolloutFailed",
    message = ("%s: %s: %s"):format(preface, self.run.blocking, hindrance.message),
    diagnostics = { diagnostic },
  }
end

---Notes what is in the way, and how long it has been.
---@param entry InventoryEntry
---@param hindrance Failure
---@return boolean is_hopeless
function Rollout:endure(entry, hindrance)
  local run, title = self.run, entries.title(entry)
  if run.blocking ~= title then
    run.blocking, run.waitingSince, run.troubledSince = title, nil, nil
  end
  self:seconds_since("waitingSince")
  if hindrance.kind == "Waiting" and run.step ~= "prune" then
    run.troubledSince = nil
    return false
  end
  local may_pass = hindrance.retryable or hindrance.kind == "Waiting"
  return not may_pass or self:seconds_since("troubledSince") >= PATIENCE
end

---The wait for a hand-over may be a mistake in the release, so an edit to the spec ends it.
---@param applier Applier
---@param hindrance Failure? edited in place
function Rollout:note_handover(applier, hindrance)
  local run = self.run
  run.inherits = run.inherits or applier.inherits
  if hindrance and hindrance.reason == "HandOver" then
    run.stamp = run.stamp or self.attempt:stamp()
    hindrance.kind = run.stamp == self.attempt:stamp() and hindrance.kind or "Collision"
  end
end

---@param preface string
---@param hindrance Failure?
---@param doing string
---@return Observation
function Rollout:going_on(preface, hindrance, doing)
  local run = self.run
  if not hindrance then
    run.blocking, run.waitingSince, run.troubledSince = nil, nil, nil
    return { phase = "Running", reason = "Started", message = ("%s: %s."):format(preface, doing), after = 0.01 }
  end
  local is_stuck = (run.troubledSince and run.step ~= "prune") or hindrance.reason == "Stuck"
  return {
    phase = "Running",
    reason = is_stuck and "Stuck" or hindrance.reason == "HandOver" and "HandOver" or "Started",
    message = ("%s: waiting for %s: %s"):format(preface, run.blocking, hindrance.message),
    after = math.min(0.5 + self:seconds_since("waitingSince") / 10, 10),
  }
end

---To a release that is handed over whole, as in a rename, this is no install. That holds for its retries too.
function Rollout:note_continuation()
  local continues, left_out = self.run.inherits and not self.run.creates, {}
  for _, earlier in ipairs(self.attempt.deployment.status.history or {}) do
    continues = continues or tables.dig(earlier, "run", "continues")
  end
  for _, entry in ipairs(continues and self.list or {}) do
    left_out[#left_out + 1] = tables.dig(entry.hook, "once") and entry
  end
  if left_out[1] then
    self.run.continues = true
    local message = "The objects were handed over, so these install hooks do not run again: %s."
    self.attempt:warn("HookNotRun", message:format(text.listing(left_out, MOST_NAMED, entries.title)))
  end
end

---Its end is written to status before anything is applied, so a revision that is at this step has left no object.
---@return Observation
function Rollout:check()
  for _, warning in ipairs(self.revision.warnings or {}) do
    self.attempt:warn(warning.reason, warning.message)
  end
  local applier, list = Applier.new(self.rt, self.attempt, self.revision, self.budget), self.list
  local hindrance = waves.walk(list, self.run, self.budget, {
    wave = phases.group,
    act = function(entry)
      return applier:check(entry)
    end,
  })
  self:note_handover(applier, hindrance)
  self.run.creates = self.run.creates or applier.creates
  if hindrance and self:endure(list[self.run.at], hindrance) then
    return self:failed(list[self.run.at], hindrance, "Nothing was changed")
  end
  if list[self.run.at] then
    return self:going_on("Before any change", hindrance, "checking the objects")
  end
  self:note_continuation()
  self:begin("apply")
  return self:going_on(phases.titles(list)(1), nil, "applying")
end

---@param entry InventoryEntry
---@return Failure? hindrance
---@return boolean? is_guess it passes with a status that is missing or not understood
function Rollout:probe(entry)
  if not health.is_judged(entry) or tables.dig(self.run.completed, tostring(entry.slot)) then
    return nil
  end
  if self.run.changedAt and not entries.is_built_in(entry) and duration.since(self.rt, self.run.changedAt) < NOTICE then
    return failures.waiting("its controller may not have seen the change yet")
  end
  self.budget:spend(entry.size)
  local hindrance, is_guess =
    health.probe(self.rt, self.rt.kube.as(self.attempt.namespace, self.revision.account), entry)
  if self.run.continues and tables.dig(entry.hook, "once") and tables.dig(hindrance, "kind") == "Missing" then
    return nil
  end
  local failed_at = tables.dig(hindrance, "at")
  if hindrance and failed_at and failed_at <= self.attempt.deployment.status.startedAt then -- it may yet recover
    hindrance.kind, hindrance.retryable = "Degraded", true
  end
  if hindrance and hindrance.reason == "NoStatus" and self:seconds_since("quietSince") >= QUIET_PATIENCE then
    return nil, health.expects_status(self.rt, entry)
  end
  return hindrance, is_guess
end

---@param entry InventoryEntry
---@return Failure?
function Rollout:settle(entry)
  local run, hindrance, is_guess = self.run, self:probe(entry)
  if is_guess then
    run.unjudged, run.unjudgedCount = run.unjudged or {}, (run.unjudgedCount or 0) + 1
    run.unjudged[#run.unjudged + 1] = #run.unjudged < MOST_NAMED and text.head(entries.title(entry), 200) or nil
  end
  return hindrance
end

---One Warning for all of them, when the applying ends.
function Rollout:warn_of_unjudged()
  local named = self.run.unjudged
  if named then
    local more = self.run.unjudgedCount - #named
    local list = table.concat(named, ", ") .. (more > 0 and (" and %d more"):format(more) or "")
    local message = "These passed only because their status is missing or not understood: %s. "
      .. "Give them a health script, or the annotation techzone.ibm.com/wait-for."
    self.attempt:warn("HealthUnknown", message:format(list))
  end
end

---An object that has failed for good may be why the one before it never gets healthy. And somebody may
---delete a finished Job before its turn comes.
---@return InventoryEntry? entry
---@return Failure? hindrance
function Rollout:failure_ahead()
  local list, looked = self.list, 0
  for position = self.run.at + 1, #list do
    local entry = list[position]
    if phases.group(entry) ~= phases.group(list[self.run.at]) or self.budget:is_spent() then
      return nil
    end
    local is_job = entries.group_kind(entry) == "Job.batch"
    looked = looked + (health.is_judged(entry) and 1 or 0)
    local hindrance = (is_job or looked <= LOOKED_AHEAD) and self:probe(entry)
    if hindrance and hindrance.kind ~= "Waiting" and not hindrance.retryable then
      return entry, hindrance
    elseif is_job and not hindrance then
      self.run.completed = tables.merge(self.run.completed, { [tostring(entry.slot)] = true })
    end
  end
end

---@return Observation? observation
---@return Failure? failure
function Rollout:apply()
  local applier, list = Applier.new(self.rt, self.attempt, self.revision, self.budget), self.list
  local run = self.run
  ---@type WavePlan
  local plan = {
    wave = phases.group,
    act = function(entry)
      run.quietSince, run.completed = nil, nil
      local failure = applier:apply(entry)
      run.changedAt = applier.has_outrun_status and self.rt.time.format(self.rt.time.now()) or run.changedAt
      applier.has_outrun_status = nil
      return failure
    end,
    settle = function(entry)
      return self:settle(entry)
    end,
  }
  local hindrance = waves.walk(list, run, self.budget, plan)
  self:note_handover(applier, hindrance)
  local entry = list[run.at]
  if not entry then
    self:warn_of_unjudged()
    self:begin("prune")
    return self:prune()
  end
  local title, failed, cause = phases.titles(list)(run.at), nil, nil
  if hindrance and self:endure(entry, hindrance) then
    failed, cause = entry, hindrance
  elseif hindrance and run.settling then
    failed, cause = self:failure_ahead()
  end
  if failed then
    self:warn_of_unjudged()
  end
  local observation = failed and cause and self:failed(failed, cause, title .. " failed")
    or self:going_on(title, hindrance, run.settling and "checking health" or "applying")
  observation.progress = ("%d/%d"):format(waves.settled(list, run, plan), #list)
  return observation
end

---The release is rolled out by now, so an object that will not go is left with a Warning, for the next prune.
---@return Observation? observation
---@return Failure? failure
function Rollout:prune()
  local run = self.run
  local options = { budget = self.budget, staying = self.revision, waited = self:seconds_since("pruningSince") }
  local removal, failure = Removal.open(self.rt, self.attempt, options)
  if not removal then
    return nil, failure
  end
  local plan = removal:plan(function(entry, hindrance)
    if hindrance.reason == "Behind" or not self:endure(entry, hindrance) then
      return hindrance
    end
    run.unpruned = run.unpruned or self.rt.secret.scrub(("%s: %s"):format(run.blocking, hindrance.message)):sub(1, 512)
  end)
  local hindrance = waves.walk(removal.list, run, self.budget, plan)
  if hindrance and hindrance.reason == "Behind" then
    run.deferred = hindrance.message
  elseif removal.list[run.at] then
    return self:going_on("Pruning", hindrance, "removing what has left the release")
  elseif not run.unpruned then
    failure = revisions.delete_all(self.rt, self.attempt, tables.sorted_keys(removal.lineage.inherited))
  end
  return not failure and self:succeeded() or nil, failure
end

---@return Observation
function Rollout:succeeded()
  local count, unpruned, deferred = #self.list, self.run.unpruned, self.run.deferred
  local message = ("Rolled out %d object%s."):format(count, count == 1 and "" or "s")
  if deferred then
    message = ("%s The prune comes afterwards, because %s."):format(message, deferred)
  elseif unpruned then
    message = message .. " " .. Removal.warn_unpruned(self.rt, self.attempt, unpruned)
  end
  local pruned = not (unpruned or deferred) or nil
  self.run = tables.merge({ name = self.run.name, pruned = pruned, deferred = deferred, cleanup = self.run.cleanup })
  return { phase = "Succeeded", message = message, progress = ("%d/%d"):format(count, count) }
end

---What a cancellation or a time-out finds. Once pruning has begun the release is in place, and that is a success.
---@return Observation
function Rollout:interrupted()
  if self.run.step == "prune" then
    self.run.unpruned = self.run.unpruned or "it was stopped"
    return self:succeeded()
  end
  self:warn_of_unjudged()
  return { phase = "Running", reason = "Started", message = self.attempt.deployment.status.message }
end

local rollout = {}

---@param rt Runtime
---@param attempt Attempt
---@return Observation? observation
---@return Failure? failure
function rollout.advance(rt, attempt)
  local revision, failure = revisions.load(rt, attempt, assert(attempt.run.name))
  if failures.is_absence(failure) then
    local message = ("The revision %s is gone from the operator's namespace."):format(attempt.run.name)
    return { phase = "Failed", category = "RunLost", message = message, hint = "Rerun, which stores a new one." }
  elseif not revision then
    return nil, failure
  end
  local run = tables.copy(rt, attempt.run) --[[@as RolloutHandle]]
  local self = { rt = rt, attempt = attempt, revision = revision, run = run, budget = Budget.new(rt) }
  self.list = entries.active(revision.entries)
  setmetatable(self, Rollout)
  local observation, problem = self[attempt.stopping and "interrupted" or run.step](self)
  return observation and tables.merge(observation, { run = self.run }), problem
end

---Says where a rollout that is being stopped had got to.
---@param attempt Attempt
---@return Observation?
function rollout.diagnose(attempt)
  local diagnostic = attempt.stopping
    and {
      component = "Manifests",
      stepName = attempt.run.blocking,
      reason = attempt.stopping.category,
      message = attempt.deployment.status.message,
    }
  return diagnostic and { diagnostics = { diagnostic } }
end

return rollout
