-- A rollback is an attempt that returns to the last success before the current one. An engine that `restores` applies
-- what it stored for that success. Any other runs the earlier commit with the spec as it stands.
local engines = require("engines")
local failures = require("lib.failures")
local hooks = require("services.hooks")
local intent = require("lib.intent")
local step = require("lib.step")
local tables = require("lib.tables")

local rollback = {}

-- A person has stopped the first, and nobody knows how far the second got.
local NEVER_ROLLED_BACK = tables.set("Cancelled RunLost")

---@param source DeploymentStatus|HistoryEntry|Success
---@return Success
function rollback.as_success(source)
  local success = { attempt = source.attempt or 1 }
  for _, field in ipairs({ "commit", "engine", "release", "run", "specDigest" }) do
    success[field] = source[field]
  end
  return success
end

---The success that a rollback would return to. A status that release 0.1.0 stored has it only in the history. A success
---that came back from a backup has no run, and does not count.
---@param status DeploymentStatus
---@return Success?
function rollback.target(status)
  local found = status.earlierSuccess ---@type Success|HistoryEntry|nil
  for _, entry in ipairs(not found and status.history or {}) do
    found = entry.outcome == "Succeeded" and entry.run and entry.attempt < (status.attempt or 1) and entry or found
  end
  return found and rollback.as_success(found)
end

---@param rt Runtime
---@param deployment Deployment one that has a target
---@param why string
---@return NextAttempt
function rollback.attempt(rt, deployment, why)
  local status, to = deployment.status, assert(rollback.target(deployment.status))
  local from = tables.dig(status, "rollback", "from")
    or { attempt = status.attempt, release = status.release, commit = status.commit }
  local undoes_a_rollback = from.attempt == to.attempt
  from = not undoes_a_rollback and tables.merge(from, { specDigest = intent.spec_hash(rt, deployment.spec) }) or nil
  local message = ("Rolling back to %s of attempt %d, %s."):format(to.release or "the run", to.attempt, why)
  return { trigger = "Rollback", message = message, rollback = { to = to, from = from } }
end

---Whether no run has started since a success, so that what it installed is still what stands.
---@param status DeploymentStatus
---@param success Success
---@return boolean
function rollback.is_untouched(status, success)
  for _, entry in ipairs(status.history or {}) do
    if entry.run and entry.attempt > success.attempt then
      return false
    end
  end
  return status.phase ~= "Running"
end

---Whether rollbackOnFailure applies to the attempt that has just failed. Some run must have started since the last
---success, and the rollback must not just repeat the failed run. A rollback that fails is not rolled back.
---@param spec DeploymentSpec
---@param status DeploymentStatus from before the failure
---@param category? FailureCategory
---@return boolean
function rollback.follows_failure(spec, status, category)
  local to = spec.rollbackOnFailure and rollback.target(status)
  if not to or NEVER_ROLLED_BACK[category] or status.rollback then
    return false
  end
  local is_same_code = to.engine == status.engine and to.release == status.release and to.commit == status.commit
  return not rollback.is_untouched(status, to) and (engines.has(to.engine, "restores") or not is_same_code)
end

---@param attempt Attempt
---@return boolean restores it is a rollback that does not run the spec at all
function rollback.restores(attempt)
  return engines.has(tables.dig(attempt.rollback, "engine"), "restores")
end

---The engine of the success that the attempt returns to. It ends the step if that engine cannot do it any more.
---@param rt Runtime
---@param attempt Attempt
---@return string
function rollback.engine(rt, attempt)
  local to = assert(attempt.rollback)
  if not engines.by_name[to.engine] then
    step.fail(
      failures.config(("the policy no longer has the engine %s, which ran what it would return to"):format(to.engine))
    )
  end
  local selected = not rollback.restores(attempt) and engines.select(attempt.spec)
  if selected and selected ~= to.engine and not hooks.route(rt, attempt.deployment, engines.names) then
    local message = ("attempt %d ran with the engine %s, which would need the spec that it had"):format(
      to.attempt,
      to.engine
    )
    step.fail(failures.config(message, "Revert the edit to the spec, and rerun."))
  end
  return to.engine
end

---Makes status name what a rollback installs: the earlier commit, and the earlier spec if that is restored too.
---@param attempt Attempt
---@param outcome Outcome of a run that starts; edited in place
function rollback.describe(attempt, outcome)
  local to = attempt.rollback
  outcome.commit = outcome.commit or tables.dig(to, "commit")
  if to and to.specDigest and rollback.restores(attempt) then
    outcome.stamp = to.specDigest .. (to.release and " " .. to.release or "")
  end
end

return rollback
