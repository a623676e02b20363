-- Makes a real Helm release, with `helm` in a Job as the Deployment's service account. The Job is created suspended,
-- resumed once status records it, and then runs to its end, as engines/common/held_run.lua describes. It installs,
-- upgrades or rolls back. When the Deployment is deleted, one more Job uninstalls.
--
--   releases  whose a release is, from the labels on Helm's own records
--   plan      what an attempt's Job is to do, and with which chart and values
--   pod       the Job and its ConfigMap
--   explain   why it failed
--   teardown  the uninstall, and the anchor that tells a deletion from `--cascade=orphan`
--   sweep     the removal where a namespace is being deleted, so that Helm cannot run
--   files/    the scripts that run in the pod; main.py is the first to read
--
-- Each module loads on first use, so a site with no charts spends no memory on them.
local job = require("engines.common.job")
local names = require("lib.names")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local need = step.need

local base = job.engine({
  suffix = "-helm",
  name = function(rt, attempt) -- unlike that of a Job which `--cascade=orphan` has left
    local suffix = ("-helm-%s-%d"):format(names.digest(rt, attempt.deployment.metadata.uid), attempt.number)
    return names.fit(rt, attempt.name, suffix, 63)
  end,
  component = "Helm",
  objects = function(rt, attempt)
    return require("engines.helm.pod").objects(rt, attempt, require("engines.helm.plan").of(rt, attempt))
  end,
  explain = function(...)
    require("engines.helm.explain")(...)
  end,
})

---Adds the Helm release to the handle of a new run, so that status remembers it whatever becomes of the spec.
---@param rt Runtime
---@param attempt Attempt
---@param observation Observation?
---@return Observation?
local function with_release(rt, attempt, observation)
  local release = observation and require("engines.helm.releases").wanted(rt, attempt)
  return observation and tables.merge(observation, { run = tables.merge(observation.run, { helm = release }) })
end

---@param spec DeploymentSpec
---@return string? problem
local function validate(spec)
  local helm, has_repository = spec.helm or {}, spec.repoURL or text.given(spec.repoName)
  if helm.chart and spec.updates and not helm.version then
    return "spec.updates follows Git, and cannot follow the versions of spec.helm.chart"
  elseif helm.chart and text.given(spec.parameters) and not has_repository then
    return "spec.parameters is a file in Git, so it needs spec.repoName or spec.repoURL"
  end
end

---@type Engine
return tables.merge(base, {
  keeps_state = true,
  restores = true,
  validate = validate,
  applies = function(spec)
    return spec.helm ~= nil
  end,
  advance = step.public(function(rt, attempt)
    if not attempt.run then
      return with_release(rt, attempt, need(base.advance(rt, attempt)))
    end
    require("engines.helm.teardown").keep_anchor(rt, attempt) -- before the Job is resumed
    return base.advance(rt, attempt)
  end),
  find = step.public(function(rt, attempt)
    return with_release(rt, attempt, need(assert(base.find)(rt, attempt)))
  end),
  diagnose = step.public(function(rt, attempt)
    local diagnosis = need(assert(base.diagnose)(rt, attempt))
    local diagnostic = attempt.stopping and tables.dig(diagnosis, "diagnostics", 1)
    local awaited = diagnostic and (diagnostic.logTail or ""):match(".*\nNot ready: ([^\n]+)") -- from readiness.py
    if awaited then
      diagnostic.message = ("%s %s"):format(attempt.stopping.message, text.head(awaited, 1024))
      diagnosis.message = diagnostic.message
    end
    return diagnosis
  end),
  tidy = function(rt, attempt)
    return assert(base.tidy)(rt, attempt) or step.failure_of(require("engines.helm.teardown").keep_anchor, rt, attempt)
  end,
  finalize = function(rt, attempt)
    return step.failure_of(require("engines.helm.teardown").advance, rt, attempt)
  end,
})
