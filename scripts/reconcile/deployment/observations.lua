-- What an engine reports is checked before it reaches status, because the engine may be a site's.
local tables = require("lib.tables")

---What a step has found out: an engine's observation, and what only the controller knows.
---@class Progress: Observation
---@field engine? string
---@field retrying? boolean a passing fault keeps the Deployment Pending
---@field chain? { children: string[], message: string? } the children have been created
---@field post_deployment? Condition
---@field removing? Condition what a deletion waits for
---@field restored? Restored
---@field warnings? { reason: string, message: string }[]
---@field adopted? boolean the run was there already
---@field admission? "Queued"|"Admitted"|"None"
---@field operators? OperatorStatus[]
---@field stopping? Stopping
---@field next_attempt? NextAttempt

local observations = {}

local CATEGORIES = tables.set([[
  CredentialError CloneError ConfigError StepFailed JobFailed PolicyDenied Timeout Cancelled RunLost Unknown
  OperatorInstallFailed RolloutFailed
]])
local TYPE_BY_FIELD = {
  after = "number",
  held = "boolean",
  progress = "string",
  results = "table",
  stamp = "string",
  message = "string",
  reason = "string",
  commit = "string",
  hint = "string",
  run = "table",
  diagnostics = "table",
}
local PHASES_AFTER = { Pending = { "Pending", "Running", "Failed" }, Running = { "Running", "Succeeded", "Failed" } }

---One that the CRD accepts.
---@param category any
---@return FailureCategory
function observations.category(category)
  return CATEGORIES[category] and category or "Unknown"
end

---Raises unless it is an observation that may follow the phase.
---@param rt Runtime
---@param observation any
---@param engine string
---@param phase "Pending"|"Running"
---@return Progress
function observations.check(rt, observation, engine, phase)
  local allowed = PHASES_AFTER[phase]
  if not tables.index_of(allowed, tables.dig(observation, "phase")) then
    error(
      ("engine %s: for a %s Deployment it must return a table whose phase is %s"):format(
        engine,
        phase,
        table.concat(allowed, " or ")
      ),
      0
    )
  end
  local progress = { phase = observation.phase, category = observations.category(observation.category) }
  for field, wanted in pairs(TYPE_BY_FIELD) do
    if observation[field] ~= nil and type(observation[field]) ~= wanted then
      error(("engine %s: %s must be a %s"):format(engine, field, wanted), 0)
    end
    progress[field] = tables.copy(rt, observation[field])
  end
  for _, diagnostic in ipairs(progress.diagnostics or {}) do
    diagnostic.component = diagnostic.component or engine
  end
  progress.diagnostics = tables.dig(progress.diagnostics, 1) and progress.diagnostics
  if progress.phase ~= "Pending" then
    progress.engine = engine
  end
  if progress.phase == "Pending" then
    progress.run, progress.progress = nil, nil
  elseif phase == "Pending" then -- the handle is how an engine knows that the attempt has started
    progress.run = progress.phase == "Running" and (progress.run or {}) or nil
  end
  return progress
end

return observations
