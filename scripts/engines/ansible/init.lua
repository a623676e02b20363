-- Runs a playbook in a Job.
local explain = require("engines.ansible.explain")
local failures = require("lib.failures")
local inputs = require("engines.common.inputs")
local job = require("engines.common.job")
local layout = require("engines.ansible.layout")
local pod = require("engines.ansible.pod")
local settings = require("services.settings")
local ssh = require("engines.ansible.ssh")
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
  local checkouts
  checkouts, failure = release:checkouts()
  failure = failure or release:check_clone()
  if failure then
    return nil, failure
  end
  local referenced, values_failure = inputs.referenced(rt, attempt, attempt:account())
  local openshift, discovery_failure = is_openshift(rt)
  local ssh_secret, ssh_failure = ssh.secret(rt, attempt)
  if not referenced or openshift == nil or ssh_failure then
    return nil, values_failure or discovery_failure or ssh_failure
  end
  for _, item in ipairs(referenced) do
    if not utf8.len(rt.secret.reveal(item.value)) then
      local message = ("spec.valuesFrom: %s is not UTF-8 text, which an extra var must be"):format(item.name)
      return nil, failures.config(message, "Store it in base64, and use the filter b64decode or the program base64.")
    end
  end
  return pod.objects(rt, attempt, {
    release = release,
    checkouts = assert(checkouts),
    paths = paths,
    image = image,
    variables = variables.collect(rt, attempt, referenced),
    ssh = ssh_secret,
    openshift = openshift,
  })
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
