-- Runs a playbook in a Job.
local failures = require("lib.failures")
local inputs = require("engines.common.inputs")
local job = require("engines.common.job")
local layout = require("engines.ansible.layout")
local pod = require("engines.ansible.pod")
local settings = require("services.settings")
local tables = require("lib.tables")
local text = require("lib.text")
local variables = require("engines.ansible.variables")

---@param rt Runtime
---@return boolean? is_openshift
---@return Failure? failure
local function is_openshift(rt)
  local found, failure =
    rt.kube.resource({ apiVersion = "security.openshift.io/v1", kind = "SecurityContextConstraints" })
  if found or failures.is_absence(failure) then
    return found ~= nil
  end
  return nil, failure
end

---@param rt Runtime
---@param attempt Attempt
---@return Object[]? objects
---@return Failure? failure
local function objects(rt, attempt)
  local release, failure = attempt:release()
  if not release then
    return nil, failure
  end
  local paths, layout_failure = layout.check(rt, attempt, release)
  if not paths then
    return nil, layout_failure
  end
  local image = text.given(attempt.spec.ansible.image) or attempt.settings.ansibleRunnerImage
  if not image then
    return nil, settings.fault(rt, "ansibleRunnerImage is not set, and neither is spec.ansible.image")
  end
  failure = release:check_clone()
  if failure then
    return nil, failure
  end
  local referenced, values_failure = inputs.referenced(rt, attempt, attempt:account())
  local openshift, discovery_failure = is_openshift(rt)
  if not referenced or openshift == nil then
    return nil, values_failure or discovery_failure
  end
  for _, item in ipairs(referenced) do
    if not utf8.len(rt.secret.reveal(item.value)) then
      local message = ("spec.valuesFrom: %s is not UTF-8 text, which an extra var must be"):format(item.name)
      return nil, failures.config(message, "Store it in base64, and use the filter b64decode or the program base64.")
    end
  end
  return pod.objects(rt, attempt, {
    release = release,
    paths = paths,
    image = image,
    variables = variables.collect(rt, attempt, referenced),
    openshift = openshift,
  })
end

---What Ansible says when it cannot load a playbook, with the place where it names one.
---@param log string
---@return string?
local function loading_error(log)
  local words = ("\n" .. log):match("\n%[?ERROR[%]!]:? ([^\n]+)")
  local file, line = log:match("appears to be in '/workspace/([^'\n]+)': line (%d+)")
  if not file then
    file, line = log:match("\nOrigin: /workspace/([^:\n]+):(%d+)")
  end
  return words and (file and ("%s: line %s: "):format(file, line) or "Ansible: ") .. text.head(words, 300)
end

---@param diagnosis Observation
---@param diagnostic Diagnostic
---@param report string what the scripts in the pod left as the termination message
local function explain(diagnosis, diagnostic, report)
  local stage, subject = report:match("^(%a[%a-]*) ?(.*)$")
  subject = text.head(text.trim(subject or ""), 200)
  if diagnostic.stepName == pod.CLONER then
    local log = diagnostic.logTail or ""
    local refused = log:find("Authentication failed", 1, true) or log:find("could not read Username", 1, true)
    diagnosis.category = refused and "CredentialError" or "CloneError"
    diagnostic.message = "The pod could not check out the commit."
    diagnostic.remediationHint = refused
        and "Check that the token is still valid: that of spec.gitSecret, or the site's in pipelineNamespaces."
      or "Check that pods can reach the Git host, and that the image has git and sh."
  elseif stage == "requirements" then
    diagnostic.message = "The requirements could not be installed."
    diagnostic.remediationHint = "Check the names in the requirements file, and that pods can reach their sources."
  elseif stage == "no-hosts" then
    diagnosis.category, diagnostic.reason = "ConfigError", "NoHostsMatched"
    diagnostic.message = ('The play "%s" matched no host.'):format(subject)
    diagnostic.remediationHint = "Use `hosts: localhost`, or name an inventory in spec.ansible.inventory."
  elseif stage == "task" then
    diagnostic.taskName = subject
    diagnostic.message = ('The task "%s" failed.'):format(subject)
  else
    diagnostic.message = loading_error(diagnostic.logTail or "") or diagnostic.message
  end
end

---@type Engine
return tables.merge(
  job.engine({ suffix = "-ansible-runner", component = "AnsibleJob", objects = objects, explain = explain }),
  {
    ---@param spec DeploymentSpec
    ---@return boolean
    applies = function(spec)
      return text.given(tables.dig(spec, "ansible", "ansiblePlaybook")) ~= nil
    end,
  }
)
