-- A Deployment's status: which state it stands for, how a step's outcome changes it, and its one writer. The
-- conditions follow from the rest, in conditions.lua.
local attempts = require("reconcile.deployment.attempts")
local backup = require("reconcile.deployment.backup")
local conditions = require("reconcile.deployment.conditions")
local duration = require("lib.duration")
local intent = require("lib.intent")
local phases = require("lib.phases")
local report = require("reconcile.deployment.report")
local rollback = require("reconcile.deployment.rollback")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local status = {}

local LONGEST_MESSAGE, LONGEST_LOG, MOST_DIAGNOSTICS, MOST_WARNINGS = 2048, 8192, 5, 10

-- These are about the Deployment, and not about one attempt.
local KEPT_FOR_NEXT_ATTEMPT =
  { "chainedAttempt", "children", "conditions", "handled", "history", "installedRelease", "notifications", "update" }

---@alias State Phase|"Stopping"|"Inherited"|"Deleting"

---What a step has found out: an engine's observation, and what only the controller knows.
---@class Outcome: Observation
---@field engine? string
---@field adopted? boolean the run was there already
---@field retrying? boolean a transient fault keeps the Deployment Pending
---@field is_brief? boolean it will last only a moment, so the annotation for backups is not rewritten for it
---@field admission? "Queued"|"Admitted"|"None"
---@field operators? OperatorStatus[]
---@field stopping? Stopping
---@field warnings? { reason: string, message: string }[]
---@field next_attempt? NextAttempt it begins in the same write
---@field chain? { children: string[], message: string? } the children have been created
---@field post_deployment? Condition how they are doing
---@field removing? Condition what a deletion waits for
---@field conditions? table<"Drifted"|"UpdateAvailable", Condition|false> false removes one
---@field update? Update what has been seen, though it starts nothing
---@field notifications? Notification[] those that `notify` has yet to take
---@field restored? Restored
---@field resync_pool? string
---@field is_gone? boolean the finalizer is off, so there is nothing to write to
---@field failure? Failure why the reconcile has to be tried again

---@param deployment Deployment
---@return State state of its latest attempt, even while it is being deleted
function status.state_of_attempt(deployment)
  local phase = phases.of(deployment.status)
  if phase ~= "Running" then
    return phase
  end
  return (not deployment.status.engine and "Inherited") or (deployment.status.stopping and "Stopping") or "Running"
end

---@param deployment Deployment
---@return State
function status.state(deployment)
  return deployment.metadata.deletionTimestamp and "Deleting" or status.state_of_attempt(deployment)
end

---@param deployment Deployment
---@return boolean has_begun its deletion has passed the gates
function status.is_being_removed(deployment)
  local removing = tables.find(tables.dig(deployment, "status", "conditions"), "type", "Removing") or {}
  return removing.status == "True" or removing.reason == "Forbidden"
end

---The next status while it is being worked out.
---@class StatusDraft
---@field rt Runtime
---@field deployment Deployment as it was read
---@field new DeploymentStatus
---@field now number
local Draft = {}
Draft.__index = Draft

---@param message string?
---@return string? message free of secrets, and not too long
function Draft:presentable(message)
  return message and text.head(self.rt.secret.scrub(message), LONGEST_MESSAGE)
end

---@param seconds? number from now
---@return string
function Draft:time(seconds)
  return self.rt.time.format(self.now + (seconds or 0))
end

---@param request Request
function Draft:mark_handled(request)
  attempts.mark_handled(self.rt, self.new, self.deployment, request)
end

---Records the spec hash, the release and the annotations as they stand, so that none of them starts another attempt.
function Draft:answer_requests()
  local before = tables.merge(self.deployment.status)
  before.rollback, before.update = self.new.rollback, self.new.update
  intent.record(self.new, intent.stamp(self.rt, intent.effective(self.deployment.spec, before)))
  self:mark_handled("rerun")
  self:mark_handled("cancel")
  self:mark_handled("rollback")
end

---@param phase Phase
---@param reason string
---@param message string?
function Draft:show(phase, reason, message)
  self.new.phase, self.new.message = phase, self:presentable(message) or phase
  conditions.show_phase(self, reason)
end

---@param outcome Outcome
function Draft:leave_pending(outcome)
  local new = self.new
  intent.record(new, outcome.stamp or intent.stamp(self.rt, intent.effective(self.deployment.spec, new)))
  if outcome.category ~= "Cancelled" and not (outcome.adopted or new.rollback) then
    self:mark_handled("rerun") -- this run also serves a rerun that was requested while it was Pending
  end
  if outcome.phase == "Running" then
    local timeout = duration.parse(self.deployment.spec.timeout or "0") or 0
    new.startedAt, new.deadline = self:time(), timeout > 0 and self:time(math.ceil(timeout)) or nil
  end
  new.notBefore, new.admission = nil, nil
end

---@param outcome Outcome that fails the attempt, or begins to stop it
function Draft:record_failure(outcome)
  local own =
    { component = "Operator", reason = outcome.reason, message = outcome.message, remediationHint = outcome.hint }
  self.new.diagnostics = table.move(tables.copy(self.rt, outcome.diagnostics) or { own }, 1, MOST_DIAGNOSTICS, 1, {})
  for _, diagnostic in ipairs(self.new.diagnostics) do
    for _, field in ipairs({ "taskName", "stepName", "reason", "message", "remediationHint" }) do
      diagnostic[field] = self:presentable(diagnostic[field])
    end
    diagnostic.logTail = diagnostic.logTail and text.tail(self.rt.secret.scrub(diagnostic.logTail), LONGEST_LOG)
  end
  -- A cancel withdraws a rerun that was waiting. One that comes with the cancel, or after it, starts a new attempt.
  if conditions.has_waiting_rerun(self.deployment) and attempts.is_requested(self.rt, self.deployment, "cancel") then
    self:mark_handled("rerun")
  end
  self:mark_handled("cancel")
end

---@param outcome Outcome
function Draft:move(outcome)
  local new, from, phase = self.new, phases.of(self.new), assert(outcome.phase)
  assert(phases.may_move(from, phase), ("a Deployment cannot go from %s to %s"):format(from, phase))
  if from == "Pending" and phase ~= "Pending" then
    self:leave_pending(outcome)
  elseif
    phase == "Running" and (outcome.message ~= new.message or (outcome.progress or new.progress) ~= new.progress)
  then
    new.progressedAt = self:time()
  elseif phase == "Succeeded" then
    new.progress = new.progress and new.progress:gsub("^%d+/(%d+)$", "%1/%1")
  end
  for _, field in ipairs({ "engine", "commit", "run", "progress", "results", "stopping" }) do
    new[field] = outcome[field] or new[field]
  end
  new.attempt, new.pipelineRunName = new.attempt or 1, new.run and new.run.name or new.pipelineRunName
  new.retryingSince = outcome.retrying and (new.retryingSince or self:time()) or nil
  if phase == "Failed" or outcome.stopping then
    self:record_failure(outcome)
  end
  new.failureCategory = phase == "Failed" and (outcome.category or "Unknown") or nil
  self:show(phase, new.failureCategory or outcome.reason or phase, outcome.message)
  if phases.is_finished(phase) then
    new.completedAt, new.stopping, new.progressedAt = self:time(), nil, nil
    new.diagnostics = phase == "Failed" and new.diagnostics or nil
    attempts.remember(new)
  end
end

---@param next_attempt NextAttempt
function Draft:begin(next_attempt)
  local old, number = self.new, self.new.attempt or 1
  assert(phases.is_finished(phases.of(old)), "an attempt starts only when the last one has ended")
  attempts.remember(old)
  for _, entry in ipairs(old.diagnostics and old.history or {}) do -- a stopped run's logs are nowhere else
    entry.diagnostics = entry.attempt == number and old.diagnostics or nil -- one set is kept, for size
  end
  old.installedRelease = attempts.installed_release(old)
  old.update = next_attempt.update or old.update
  self.new = {
    attempt = number + 1,
    trigger = next_attempt.trigger,
    rollback = next_attempt.rollback,
    earlierSuccess = old.phase == "Succeeded" and old.run and rollback.as_success(old) or rollback.target(old),
  }
  for _, field in ipairs(KEPT_FOR_NEXT_ATTEMPT) do
    self.new[field] = old[field]
  end
  if next_attempt.trigger == "Retry" then
    self.new.retries, self.new.notBefore = (old.retries or 0) + 1, self:time(next_attempt.delay)
  end
  self:answer_requests()
  self:show("Pending", next_attempt.trigger, next_attempt.message)
end

---When the list is full, only a success adds more: children.lua must see a warning that its results are incomplete.
---@param warnings { reason: string, message: string }[]
function Draft:add_warnings(warnings)
  local kept = self.new.warnings or {}
  for _, warning in ipairs(warnings) do
    local has_room = #kept < MOST_WARNINGS or self.new.phase == "Succeeded"
    kept[#kept + 1] = has_room and not tables.find(kept, "message", warning.message) and warning or nil
  end
  self.new.warnings = kept[1] and table.move(kept, math.max(#kept - MOST_WARNINGS + 1, 1), #kept, 1, {})
end

---While a gate is closed, spec.operators are not polled. Their status is dropped, so their timeouts start again later.
---@param outcome Outcome
function Draft:follow_operators(outcome)
  local new = self.new
  if outcome.operators then
    new.operators, new.progress = outcome.operators, outcome.progress
  end
  if new.operators and (not new.operators[1] or outcome.admission == "None" or outcome.admission == "Queued") then
    new.operators, new.progress = nil, nil
  end
  for _, operator in ipairs(new.phase == "Failed" and new.operators or {}) do
    operator.state = operator.state == "Installing" and "Abandoned" or operator.state
  end
end

---@param rt Runtime
---@param deployment Deployment
---@param outcome Outcome
---@return DeploymentStatus
local function next_status(rt, deployment, outcome)
  local new = tables.copy(rt, tables.merge(deployment.status, tables.dig(outcome, "restored", "status")))
  local draft = setmetatable({ rt = rt, deployment = deployment, new = new, now = rt.time.now() }, Draft)
  if not new.specDigest then -- it is seen for the first time
    draft:answer_requests()
  end
  if outcome.restored then
    backup.show_restored(draft, outcome.restored)
  end
  if outcome.admission then
    new.admission = outcome.admission ~= "None" and outcome.admission --[[@as any]] or nil
  end
  if outcome.phase then
    draft:move(outcome)
  end
  draft:add_warnings(outcome.warnings or {})
  draft:follow_operators(outcome)
  if outcome.chain then
    new.chainedAttempt, new.children = new.attempt or 1, outcome.chain.children[1] and outcome.chain.children or nil
    new.message = outcome.chain.message or new.message
  end
  new.update = outcome.update or new.update
  if outcome.notifications then
    new.notifications = outcome.notifications[1] and outcome.notifications
  end
  if outcome.next_attempt then
    draft:begin(outcome.next_attempt)
  elseif phases.is_finished(phases.of(new)) then
    draft:mark_handled("cancel") -- it came too late, and must not cancel the next attempt
  end
  if not rollback.target(draft.new) then
    draft:mark_handled("rollback") -- there is nothing to return to
  end
  draft.new.installedRelease = attempts.installed_release(draft.new)
  draft.new.observedGeneration = deployment.metadata.generation
  conditions.update(draft, outcome)
  return draft.new
end

---Writes the next status if it differs. It ends the step with a Conflict if the Deployment has changed meanwhile.
---@param rt Runtime
---@param deployment Deployment
---@param outcome Outcome
---@return Deployment deployment as it is now
function status.write(rt, deployment, outcome)
  local new = next_status(rt, deployment, outcome)
  local recorded = outcome.is_brief and deployment or backup.record(rt, deployment, new)
  if tables.equal(new, deployment.status) then
    return recorded
  end
  -- After a change of state the reconcile goes on by itself, so this write need not wake it.
  local goes_on = not outcome.failure
    and status.state(tables.merge(deployment, { status = new })) ~= status.state(deployment)
  local written = step.need(rt.kube.status(recorded, new, { quiet = goes_on })) --[[@as Deployment]]
  if written.status.specDigest ~= new.specDigest then -- a run that status cannot name would never be resumed
    step.fail({ kind = "OldSchema", retryable = true, message = "the CRD drops status fields: apply deploy/crds" })
  end
  report.change(rt, deployment, written, outcome)
  return written
end

return status
