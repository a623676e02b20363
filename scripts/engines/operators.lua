-- For a Deployment that has only spec.operators. They are ready before any engine starts, so nothing is left to do.
local failures = require("lib.failures")
local git_url = require("lib.git_url")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local fail = step.fail

---@param spec DeploymentSpec
---@return boolean
local function applies(spec)
  return tables.dig(spec, "operators", 1) ~= nil and not (git_url.named_by(spec) or spec.awx)
end

---A spec that names files but no repository would succeed with its operators alone.
---@param spec DeploymentSpec
---@return string? problem
local function validate(spec)
  local playbook = text.given(tables.dig(spec, "ansible", "ansiblePlaybook"))
  local has_files = playbook or next(spec.tekton or {}) or spec.manifests or text.given(spec.parameters)
  if has_files and applies(spec) and not (text.given(spec.engine) or text.given(spec.release)) then
    return "the spec names files besides its operators, so spec.repoName and spec.release are required"
  end
end

---@param _ Runtime
---@param attempt Attempt
---@return Observation
local function advance(_, attempt)
  local installed = {}
  for index, operator in ipairs(tables.dig(attempt.deployment, "status", "operators") or {}) do
    installed[index] = operator.installed
  end
  if not installed[1] then
    fail(failures.config("the engine operators needs spec.operators"))
  end
  local message = ("Installed and healthy: %s."):format(table.concat(installed, ", "))
  return { phase = attempt.run and "Succeeded" or "Running", message = message }
end

---@type Engine
return {
  applies = applies,
  validate = validate,
  advance = step.public(advance),
  objects = function()
    return {}
  end,
}
