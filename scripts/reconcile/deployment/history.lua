-- The finished attempts that status remembers, and their runs.
local Attempt = require("reconcile.deployment.attempt")
local engines = require("engines")
local failures = require("lib.failures")
local hooks = require("services.hooks")
local tables = require("lib.tables")
local text = require("lib.text")

local history = {}

local KEPT = 10

---Adds the attempt that status shows, unless it is there.
---@param status DeploymentStatus edited in place
function history.add(status)
  local entries, number = status.history or {}, status.attempt or 1
  if not tables.find(entries, "attempt", number) then
    entries[#entries + 1] = {
      attempt = number,
      trigger = status.trigger,
      release = status.release,
      commit = status.commit,
      outcome = status.phase,
      failureCategory = status.failureCategory,
      message = status.failureCategory and status.message and text.head(status.message, 256),
      engine = status.engine,
      run = status.run,
      startedAt = status.startedAt,
      completedAt = status.completedAt,
    }
  end
  status.history = table.move(entries, math.max(#entries - KEPT + 1, 1), #entries, 1, {})
end

---The last release that succeeded. The history outranks a stored value, which in format 1 is the last that was run.
---@param status DeploymentStatus
---@return string?
function history.installed_release(status)
  if status.phase == "Succeeded" then
    return status.release
  end
  local entries = status.history or {}
  for index = #entries, 1, -1 do
    if entries[index].outcome == "Succeeded" then
      return entries[index].release
    end
  end
  local is_complete = (tables.dig(entries, 1, "attempt") or status.attempt or 1) == 1
  return not is_complete and status.installedRelease or nil
end

---The next attempt clears status.diagnostics, and a stopped run's logs are nowhere else. One set is kept, for size.
---@param status DeploymentStatus edited in place
function history.keep_diagnostics(status)
  for _, entry in ipairs(status.diagnostics and status.history or {}) do
    entry.diagnostics = entry.attempt == (status.attempt or 1) and status.diagnostics or nil
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param entry HistoryEntry?
---@param duty "discard"|"is_active"
---@return any result
---@return Failure? failure
local function ask_engine(rt, attempt, entry, duty)
  local action = entry and entry.run and tables.dig(engines.by_name, entry.engine or "", duty)
  return hooks.guard(rt, function()
    if not (entry and action) then
      return nil
    end
    local past = Attempt.new(rt, attempt.deployment, attempt.settings)
    past.number, past.run = entry.attempt, entry.run
    return action(rt, past)
  end)
end

---Deletes the run that the next entry pushes out. If that fails, the run still goes with the Deployment.
---@param rt Runtime
---@param attempt Attempt
function history.make_room(rt, attempt)
  local entries = tables.dig(attempt.deployment, "status", "history") or {}
  local refusal, error_in_policy = ask_engine(rt, attempt, #entries >= KEPT and entries[1] or nil, "discard")
  local failure = refusal or error_in_policy
  if failure and not failures.is_absence(failure) then
    rt.log.warn("cannot delete an old run", { error = failure.message })
  end
end

---The last attempt that had a run, if that is still winding down.
---@param rt Runtime
---@param attempt Attempt
---@return HistoryEntry?
function history.still_stopping(rt, attempt)
  local last
  for _, entry in ipairs(tables.dig(attempt.deployment, "status", "history") or {}) do
    last = entry.run and entry or last
  end
  return last and ask_engine(rt, attempt, last, "is_active") and last or nil
end

return history
