-- The status that follows from the old one and some progress. Pure.
local again = require("reconcile.deployment.again")
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local history = require("reconcile.deployment.history")
local intent = require("reconcile.deployment.intent")
local phases = require("lib.phases")
local requests = require("reconcile.deployment.requests")
local tables = require("lib.tables")
local text = require("lib.text")

local LONGEST_MESSAGE, LONGEST_LOG, MOST_DIAGNOSTICS, MOST_WARNINGS = 2048, 8192, 5, 10

-- For each phase, the conditions that are true in it.
local TRUE_IN = {
  Pending = tables.set("Progressing"),
  Running = tables.set("Progressing"),
  Succeeded = tables.set("Ready"),
  Failed = tables.set("Degraded Stalled"),
}
-- What is about the Deployment, and not about one attempt.
local LASTING = tables.set("chainedAttempt children conditions handled history installedRelease")

---@class Transition
---@field rt Runtime
---@field deployment Deployment
---@field new DeploymentStatus
---@field now number
---@field now_as_text? string
local Transition = {}
Transition.__index = Transition

---@param message string?
---@return string?
function Transition:presentable(message)
  return message == "" and "" or message and text.head(self.rt.secret.scrub(message), LONGEST_MESSAGE)
end

---@param seconds? number from now
---@return string
function Transition:time(seconds)
  if seconds then
    return self.rt.time.format(self.now + seconds)
  end
  self.now_as_text = self.now_as_text or self.rt.time.format(self.now)
  return self.now_as_text
end

---@param name string
---@param condition Condition|false|nil none removes it
function Transition:set_condition(name, condition)
  local list = assert(self.new.conditions)
  if condition then
    local message = self:presentable(condition.message)
    conditions.set(
      list,
      { type = name, status = condition.status, reason = condition.reason, message = message },
      self:time()
    )
    return
  end
  local _, position = tables.find(list, "type", name)
  if position then
    table.remove(list, position)
  end
end

---@param phase Phase
---@param reason string
---@param message string?
function Transition:show(phase, reason, message)
  self.new.phase, self.new.message = phase, self:presentable(message) or phase
  for _, name in ipairs({ "Ready", "Progressing", "Degraded", "Stalled" }) do
    local holds = TRUE_IN[phase][name]
    local words = (holds or name == "Ready") and self.new.message or ""
    self:set_condition(
      name,
      (holds or name ~= "Stalled") and { status = holds and "True" or "False", reason = reason, message = words }
    )
  end
end

---@param stamp? string by default, of the spec as it is now
function Transition:take_intent(stamp)
  intent.record(self.new, stamp or intent.stamp(self.rt, intent.effective(self.deployment).spec))
end

---@param request Request
function Transition:close(request)
  requests.close(self.rt, self.new, self.deployment, request)
end

---What a Deployment has when it is first seen, new or left by an earlier operator, asks for nothing more.
function Transition:set_baseline()
  self:take_intent()
  self:close("rerun")
  self:close("cancel")
  if self.new.phase == "Failed" then -- the Go operator set no Stalled, and without it GitOps tools wait for ever
    local reason = text.given(self.new.failureCategory) or "Failed"
    self:set_condition("Stalled", { status = "True", reason = reason, message = self.new.message or "" })
  end
end

---@param progress Progress
---@return Diagnostic[]
function Transition:diagnostics(progress)
  local own =
    { component = "Operator", reason = progress.reason, message = progress.message, remediationHint = progress.hint }
  local diagnostics = tables.copy(self.rt, progress.diagnostics) or { own }
  for index = #diagnostics, MOST_DIAGNOSTICS + 1, -1 do
    diagnostics[index] = nil
  end
  for _, diagnostic in ipairs(diagnostics) do
    for _, field in ipairs({ "taskName", "stepName", "reason", "message", "remediationHint" }) do
      diagnostic[field] = self:presentable(diagnostic[field])
    end
    diagnostic.logTail = diagnostic.logTail and text.tail(self.rt.secret.scrub(diagnostic.logTail), LONGEST_LOG)
  end
  return diagnostics
end

---@param restored Restored
function Transition:restore(restored)
  local kept = tables.copy(self.rt, restored.status)
  for field, value in pairs(kept) do
    self.new[field] = value
  end
  if not kept.specDigest then
    self:set_baseline()
  end
  self:set_condition("Restored", { status = "True", reason = "Restored", message = restored.message })
  local phase = kept.phase and phases.of(kept)
  if phase then
    self:show(
      phase,
      kept.failureCategory or (phase == "Pending" and "Restored" or phase),
      kept.message or restored.message
    )
  end
  if phase and phases.is_finished(phase) then
    self.new.completedAt = kept.completedAt or self:time() -- the Go operator kept no time
    history.add(self.new)
  end
end

---@param progress Progress
function Transition:leave_pending(progress)
  local new = self.new
  self:take_intent(progress.stamp)
  if progress.category ~= "Cancelled" and not progress.adopted then
    self:close("rerun") -- this is the attempt that it asks for
  end
  if progress.phase == "Running" then
    local timeout = duration.parse(self.deployment.spec.timeout or "0") or 0
    new.startedAt = self:time()
    new.deadline = timeout > 0 and self:time(math.ceil(timeout)) or nil
  end
  new.notBefore, new.admission = nil, nil
end

---A rerun that comes together with the cancellation, or after it, still asks for a new attempt.
function Transition:withdraw_earlier_rerun()
  local deferred = conditions.find(self.deployment, "Deferred") or {}
  if deferred.reason == "RerunWaits" and requests.is_open(self.rt, self.deployment, "cancel") then
    self:close("rerun")
  end
end

---@param progress Progress
function Transition:move(progress)
  local new, from, phase = self.new, phases.of(self.new), assert(progress.phase)
  assert(phases.may_move(from, phase), ("a Deployment cannot go from %s to %s"):format(from, phase))
  if from == "Pending" and phase ~= "Pending" then
    self:leave_pending(progress)
  end
  if
    from == "Running"
    and phase == "Running"
    and (progress.message ~= new.message or (progress.progress or new.progress) ~= new.progress)
  then
    new.progressedAt = self:time()
  end
  for _, field in ipairs({ "engine", "commit", "run", "progress", "results", "stopping" }) do
    new[field] = progress[field] or new[field]
  end
  new.attempt = new.attempt or 1
  new.retryingSince = progress.retrying and (new.retryingSince or self:time()) or nil
  new.pipelineRunName = new.run and new.run.name or new.pipelineRunName
  if phase == "Failed" or progress.stopping then
    new.diagnostics = self:diagnostics(progress)
    self:withdraw_earlier_rerun()
    self:close("cancel")
  end
  new.failureCategory = phase == "Failed" and (progress.category or "Unknown") or nil
  self:show(phase, new.failureCategory or progress.reason or phase, progress.message)
  if phases.is_finished(phase) then
    new.completedAt, new.stopping, new.progressedAt = self:time(), nil, nil
    new.diagnostics = phase == "Failed" and new.diagnostics or nil
    history.add(new)
  end
end

---Those of a success push out the oldest, since one about its results holds back its children.
---@param warnings { reason: string, message: string }[]
function Transition:add_warnings(warnings)
  local kept = self.new.warnings or {}
  for _, warning in ipairs(warnings) do
    if
      not tables.find(kept, "message", warning.message) and (#kept < MOST_WARNINGS or self.new.phase == "Succeeded")
    then
      table.insert(kept, warning)
    end
  end
  self.new.warnings = kept[1] and table.move(kept, math.max(#kept - MOST_WARNINGS + 1, 1), #kept, 1, {})
end

---Nobody looks at the operators while a gate is closed. Afterwards they are checked anew, with all of their time.
---@param progress Progress
function Transition:follow_operators(progress)
  local new = self.new
  if progress.operators then -- their count gives way to the engine's
    new.operators, new.progress = progress.operators, progress.progress
  end
  if new.operators and (not new.operators[1] or progress.admission == "None" or progress.admission == "Queued") then
    new.operators, new.progress = nil, nil
  end
  for _, operator in ipairs(new.phase == "Failed" and new.operators or {}) do
    operator.state = operator.state == "Installing" and "Abandoned" or operator.state
  end
end

---@param next_attempt NextAttempt
function Transition:reopen(next_attempt)
  local old = self.new
  assert(phases.is_finished(phases.of(old)), "an attempt starts only when the last one has ended")
  history.add(old)
  history.keep_diagnostics(old)
  old.installedRelease = history.installed_release(old)
  self.new = { attempt = (old.attempt or 1) + 1, trigger = next_attempt.trigger }
  for field in pairs(LASTING) do
    self.new[field] = old[field]
  end
  self:set_condition("PostDeployment", nil) -- these are about the last attempt
  self:set_condition("Restored", nil)
  if next_attempt.trigger == "Retry" then
    self.new.retries, self.new.notBefore = (old.retries or 0) + 1, self:time(next_attempt.delay)
  end
  self:take_intent()
  self:close("rerun")
  self:close("cancel")
  self:show("Pending", next_attempt.trigger, next_attempt.message)
end

---@param progress Progress
function Transition:follow_children(progress)
  local new, chain = self.new, progress.chain
  if chain then
    new.chainedAttempt, new.children = new.attempt or 1, chain.children[1] and chain.children or nil
    new.message = chain.message or new.message
  end
  local condition, spec = progress.post_deployment, self.deployment.spec or {}
  if
    condition
    and condition.status == "True"
    and (spec.release ~= new.release or intent.has_changed(self.rt, spec, new))
  then
    condition = { status = "Unknown", reason = "SpecChanged", message = "The children followed an earlier spec." }
  end
  if condition or (chain and not new.children) then
    self:set_condition("PostDeployment", condition)
  end
end

---Its time tells how long the reason has lasted, since a removal gives up on what stays forbidden.
---@param removing Condition
function Transition:show_removal(removing)
  if tables.dig(conditions.find(self.deployment, "Removing"), "reason") ~= removing.reason then
    self:set_condition("Removing", nil)
  end
  self:set_condition("Removing", removing)
end

---A success counts as Ready only while it is that of the spec as it stands.
function Transition:judge_success()
  local new, spec = self.new, self.deployment.spec or {}
  local now = tables.merge(self.deployment, { status = new })
  local refused, changed = conditions.find(now, "UpgradeRefused"), conditions.find(now, "SpecChanged")
  local shortfall = (refused and { reason = "UpgradeRefused", message = refused.message })
    or (intent.is_upgrade(spec, new) and {
      reason = "SpecChanged",
      message = ("%s has yet to run."):format(spec.release),
    })
    or changed
  local is_stalled = shortfall and (refused or not again.asked(self.rt, now))
  self:set_condition("Stalled", is_stalled and tables.merge(shortfall, { status = "True" }))
  if shortfall then
    self:set_condition("Ready", tables.merge(shortfall, { status = "False" }))
  elseif not conditions.holding(now, "Ready") then
    self:set_condition("Ready", { status = "True", reason = "Succeeded", message = new.message or "" })
  end
end

function Transition:compare_with_spec()
  local new, spec = self.new, self.deployment.spec or {}
  local is_finished = phases.is_finished(phases.of(new))
  if is_finished then
    self:close("cancel") -- it is too late, and must not strike the next attempt
  end
  new.installedRelease = history.installed_release(new)
  self:set_condition("UpgradeRefused", intent.refusal(spec, new))
  self:set_condition("Deferred", again.deferred(self.rt, tables.merge(self.deployment, { status = new })))
  self:set_condition("SpecChanged", is_finished and intent.has_changed(self.rt, spec, new) and {
    status = "True",
    reason = "SpecChanged",
    message = ("The spec is not the one that attempt %d ran. A rerun runs this one."):format(new.attempt or 1),
  })
  if new.phase == "Succeeded" then
    self:judge_success()
  end
  new.observedGeneration = self.deployment.metadata.generation
  for _, condition in ipairs(assert(new.conditions)) do
    condition.observedGeneration = new.observedGeneration
  end
end

---@param rt Runtime
---@param deployment Deployment
---@param progress Progress
---@param now number
---@return DeploymentStatus
return function(rt, deployment, progress, now)
  local new = tables.copy(rt, deployment.status or {})
  local self = setmetatable({ rt = rt, deployment = deployment, new = new, now = now }, Transition)
  new.conditions = new.conditions or rt.json.array()
  if progress.restored then
    self:restore(progress.restored)
  elseif not new.specDigest then
    self:set_baseline()
  end
  if progress.admission then
    new.admission = progress.admission ~= "None" and progress.admission --[[@as any]] or nil
  end
  if progress.phase then
    self:move(progress)
  end
  self:add_warnings(progress.warnings or {})
  self:follow_operators(progress)
  self:follow_children(progress)
  if progress.removing then
    self:show_removal(progress.removing)
  end
  if progress.next_attempt then
    self:reopen(progress.next_attempt)
  end
  self:compare_with_spec()
  return self.new
end
