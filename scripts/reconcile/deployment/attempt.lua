-- Every call into an engine, in the order of a run's life. The engine is given the attempt, whose public part is in
-- services/attempt.lua. A failure that the engine returns ends the step.
local Attempt = require("services.attempt")
local attempts = require("reconcile.deployment.attempts")
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local engines = require("engines")
local failures = require("lib.failures")
local hooks = require("services.hooks")
local rollback = require("reconcile.deployment.rollback")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")
local updates = require("reconcile.deployment.updates")
local validation = require("lib.validation")

local check, fail, need = step.check, step.fail, step.need

local PACE = 3 -- seconds between two writes of mere progress
local POLL = 30 -- seconds between two calls of an engine that watches nothing

---@class EngineCaller: Attempt
---@field status DeploymentStatus
---@field engine? string the one that status names
---@field held_by? string the engine that has a held run; if the attempt fails before that run starts, `tidy` deletes it
---@field is_removing? boolean a deletion has passed its gates
---@field private find_faults table<string, Failure> by engine; they hold up only the Deployments of that engine
local EngineCaller = setmetatable({}, { __index = Attempt })
EngineCaller.__index = EngineCaller

---@param rt Runtime
---@param deployment Deployment
---@param current Settings
---@param inherited? boolean the Go operator may have started a run
---@return EngineCaller
function EngineCaller.new(rt, deployment, current, inherited)
  local self = Attempt.new(rt, deployment, current) --[[@as EngineCaller]]
  self.status, self.inherited, self.find_faults = deployment.status or {}, inherited == true, {}
  self.engine = self.status.engine
  return setmetatable(self, EngineCaller)
end

---@private
---@param engine string
---@param observation? Observation of a run that has just been created or found
---@return Outcome
function EngineCaller:started(engine, observation)
  local outcome = engines.outcome(self.rt, engine, observation, "Pending")
  outcome.commit = outcome.commit or self:commit()
  rollback.describe(self, outcome)
  return outcome
end

---A run that exists though status names none. It is the attempt's run, whatever the spec says by now.
---@return Outcome?
function EngineCaller:find_run()
  local first_fault
  for _, name in ipairs(engines.names) do
    local found, fault = engines.call(self.rt, name, "find", self)
    if found then
      local run = self:started(name, found)
      self.held_commit, self.held_by = run.commit, run.held and name or nil
      return tables.merge(run, { adopted = true })
    end
    self.find_faults[name], first_fault = fault and tables.merge(fault, { retryable = true }), first_fault or fault
  end
  -- If we miss a run of our own, it is held and does no harm. One that the Go operator started may be at work.
  if first_fault and self.inherited then
    fail(tables.merge(first_fault, { kind = "Undecided", retryable = true }))
  end
end

---Runs `start`, unless it failed a moment ago. A transient fault is tried again until `retryPeriod` is over.
---@param start fun(): Outcome
---@return Outcome
function EngineCaller:with_backoff(start)
  local rt, metadata, since = self.rt, self.deployment.metadata, self.status.retryingSince
  -- An edit to the Deployment, the settings or the policy may be the fix, so it is tried at once.
  local key = ("launch %s %s %s %s"):format(metadata.uid, metadata.generation, self.settings.version, rt.policy.version)
  return need(rt.backoff.retry(key, function()
    local outcome, failure = hooks.guard(rt, start)
    return outcome,
      failure and tables.merge(failure, { message = rt.secret.scrub(failure.message, self.secret_values) })
  end, { limit = self.settings.retryPeriod, elapsed = since and math.max(duration.since(rt, since), 0) }))
end

---The engine that the site's `route` names, or else the one that the spec selects. It ends the step at a mistake in
---the settings or the spec.
---@return string
function EngineCaller:choose_engine()
  if self.settings.problem then
    check(settings.refusal(self.rt, self.settings))
  end
  local runs_the_spec = not rollback.restores(self)
  local problem = runs_the_spec
    and (validation.beyond_schema(self.spec) or updates.problem(self.spec) or engines.validate(self.spec))
  check(problem and failures.config(problem) or nil)
  local name = (self.rollback and rollback.engine(self.rt, self))
    or hooks.route(self.rt, self.deployment, engines.names)
    or need(engines.select(self.spec))
  problem = runs_the_spec and engines.validate(self.spec, name)
  check(problem and failures.config(problem) or self.find_faults[name])
  return name
end

---With no `attempt.run`, an engine's `advance` creates a held run and returns a handle for status.
---@param engine string
---@return Outcome
function EngineCaller:create_run(engine)
  return self:started(engine, need(engines.call(self.rt, engine, "advance", self)))
end

---With the handle in `attempt.run`, it resumes that run and reports on it.
---@return Outcome
function EngineCaller:advance()
  local name = assert(self.engine)
  if not engines.by_name[name] then
    local message = "The policy no longer has the engine %s, so this run is not followed until it is back."
    return { phase = "Running", reason = "EngineMissing", message = message:format(name) }
  end
  local outcome = engines.outcome(self.rt, name, need(engines.call(self.rt, name, "advance", self)), "Running")
  if outcome.phase == "Running" and not engines.has(name, "watches") then
    outcome.after = outcome.after or POLL
  end
  return outcome.phase == "Failed" and self:diagnose(outcome) or self:pace(outcome)
end

---Holds back mere progress that comes soon after the last. The next poll brings whatever is current then.
---@private
---@param outcome Outcome
---@return Outcome
function EngineCaller:pace(outcome)
  local status, reason = self.status, tables.dig(conditions.find(self.deployment, "Ready"), "reason")
  local early_by = status.progressedAt and self.rt.time.parse(status.progressedAt) + PACE - self.rt.time.now() or 0
  local is_mere_progress = outcome.phase == "Running"
    and outcome.reason == reason
    and tables.equal(outcome.run or status.run, status.run)
  if is_mere_progress and early_by > 0 then
    return { phase = "Running", reason = reason, message = status.message, after = early_by, idle = outcome.idle }
  end
  return outcome
end

---@private
---@param failed Outcome
---@return Outcome failed with what the engine can add, such as logs
function EngineCaller:diagnose(failed)
  local rt, name = self.rt, assert(self.engine)
  local diagnosed, failure = hooks.guard(rt, function()
    local diagnosis, problem = engines.call(rt, name, "diagnose", self) -- it may have read a part
    return engines.outcome(rt, name, tables.merge(failed, diagnosis, { phase = "Failed" }), "Running"), problem
  end)
  if failure and failure.retryable and failure.kind ~= "NoSuchKind" and failure.kind ~= "PolicyError" then
    fail(failure) -- once status says Failed the logs are not read again, so that write waits for them
  elseif failure then
    rt.log.warn("cannot diagnose the run", { error = failure.message })
  end
  return diagnosed or failed
end

---@param stopped Outcome what the run is about to end with
---@return Diagnostic[]? diagnostics none if they cannot be read now
---@return string message that of the stop, with what the engine has added to its end
function EngineCaller:last_logs(stopped)
  local diagnosis, message = step.try(self.diagnose, self, stopped) or {}, assert(stopped.message)
  local diagnostics, longer = diagnosis.diagnostics, diagnosis.message or ""
  for _, diagnostic in ipairs(diagnostics or {}) do
    diagnostic.remediationHint = stopped.hint
  end
  return diagnostics, longer:sub(1, #message) == message and longer or message
end

---@return boolean
function EngineCaller:can_cancel()
  return engines.has(self.engine, "cancel")
end

---Makes the run stop for good.
---@return Observation? outcome only if the run had ended by itself
function EngineCaller:cancel()
  assert(self:can_cancel(), "the policy no longer has the engine that can stop this run")
  return need(engines.call(self.rt, self.engine, "cancel", self))
end

---Tells the run to stop, and does not wait for it. Garbage collection would be slower, and cannot reach a job in AWX.
---Only a transient fault holds up the deletion.
function EngineCaller:cancel_for_deletion()
  if self.status.phase == "Running" then
    local _, failure = engines.call(self.rt, self.engine, "cancel", self)
    check(failure and failure.retryable and failures.unless_absent(failure) or nil)
  end
end

---Clears up after a finished attempt. If it never had a run, the spec's engine may still have state from an earlier one.
function EngineCaller:tidy()
  local selected = not self.engine and engines.select(self.spec) or nil
  step.optional(engines.call(self.rt, engines.has(selected, "keeps_state") and selected or self.engine, "tidy", self))
end

---Has the engine compare the cluster with what succeeded: this attempt, or an earlier one if this one never started.
---A fault here holds up nothing else.
---@return Outcome
function EngineCaller:check_drift()
  local success = self.status.phase == "Succeeded" and rollback.as_success(self.status) or rollback.target(self.status)
  if not (success and rollback.is_untouched(self.status, success)) then
    return {}
  end
  local drift, failure = self:call_for_run(success, "drift")
  return {
    conditions = { Drifted = tables.dig(drift, "condition") },
    after = tables.dig(drift, "after"),
    failure = failure,
  }
end

---@private
---@param entry HistoryEntry|Success a finished attempt
---@param method "is_active"|"discard"|"drift"
---@return any result
---@return Failure? failure
function EngineCaller:call_for_run(entry, method)
  local earlier = Attempt.new(self.rt, self.deployment, self.settings)
  earlier.number, earlier.run = entry.attempt, entry.run
  return engines.call(self.rt, entry.engine, method, earlier)
end

---The last attempt that had a run, if that run is still winding down or its engine cannot tell.
---@return HistoryEntry?
function EngineCaller:run_still_at_work()
  local last
  for _, entry in ipairs(self.status.history or {}) do
    last = entry.run and entry or last
  end
  if last then
    local is_active, failure = self:call_for_run(last, "is_active")
    return (is_active or failures.unless_absent(failure)) and last or nil
  end
end

---Deletes the run that this attempt's end pushes out of the history. If that fails, it goes with the Deployment.
function EngineCaller:discard_oldest_run()
  local oldest = attempts.next_to_be_forgotten(self.status)
  local failure = oldest and oldest.run and failures.unless_absent(select(2, self:call_for_run(oldest, "discard")))
  if failure then
    self.rt.log.warn("cannot delete an old run", { error = failure.message })
  end
end

---Removes what garbage collection will not: by the latest engine, then by any with state from an earlier attempt.
function EngineCaller:finalize()
  local rt, history = self.rt, self.status.history
  if self.engine and rt.policy.fault and not engines.by_name[self.engine] then
    fail(hooks.policy_error(("the engine %s is not loaded: %s"):format(self.engine, rt.policy.fault)))
  end
  step.optional(engines.call(rt, self.engine, "finalize", self))
  local has_forgotten_some = (tables.dig(history, 1, "attempt") or self.number) > 1
  for _, name in ipairs(engines.names) do
    local may_have_run = has_forgotten_some or tables.find(history, "engine", name) or engines.select(self.spec) == name
    if name ~= self.engine and engines.has(name, "keeps_state") and may_have_run then
      step.optional(engines.call(rt, name, "finalize", self))
    end
  end
end

return EngineCaller
