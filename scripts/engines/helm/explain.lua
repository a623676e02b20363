-- Why Helm's container failed, from the stage and the words that its scripts left in the termination message.
local text = require("lib.text")

---@type table<string, { category: FailureCategory, reason: string, hint: string? }>
local STAGES = {
  image = {
    category = "ConfigError",
    reason = "ImageLacksHelm",
    hint = "Name another in spec.helm.image, or in the setting ansibleRunnerImage.",
  },
  config = { category = "ConfigError", reason = "Invalid", hint = "Correct the chart or its values." },
  credentials = {
    category = "CredentialError",
    reason = "Unauthorized",
    hint = "Put credentials that may read the chart into the Secret of spec.helm.secret.",
  },
  chart = {
    category = "CloneError",
    reason = "ChartUnavailable",
    hint = "Check the name and the version, and that pods can reach the host. Its CA goes into spec.helm.secret.",
  },
  taken = { category = "ConfigError", reason = "ReleaseTaken", hint = "Name another in spec.helm.releaseName." },
  foreign = {
    category = "RolloutFailed",
    reason = "ObjectInTheWay",
    hint = "Change the chart or its values, or deal with that object, and rerun.",
  },
  busy = { category = "JobFailed", reason = "ReleaseBusy", hint = "Rerun, which waits for it." },
  forbidden = {
    category = "ConfigError",
    reason = "Forbidden",
    hint = "Give the service account that right, or name another in spec.serviceAccountName.",
  },
  unready = { category = "RolloutFailed", reason = "NotReady" },
  helm = { category = "RolloutFailed", reason = "HelmFailed" },
}

---@param diagnosis Observation
---@param diagnostic Diagnostic
---@param report string a stage, and after a space what went wrong
return function(diagnosis, diagnostic, report)
  local name, words = report:match("^(%l+) (.*)$")
  local stage = STAGES[name]
  if stage then
    diagnosis.category, diagnostic.reason = stage.category, stage.reason
    diagnostic.message = text.head(text.trim(words), 1024)
    diagnostic.remediationHint = stage.hint or diagnostic.remediationHint
  end
end
