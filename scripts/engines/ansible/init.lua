-- Runs a playbook in a Job: one container checks out the release, and the next runs Ansible. The Job is created
-- suspended, resumed once status records it, and then runs to its end, as engines/common/held_run.lua describes.
--
--   preflight  checks the release's files and the SSH Secret
--   variables  the extra vars
--   pod        the Job and its ConfigMap
--   progress   its current play and task, and the plays that it skipped
--   explain    why the playbook failed
--   files/     the scripts and plugins that run in the pod
local job = require("engines.common.job")
local lazy = require("lib.lazy")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local pod = lazy("engines.ansible.pod") ---@module "engines.ansible.pod"
local preflight = lazy("engines.ansible.preflight") ---@module "engines.ansible.preflight"
local progress = lazy("engines.ansible.progress") ---@module "engines.ansible.progress"
local variables = lazy("engines.ansible.variables") ---@module "engines.ansible.variables"

local fail, need = step.fail, step.need

---@param rt Runtime
---@param attempt Attempt
---@return Object[]
local function objects(rt, attempt)
  local release = need(attempt:release())
  local paths = preflight.paths(rt, attempt, release)
  local image = text.given(attempt.spec.ansible.image) or attempt.settings.ansibleRunnerImage
  if not image then
    fail(settings.fault(rt, "ansibleRunnerImage is not set, and neither is spec.ansible.image"))
  end
  return pod.objects(rt, attempt, {
    release = release,
    paths = paths,
    image = assert(image),
    variables = variables.collect(rt, attempt),
    ssh = preflight.ssh_secret(rt, attempt),
  })
end

---@param spec DeploymentSpec
---@return boolean
local function applies(spec)
  return text.given(tables.dig(spec, "ansible", "ansiblePlaybook")) ~= nil
end

---@param list table[]?
---@param field string
---@param ... string the keys that lead to a reference in each item
---@return string? problem
local function bad_reference(list, field, ...)
  for index, item in ipairs(list or {}) do
    local reference = tables.dig(item, ...)
    if reference ~= nil and not text.given(tables.dig(reference, "name")) then
      return ("%s[%d].%s must be a map with a name"):format(field, index - 1, table.concat({ ... }, "."))
    end
  end
end

---@param spec DeploymentSpec
---@return string? problem
local function validate(spec)
  local ansible = spec.ansible or {}
  if not (applies(spec) or text.given(spec.engine)) then -- the repository's Pipeline would run instead
    for _, field in ipairs(tables.sorted_keys(ansible)) do
      if ansible[field] ~= "" then
        return ("spec.ansible.%s is set, so spec.ansible.ansiblePlaybook is required"):format(field)
      end
    end
  end
  return bad_reference(ansible.env, "spec.ansible.env", "valueFrom", "secretKeyRef")
    or bad_reference(ansible.envFrom, "spec.ansible.envFrom", "secretRef")
end

local engine = job.engine({
  suffix = "-ansible-runner",
  component = "AnsibleJob",
  objects = objects,
  explain = function(...)
    require("engines.ansible.explain")(...)
  end,
})

---@param rt Runtime
---@param attempt Attempt
---@return Observation
local function advance(rt, attempt)
  local observation = need(engine.advance(rt, attempt))
  if observation.phase == "Succeeded" then
    return tables.merge(observation, progress.of_success(rt, attempt))
  end
  return tables.merge(observation, observation.reason == "Started" and progress.of_run(rt, attempt, observation) or nil)
end

---@param rt Runtime
---@param attempt Attempt
---@return Observation?
local function diagnose(rt, attempt)
  local diagnosis = need(engine.diagnose(rt, attempt))
  return diagnosis and tables.merge(diagnosis, { progress = progress.take_from(rt, diagnosis.diagnostics[1]) })
end

---@type Engine
return tables.merge(engine, {
  applies = applies,
  validate = validate,
  advance = step.public(advance),
  diagnose = step.public(diagnose),
})
