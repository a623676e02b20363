-- What to do in each phase. Each step observes, and what it finds is in status before the next step acts.
local Attempt = require("reconcile.deployment.attempt")
local again = require("reconcile.deployment.again")
local chain = require("reconcile.deployment.chain")
local engines = require("engines")
local failures = require("lib.failures")
local history = require("reconcile.deployment.history")
local hooks = require("services.hooks")
local launch = require("reconcile.deployment.launch")
local phases = require("lib.phases")
local status = require("reconcile.deployment.status")
local stop = require("reconcile.deployment.stop")
local tables = require("lib.tables")

local steps = {}

---@param rt Runtime
---@param attempt Attempt
---@param duty "cancel"|"tidy"|"finalize"
---@param name? string by default, the engine of the latest attempt
---@return Failure?
function steps.call_engine(rt, attempt, duty, name)
  local action = tables.dig(engines.by_name, name or tables.dig(attempt.deployment, "status", "engine") or "", duty)
  local _, failure = hooks.guard(rt, function()
    return nil, action and (select(duty == "cancel" and 2 or 1, action(rt, attempt)))
  end)
  return failures.unless_absent(failure)
end

---@alias Step fun(rt: Runtime, attempt: Attempt, deployment: Deployment): Progress?, Failure?

---@type Step
local function pending(rt, attempt, deployment)
  local stopping = stop.wanted(rt, deployment)
  if not stopping then
    return launch.step(rt, attempt)
  end
  local found, failure = launch.find(rt, attempt) -- a held run is adopted, and then stopped
  return found or (not failure and stop.ending(stopping) or nil), failure
end

---@type Step
local function running(rt, attempt, deployment)
  local progress, failure = stop.or_track(rt, attempt)
  if progress and progress.phase == "Failed" then
    progress.next_attempt = again.after_failure(rt, attempt, progress.category)
  elseif progress and progress.phase == "Succeeded" and chain.is_empty(rt, deployment) then
    progress.chain = { children = {} } -- it saves a write
  end
  return progress, failure
end

---An attempt that had no run names no engine, but an earlier one may have left state with the spec's.
---@param deployment Deployment
---@return string?
local function engine_to_tidy(deployment)
  local selected = not deployment.status.engine and engines.select(deployment.spec or {})
  return selected and engines.by_name[selected].keeps_state and selected or nil
end

---@type Step
local function finished(rt, attempt, deployment)
  local untidy = steps.call_engine(rt, attempt, "tidy", engine_to_tidy(deployment))
  local next_attempt = (not untidy or untidy.kind == "Waiting") and again.after_end(rt, deployment)
  if next_attempt or deployment.status.phase == "Failed" then
    return { next_attempt = next_attempt or nil }, untidy
  end
  local progress, failure = chain.step(rt, deployment)
  return progress, failure or untidy
end

---@type table<Phase, Step>
local STEP_BY_PHASE = { Pending = pending, Running = running, Succeeded = finished, Failed = finished }

---Takes steps until the Deployment stays where it is.
---@param rt Runtime
---@param versions Deployment[] as it was read; each version that is written is added
---@param settings Settings
---@param seen_before? boolean it had the finalizer already
---@return number? after seconds until the last step wants another look
---@return Failure? failure
function steps.take(rt, versions, settings, seen_before)
  local deployment = versions[#versions]
  local attempt = Attempt.new(rt, deployment, settings, seen_before)
  local progress, failure = STEP_BY_PHASE[phases.of(deployment.status)](rt, attempt, deployment)
  if not progress then
    return nil, failure
  elseif progress.phase and phases.is_finished(progress.phase) then
    history.make_room(rt, attempt)
  end
  progress.warnings = progress.phase and progress.phase ~= "Pending" and attempt:presentable_warnings() or nil
  local written, write_failure = status.record(rt, deployment, progress, not failure)
  versions[#versions + 1] = written
  if not written or failure or not status.moves_on(deployment.status, written.status) then
    return progress.after, write_failure or failure
  end
  return steps.take(rt, versions, settings)
end

return steps
