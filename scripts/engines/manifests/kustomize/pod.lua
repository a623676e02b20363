-- The Job that builds a kustomization, and why it failed. The scripts are fixed: a tenant's text reaches them only as
-- the value of a variable.
local Output = require("engines.common.output")
local checkout = require("engines.common.checkout")
local environment = require("engines.common.environment")
local failures = require("lib.failures")
local git_access = require("services.git_access")
local pods = require("engines.common.pods")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local need, fail = step.need, step.fail

---@class BuildAttempt: Attempt
---@field folder string
---@field public_key string

local pod = {}

pod.CONTAINER = "kustomize"

local ABANDONED_AFTER = 3600 -- seconds; an edit may select another engine, which knows nothing of this Job
local LONGEST_WORDS = 1800 -- of Kustomize's, whose cause comes last

-- build.py starts its termination message with one of these.
local CAUSES = {
  kustomize = { category = "ConfigError", hint = failures.FIX_THE_FILE },
  barred = { category = "ConfigError", hint = "Ask the cluster's administrator to add the host to gitHosts." },
  unreachable = { category = "CloneError", hint = "Check the address, and that pods can reach that host." },
  size = { category = "ConfigError", hint = "Split it over several Deployments, ordered by dependsOn." },
}
local NO_CAUSE = "The image in the setting ansibleRunnerImage needs kubectl, git, and the Python that Ansible needs."

---@param rt Runtime
---@param attempt BuildAttempt
---@return Object[]
function pod.objects(rt, attempt)
  local image = attempt.settings.ansibleRunnerImage
  if not image then
    fail(settings.fault(rt, "ansibleRunnerImage is not set, and a kustomization is built in that image"))
  end
  local container = {
    name = pod.CONTAINER,
    image = image,
    command = { "/bin/sh", "-ec", ". /deployer/setup.sh; exec python3 -E /deployer/build.py" },
    workingDir = checkout.WORKSPACE,
    env = environment.list(tables.merge(environment.for_git(rt, need(attempt:release())), {
      DEPLOYER_FOLDER = attempt.folder,
      DEPLOYER_GIT_HOSTS = table.concat(git_access.allowed_hosts(attempt.settings), " "),
      DEPLOYER_PUBLIC_KEY = attempt.public_key,
      TMPDIR = "/scratch",
    })),
    securityContext = { allowPrivilegeEscalation = false, capabilities = { drop = { "ALL" } } },
    volumeMounts = {
      { name = "scratch", mountPath = "/scratch" },
      { name = "files", mountPath = "/deployer", readOnly = true },
    },
  }
  local spec = {
    containers = { container },
    automountServiceAccountToken = false,
    enableServiceLinks = false,
    securityContext = tables.merge(pods.as_non_root(rt), { seccompProfile = { type = "RuntimeDefault" } }),
  }
  local files = {}
  for _, script in ipairs({ "build.py", "gate.py" }) do
    files[script] = asset("engines/manifests/kustomize/" .. script)
  end
  local config_map = need(checkout.add(rt, attempt, spec, { suffix = "-kustomize", files = files }))
  local labels = { ["sidecar.istio.io/inject"] = "false" } -- a pod with that sidecar would never end
  local job = {
    metadata = { annotations = { [Output.MASKED] = "true" } },
    spec = { template = { metadata = { labels = labels }, spec = spec }, ttlSecondsAfterFinished = ABANDONED_AFTER },
  }
  return { config_map, job }
end

---@param diagnosis Observation edited in place
---@param diagnostic Diagnostic edited in place
---@param report string the container's termination message
function pod.explain(diagnosis, diagnostic, report)
  local name, words = report:match("^(%l+) (.*)$")
  local cause = CAUSES[name]
  diagnostic.remediationHint = cause and cause.hint or NO_CAUSE
  if cause then
    diagnosis.category, diagnostic.message = cause.category, "The build failed: " .. text.tail(words, LONGEST_WORDS)
  end
end

return pod
