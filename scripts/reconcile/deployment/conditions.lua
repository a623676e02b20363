-- The conditions of a Deployment, which tell kubectl and GitOps tools what its status means.
local attempts = require("reconcile.deployment.attempts")
local intent = require("lib.intent")
local list = require("lib.conditions")
local phases = require("lib.phases")
local tables = require("lib.tables")
local text = require("lib.text")

local conditions = {}

local TRUE_IN_PHASE = {
  Pending = tables.set("Progressing"),
  Running = tables.set("Progressing"),
  Succeeded = tables.set("Ready"),
  Failed = tables.set("Degraded Stalled"),
}

---@param draft StatusDraft
---@param name string
---@param condition Condition|false|nil none removes it
function conditions.set(draft, name, condition)
  local all = draft.new.conditions or draft.rt.json.array()
  local _, position = tables.find(all, "type", name)
  draft.new.conditions = all
  if condition then
    list.set(
      all,
      tables.merge(condition, { type = name, message = draft:presentable(condition.message) }),
      draft:time()
    )
  elseif position then
    table.remove(all, position)
  end
end

---@param draft StatusDraft with its new phase and message
---@param reason string
function conditions.show_phase(draft, reason)
  for _, name in ipairs({ "Ready", "Progressing", "Degraded", "Stalled" }) do
    local holds = TRUE_IN_PHASE[draft.new.phase][name]
    local message = (holds or name == "Ready") and draft.new.message or ""
    local condition = { status = holds and "True" or "False", reason = reason, message = message }
    conditions.set(draft, name, (holds or name ~= "Stalled") and condition)
  end
end

---@param deployment Deployment
---@return boolean
function conditions.has_waiting_rerun(deployment)
  return tables.dig(list.find(deployment, "Deferred"), "reason") == "RerunWaits"
end

---Work that has been asked for, and cannot begin yet.
---@param rt Runtime
---@param deployment Deployment
---@return Condition?
local function deferred(rt, deployment)
  local status = deployment.status
  if status.phase == "Running" and attempts.is_requested(rt, deployment, "rerun") then
    return { status = "True", reason = "RerunWaits", message = "A rerun waits for this attempt to end." }
  elseif not phases.is_finished(phases.of(status)) and attempts.is_requested(rt, deployment, "rollback") then
    return { status = "True", reason = "RollbackWaits", message = "A rollback waits for this attempt to end." }
  elseif tables.dig(deployment, "spec", "suspend") and phases.is_finished(phases.of(status)) then
    local is_unchained = status.phase == "Succeeded" and status.chainedAttempt ~= (status.attempt or 1)
    local held = attempts.asked_for(rt, deployment) and "the next attempt" or is_unchained and "any child"
    return held and { status = "True", reason = "Suspended", message = ("spec.suspend holds back %s."):format(held) }
      or nil
  end
end

---@param rt Runtime
---@param deployment Deployment
---@return { reason: string, message: string }?
local function rolled_back(rt, deployment)
  if intent.is_rolled_back(rt, deployment.spec, deployment.status) then
    local rollback = assert(deployment.status.rollback)
    local message = "It was rolled back from attempt %d to %s of attempt %d. An edit or a rerun tries the spec again."
    message = message:format(assert(rollback.from).attempt, rollback.to.release or "the run", rollback.to.attempt)
    return { reason = "RolledBack", message = message }
  end
end

---A success counts as Ready only while it is that of the spec as it stands.
---@param draft StatusDraft
---@param deployment Deployment with the new status
local function judge_success(draft, deployment)
  local spec, refused = deployment.spec, list.find(deployment, "UpgradeRefused")
  local shortfall = rolled_back(draft.rt, deployment)
    or (refused and { reason = "UpgradeRefused", message = refused.message })
    or (intent.is_upgrade(spec, draft.new) and {
      reason = "SpecChanged",
      message = intent.release(spec, draft.new) .. " has yet to run.",
    })
    or list.find(deployment, "SpecChanged")
  local is_stalled = shortfall and (refused or not attempts.asked_for(draft.rt, deployment))
  conditions.set(draft, "Stalled", is_stalled and tables.merge(shortfall, { status = "True" }))
  if shortfall then
    conditions.set(draft, "Ready", tables.merge(shortfall, { status = "False" }))
  elseif not list.holding(deployment, "Ready") then
    conditions.set(draft, "Ready", { status = "True", reason = "Succeeded", message = draft.new.message or "" })
  end
end

---@param draft StatusDraft
---@param outcome Outcome
---@param is_outdated boolean the spec is not the one that ran
local function show_children(draft, outcome, is_outdated)
  local condition = outcome.post_deployment
  if condition and condition.status == "True" and is_outdated then
    condition = { status = "Unknown", reason = "SpecChanged", message = "The children followed an earlier spec." }
  end
  if condition or outcome.next_attempt or (outcome.chain and not draft.new.children) then
    conditions.set(draft, "PostDeployment", condition)
  end
end

---Brings all but those of the phase up to date.
---@param draft StatusDraft
---@param outcome Outcome
function conditions.update(draft, outcome)
  local rt, new = draft.rt, draft.new
  local deployment = tables.merge(draft.deployment, { spec = draft.deployment.spec or {}, status = new })
  local is_rolled_back = intent.is_rolled_back(rt, deployment.spec, new)
  local has_changed = phases.is_finished(phases.of(new))
    and not is_rolled_back
    and intent.has_changed(rt, deployment.spec, new)
  show_children(draft, outcome, has_changed or is_rolled_back or intent.release(deployment.spec, new) ~= new.release)
  for _, name in ipairs({ "Drifted", "Restored", "UpdateAvailable" }) do -- these are about one attempt
    local condition = tables.dig(outcome, "conditions", name)
    if outcome.next_attempt or condition ~= nil then
      conditions.set(draft, name, not outcome.next_attempt and condition)
    end
  end
  if outcome.removing then -- a new reason resets lastTransitionTime, by which a forbidden removal times out
    if tables.dig(list.find(deployment, "Removing"), "reason") ~= outcome.removing.reason then
      conditions.set(draft, "Removing", nil)
    end
    conditions.set(draft, "Removing", outcome.removing)
  end
  conditions.set(draft, "UpgradeRefused", intent.refusal(deployment.spec, new))
  conditions.set(draft, "Deferred", deferred(rt, deployment))
  conditions.set(draft, "SpecChanged", has_changed and {
    status = "True",
    reason = "SpecChanged",
    message = ("The spec is not the one that attempt %d ran. A rerun runs this one."):format(new.attempt or 1),
  })
  if new.phase == "Succeeded" then
    judge_success(draft, deployment)
  elseif new.phase == "Failed" and not list.find(deployment, "Stalled") then -- the Go operator set none
    local reason = text.given(new.failureCategory) or "Failed"
    conditions.set(draft, "Stalled", { status = "True", reason = reason, message = new.message or "" })
  end
  for _, condition in ipairs(new.conditions or {}) do
    condition.observedGeneration = new.observedGeneration
  end
end

return conditions
