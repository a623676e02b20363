-- Takes a stored revision through check, apply and prune. Each of the three is a method below. It resumes at the cursor
-- in `status.run`, and goes on until the budget is spent or an object blocks it.
local Applier = require("engines.manifests.apply")
local Budget = require("engines.manifests.budget")
local Removal = require("engines.manifests.removal")
local duration = require("lib.duration")
local health = require("engines.manifests.health")
local inventory = require("engines.manifests.inventory")
local job_log = require("engines.manifests.job_log")
local phases = require("engines.manifests.phases")
local refusals = require("lib.refusals")
local revisions = require("engines.manifests.revisions")
local rivals = require("engines.manifests.rivals")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local tidy = require("engines.manifests.tidy")
local walk = require("engines.manifests.walk")

---What `status.run` holds.
---@class RolloutHandle: BatchCursor
---@field name string the revision's
---@field step "check"|"apply"|"prune"
---@field blocking? string the object that it waits for
---@field waitingSince? string since when it waits for that object
---@field troubledSince? string since when that object is failing, and not just slow
---@field quietSince? string since when the phase waits for an object with no status
---@field overdueSince? string since when the phase waits for a workload that missed its deadline before this attempt
---@field changedAt? string when it last changed an object whose status names no generation
---@field completed? table<string, true> the slots of the phase's Jobs that were seen to complete before their turn
---@field postponed? table<string, true> the slots of the batch's objects that the API server could not take at their turn
---@field unjudged? string[] the first objects that passed though their status was not understood
---@field unjudgedCount? integer
---@field cleanup? boolean `tidy` has hooks or Jobs to clean up
---@field inherits? boolean it takes objects from another Deployment, which then does not remove them
---@field creates? boolean the check has found an object absent
---@field continues? boolean another Deployment installed the objects, and has run the install hooks
---@field stamp? string the spec hash when it began to wait for a hand-over
---@field pruningSince? string
---@field deferred? string why the prune is left to `tidy`
---@field unpruned? string why the first object that stays could not be pruned
---@field pruned? boolean nothing of earlier attempts is left

---@class Rollout
---@field rt Runtime
---@field attempt Attempt
---@field revision Revision
---@field entries InventoryEntry[] those that it applies
---@field run RolloutHandle
---@field budget Budget
---@field applier Applier
local Rollout = {}
Rollout.__index = Rollout

local TROUBLE_TIMEOUT = 600 -- for an object that is Degraded or cannot be written; a workload's own deadline is as long
local FIRST_STATUS_TIMEOUT = 10 -- for a controller to write a first status; some kinds never get one
local NEW_STATUS_DELAY = 5 -- for a controller to replace a status that may be about the old spec
local MOST_PROBED_AHEAD, MOST_NAMED, MOST_POSTPONED = 10, 10, 100
local HINT = "Fix the object or the release, then upgrade or rerun. "
  .. "What has left the release is still there, unless it held a port, an address or a host that its successor needs."

---@param name "apply"|"prune"
function Rollout:begin(name)
  local run =
    { name = self.run.name, step = name, at = 1, inherits = self.run.inherits, continues = self.run.continues }
  for _, entry in ipairs(self.entries) do
    run.cleanup = run.cleanup or tidy.needs_cleanup(entry) or nil
  end
  self.run = run
end

---@param field "waitingSince"|"troubledSince"|"quietSince"|"overdueSince"|"pruningSince" set to now, unless it is set
---@return number seconds
function Rollout:seconds_since(field)
  self.run[field] = self.run[field] or self.rt.time.format(self.rt.time.now())
  return duration.since(self.rt, self.run[field])
end

---Notes which object is in the way. A wait has no deadline, except in a prune. A transient failure has one.
---@param entry InventoryEntry
---@param blocker Failure
---@return boolean
function Rollout:gives_up_on(entry, blocker)
  local run, title, is_wait = self.run, inventory.title(entry), blocker.kind == "Waiting"
  if run.blocking ~= title then
    run.blocking, run.waitingSince, run.troubledSince = title, nil, nil
  end
  self:seconds_since("waitingSince")
  if is_wait and run.step ~= "prune" then
    run.troubledSince = nil
    return false
  end
  return not (is_wait or blocker.retryable) or self:seconds_since("troubledSince") >= TROUBLE_TIMEOUT
end

---@param preface string
---@param blocker Failure?
---@param doing string what it says with no blocker
---@return Observation
function Rollout:running(preface, blocker, doing)
  local run = self.run
  if not blocker then
    run.blocking, run.waitingSince, run.troubledSince = nil, nil, nil
    return { phase = "Running", reason = "Started", message = ("%s: %s."):format(preface, doing), after = Budget.PAUSE }
  end
  local is_stuck = (run.troubledSince and run.step ~= "prune") or blocker.reason == "Stuck"
  return {
    phase = "Running",
    reason = is_stuck and "Stuck" or blocker.reason == "HandOver" and "HandOver" or "Started",
    message = ("%s: waiting for %s: %s"):format(preface, run.blocking, blocker.message),
    after = math.min(0.5 + self:seconds_since("waitingSince") / 10, 10),
  }
end

---@param preface string
---@param entry InventoryEntry
---@param blocker Failure
---@return Observation
function Rollout:failed(preface, entry, blocker)
  blocker = refusals.explain(blocker, self.attempt.namespace, self.revision.account)
  self.run.blocking = inventory.title(entry)
  self:warn_of_unjudged()
  local diagnostic = {
    component = "Manifests",
    taskName = self.run.step == "check" and "check" or phases.name(entry),
    stepName = self.run.blocking,
    reason = blocker.kind,
    message = blocker.message,
    remediationHint = blocker.hint or HINT,
  }
  if blocker.kind == "Failed" and inventory.group_kind(entry) == "Job.batch" then
    -- The outcome must not depend on a log that cannot be read.
    diagnostic = tables.merge(diagnostic, (step.try(job_log.read, self.rt, self.attempt, self.revision.account, entry)))
  end
  return {
    phase = "Failed",
    category = blocker.category or "RolloutFailed",
    message = ("%s: %s: %s"):format(preface, self.run.blocking, blocker.message),
    diagnostics = { diagnostic },
  }
end

---@return Observation
function Rollout:succeeded()
  local count, run = #self.entries, self.run
  local message = ("Rolled out %d object%s."):format(count, count == 1 and "" or "s")
  if run.deferred then
    message = ("%s The prune comes afterwards, because %s."):format(message, run.deferred)
  elseif run.unpruned then
    message = message .. " " .. Removal.warn_unpruned(self.rt, self.attempt, run.unpruned)
  end
  local pruned = not (run.unpruned or run.deferred) or nil
  self.run = tables.merge({ name = run.name, pruned = pruned, deferred = run.deferred, cleanup = run.cleanup })
  return { phase = "Succeeded", message = message, progress = ("%d/%d"):format(count, count) }
end

---@param plan BatchPlan
---@return Failure? blocker of the entry at the cursor
function Rollout:walk(plan)
  local run = self.run
  local blocker = step.failure_of(walk.advance, self.rt, self.budget, self.entries, run, plan)
  run.inherits = run.inherits or self.applier.inherits
  -- A wait for a hand-over may be a mistake in the release, so an edit to the spec ends it.
  if blocker and blocker.reason == "HandOver" then
    run.stamp = run.stamp or self.attempt:stamp()
    blocker.kind = run.stamp == self.attempt:stamp() and blocker.kind or "Collision"
  end
  return blocker
end

---A release that is handed over whole, as in a rename, is installed already. So its install hooks do not run, in this
---attempt or in a retry of it.
function Rollout:skip_install_hooks_if_inherited()
  local continues, skipped = self.run.inherits and not self.run.creates, {}
  for _, earlier in ipairs(self.attempt.deployment.status.history or {}) do
    continues = continues or tables.dig(earlier, "run", "continues")
  end
  for _, entry in ipairs(continues and self.entries or {}) do
    skipped[#skipped + 1] = tables.dig(entry.hook, "once") and entry
  end
  if skipped[1] then
    self.run.continues = true
    local message = "The objects were handed over, so these install hooks do not run again: %s."
    self.attempt:warn("HookNotRun", message:format(text.listing(skipped, MOST_NAMED, inventory.title)))
  end
end

---The end of the check is in status before anything is applied, so a revision that is at this step has no objects.
---@return Observation
function Rollout:check()
  for _, warning in ipairs(self.revision.warnings or {}) do
    self.attempt:warn(warning.reason, warning.message)
  end
  ---@param entry InventoryEntry
  local function check(entry)
    self.applier:check(entry)
  end
  -- Dry runs have no order, so all that are in one part of the revision go side by side.
  local blocker =
    self:walk({ batch = phases.batch, act = { alone = check, beside = check, group = revisions.part_of } })
  self.run.creates = self.run.creates or self.applier.creates
  local entry = self.entries[self.run.at]
  if blocker and self:gives_up_on(entry, blocker) then
    return self:failed("Nothing was changed", entry, blocker)
  elseif entry then
    return tables.merge(self:running("Before any change", blocker, "checking the objects"), { idle = blocker and true })
  end
  self:skip_install_hooks_if_inherited()
  self:begin("apply")
  return self:running(phases.titles(self.entries)(1), nil, "applying")
end

---@param entry InventoryEntry
---@return string|false key the same for neighbours that are applied side by side
local function group_of(entry)
  local group, part = phases.group(entry), revisions.part_of(entry)
  return group and part and not rivals.is_first_served(entry) and ("%s %d"):format(group, part)
end

---@param entry InventoryEntry
---@param is_beside_others? boolean
function Rollout:put(entry, is_beside_others)
  if (is_beside_others and Applier.apply_beside_others or Applier.apply)(self.applier, entry) then
    self.run.changedAt = self.rt.time.format(self.rt.time.now())
  end
end

---What serves an object's kind, or its webhook, may come later in the batch. So such an object lets the rest go first,
---and is tried again while the batch's health is awaited.
---@param entry InventoryEntry
function Rollout:put_or_postpone(entry)
  local run, failure = self.run, step.failure_of(self.put, self, entry)
  local is_unserved = failure
    and (failure.kind == "NoSuchKind" or (failure.retryable and failure.message:find("webhook")))
  if is_unserved and phases.may_come_late(entry) and #tables.sorted_keys(run.postponed or {}) < MOST_POSTPONED then
    run.postponed = tables.merge(run.postponed, { [tostring(entry.slot)] = true })
  else
    step.check(failure)
  end
end

---@param entry InventoryEntry
---@return boolean
function Rollout:is_postponed(entry)
  return tables.dig(self.run.postponed, tostring(entry.slot)) == true
end

---@param entry InventoryEntry
---@return boolean
function Rollout:needs_judging(entry)
  return health.is_judged(entry) and not tables.dig(self.run.completed, tostring(entry.slot))
end

---@param entry InventoryEntry
---@return boolean?
function Rollout:may_have_old_status(entry)
  local changed_at = not inventory.is_built_in(entry) and self.run.changedAt
  return changed_at and duration.since(self.rt, changed_at) < NEW_STATUS_DELAY
end

---@param entry InventoryEntry
---@return boolean is_guess
function Rollout:judge(entry)
  self.budget:spend(entry.size)
  return health.await(self.rt, self.applier.kube, entry, self.attempt.deployment.status.startedAt)
end

---Ends the step unless the object lets the next batch begin.
---@param entry InventoryEntry
---@return boolean? is_guess it passes with a status that is missing or not understood
function Rollout:await_health(entry)
  local run, rt = self.run, self.rt
  if self:is_postponed(entry) then
    self:put(entry)
    run.postponed[tostring(entry.slot)], run.quietSince = nil, nil
    run.postponed = next(run.postponed) and run.postponed or nil
  end
  if not self:needs_judging(entry) then
    return false
  elseif self:may_have_old_status(entry) then
    step.wait("its controller may not have seen the change yet")
  end
  local is_guess, blocker = step.try(self.judge, self, entry)
  ---@cast blocker HealthFailure?
  if not blocker or (blocker.kind == "Missing" and run.continues and tables.dig(entry.hook, "once")) then
    return is_guess
  elseif blocker.reason == "NoStatus" and self:seconds_since("quietSince") >= FIRST_STATUS_TIMEOUT then
    return health.expects_status(rt, entry)
  elseif blocker.retryable and blocker.grace and self:seconds_since("overdueSince") >= blocker.grace then
    blocker.kind, blocker.retryable = "Failed", false -- Kubernetes does not start the deadline again, so we do
  end
  self.applier:make_way(entry, blocker)
  step.fail(blocker)
end

---@param entry InventoryEntry
function Rollout:note_unjudged(entry)
  local run = self.run
  run.unjudged, run.unjudgedCount = run.unjudged or {}, (run.unjudgedCount or 0) + 1
  run.unjudged[#run.unjudged + 1] = #run.unjudged < MOST_NAMED and text.head(inventory.title(entry), 200) or nil
end

---Gives one Warning for all of them, when the applying ends.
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

---Probes the rest of the batch, because an object that has failed permanently may be why the one at the cursor never
---gets healthy. It also notes completed Jobs, which somebody may delete before their turn comes.
---@return InventoryEntry? entry
---@return Failure? blocker
function Rollout:find_failure_ahead()
  local entries, run, probed = self.entries, self.run, 0
  for position = run.at + 1, #entries do
    local entry = entries[position]
    if phases.batch(entry) ~= phases.batch(entries[run.at]) or self.budget:is_spent() then
      return nil
    end
    local is_job = inventory.group_kind(entry) == "Job.batch"
    probed = probed + (health.is_judged(entry) and 1 or 0)
    local is_probed = is_job or probed <= MOST_PROBED_AHEAD or self:is_postponed(entry)
    local blocker = is_probed and step.failure_of(self.await_health, self, entry)
    if blocker and blocker.kind ~= "Waiting" and not blocker.retryable then
      return entry, blocker
    elseif is_job and not blocker then
      run.completed = tables.merge(run.completed, { [tostring(entry.slot)] = true })
    end
  end
end

---Says what a blocked rollout has yet to apply, and whether a newer attempt may take its place. It may unless a run of
---the batch is at work: those of earlier batches have ended.
---@param observation Observation edited in place
---@param first integer the position at which the batch begins
function Rollout:describe_wait(observation, first)
  local run, held, is_idle = self.run, {}, true
  -- Unless the object at the cursor is the first of its group, those after it there may have been applied beside it.
  local group = not run.settling and run.at > first and group_of(self.entries[run.at - 1])
  for position = run.settling and run.at or first, #self.entries do
    local entry = self.entries[position]
    local is_applied = position <= run.at or (run.settling and phases.batch(entry) == phases.batch(self.entries[first]))
    group = (position < run.at or group and group_of(entry) == group) and group
    if not is_applied then
      held[#held + 1] = not group and entry or nil
    elseif is_idle and entry.wait ~= "None" and not tables.dig(run.completed, tostring(entry.slot)) then
      is_idle = step.try(health.is_at_work, self.rt, self.applier.kube, entry) == false
    end
  end
  observation.idle = is_idle or nil
  if held[1] then
    local listing = text.listing(held, 2, inventory.title)
    observation.message = ("%s. This holds back %s."):format((observation.message:gsub("%.$", "")), listing)
  end
end

---@return BatchAction
function Rollout:putting()
  return {
    group = group_of,
    alone = function(entry)
      self.run.quietSince, self.run.overdueSince, self.run.completed = nil, nil, nil
      self:put_or_postpone(entry)
    end,
    beside = function(entry)
      self:put(entry, true)
    end,
  }
end

---@return BatchAction
function Rollout:awaiting()
  return {
    group = function(entry)
      return not (self:is_postponed(entry) or self:may_have_old_status(entry))
    end,
    alone = function(entry)
      if self:await_health(entry) then
        self:note_unjudged(entry)
      end
    end,
    beside = function(entry)
      if self:needs_judging(entry) and self:judge(entry) then
        step.wait("its status is not understood")
      end
    end,
  }
end

---@return Observation
function Rollout:apply()
  local entries, run = self.entries, self.run
  local plan = { batch = phases.batch, act = self:putting(), settle = self:awaiting() }
  local blocker = self:walk(plan)
  if not entries[run.at] then
    self:warn_of_unjudged()
    self:begin("prune")
    return self:prune()
  end

  local title, failed, cause = phases.titles(entries)(run.at), nil, nil
  if blocker and self:gives_up_on(entries[run.at], blocker) then
    failed, cause = entries[run.at], blocker
  elseif blocker and run.settling then
    failed, cause = self:find_failure_ahead()
  end
  local observation = failed and self:failed(title .. " failed", failed, assert(cause))
    or self:running(title, blocker, run.settling and "checking health" or "applying")
  local first = walk.start_of_batch(entries, run.at, plan)
  if blocker and not failed then
    self:describe_wait(observation, first)
  end
  observation.progress = ("%d/%d"):format((run.settling and run.at or first) - 1, #entries)
  return observation
end

---The release is in place by now, so an object that will not go is no failure. It is left for the next prune.
---@return Observation
function Rollout:prune()
  local run = self.run
  local options = { budget = self.budget, staying = self.revision, waited = self:seconds_since("pruningSince") }
  local removal = Removal.open(self.rt, self.attempt, options)
  local blocker = removal:advance(run, function(entry, failure)
    if failure.reason == "Behind" or not self:gives_up_on(entry, failure) then
      return false
    end
    run.unpruned = run.unpruned or self.rt.secret.scrub(("%s: %s"):format(run.blocking, failure.message)):sub(1, 512)
    return true
  end)
  if blocker and blocker.reason == "Behind" then
    run.deferred = blocker.message
  elseif removal.entries[run.at] then
    return self:running("Pruning", blocker, "removing what has left the release")
  elseif not run.unpruned then
    removal:delete_inherited_revisions()
  end
  return self:succeeded()
end

---Reports to a cancellation or a timeout. Once the prune has begun the release is in place, and that is a success.
---@return Observation
function Rollout:interrupted()
  if self.run.step == "prune" then
    self.run.unpruned = self.run.unpruned or "it was stopped"
    return self:succeeded()
  end
  self:warn_of_unjudged()
  return { phase = "Running", reason = "Started", message = self.attempt.deployment.status.message }
end

---@param rt Runtime
---@param attempt Attempt
---@return Observation
function Rollout.advance(rt, attempt)
  local revision, budget = revisions.find(rt, attempt, assert(attempt.run.name)), Budget.new(rt)
  if not revision then
    local message = ("The revision %s is gone from the operator's namespace."):format(attempt.run.name)
    return { phase = "Failed", category = "RunLost", message = message, hint = "Rerun, which stores a new one." }
  end
  local self = setmetatable({
    rt = rt,
    attempt = attempt,
    revision = revision,
    entries = inventory.active(revision.entries),
    run = tables.copy(rt, attempt.run),
    budget = budget,
    applier = Applier.new(rt, attempt, revision, budget),
  }, Rollout)
  local observation = self[attempt.stopping and "interrupted" or self.run.step](self)
  observation.run = self.run
  return observation
end

---Says where a rollout that is being stopped had got to.
---@param attempt Attempt
---@return Observation?
function Rollout.diagnose(attempt)
  if attempt.stopping then
    local diagnostic = { component = "Manifests", stepName = attempt.run.blocking, reason = attempt.stopping.category }
    return { diagnostics = { tables.merge(diagnostic, { message = attempt.deployment.status.message }) } }
  end
end

return Rollout
