-- The Job that runs a playbook, and the ConfigMap with its scripts and variables. The scripts are fixed: a tenant's
-- text reaches them only as the value of a variable or the content of a file.
local Output = require("engines.common.output")
local checkout = require("engines.common.checkout")
local environment = require("engines.common.environment")
local names = require("lib.names")
local pods = require("engines.common.pods")
local results = require("engines.common.results")
local step = require("lib.step")
local tables = require("lib.tables")

local need = step.need

---@class AnsiblePlan
---@field release Release
---@field paths AnsiblePaths
---@field image string
---@field variables AnsibleVariables
---@field ssh? SSHSecret

local pod = {}

pod.RUNNER = "ansible-runner"

local SCRIPTS = { "deployer_fields.py", "deployer_report.py", "run.sh", "secret_vars.py", "ssh.sh" }

---@param rt Runtime
---@param attempt Attempt
---@param variables AnsibleVariables
---@return table<string, string>
local function files(rt, attempt, variables)
  local secret_names = rt.json.array()
  for index, item in ipairs(variables.secrets) do
    secret_names[index] = item.name
  end
  local data = {
    ["fields.json"] = rt.json.encode(variables.fields),
    ["values.json"] = rt.json.encode(variables.values),
    ["resource.json"] = rt.json.encode(variables.resource),
    ["secret-names.json"] = rt.json.encode(secret_names),
    ["results-secret.json"] = rt.json.encode(results.empty_secret(rt, attempt.deployment, attempt.number)),
  }
  for _, script in ipairs(SCRIPTS) do
    data[script] = asset("engines/ansible/files/" .. script)
  end
  return data
end

---@param plan AnsiblePlan
---@return table[] sources of a projected volume
local function secret_files(plan)
  local sources = {}
  for index, item in ipairs(plan.variables.secrets) do
    local items = { { key = item.secret.key, path = "secrets/" .. index } }
    sources[index] = { secret = { name = item.secret.name, items = items } }
  end
  if plan.ssh and plan.ssh.has_known_hosts then
    local items = { { key = "known_hosts", path = "known_hosts" } }
    sources[#sources + 1] = { secret = { name = plan.ssh.name, items = items } }
  end
  return sources
end

---@param name string
---@param image string
---@param command string[]
---@return table
local function container(name, image, command)
  return {
    name = name,
    image = image,
    command = command,
    workingDir = checkout.WORKSPACE,
    securityContext = { allowPrivilegeEscalation = false, capabilities = { drop = { "ALL" } } },
    volumeMounts = {
      { name = "scratch", mountPath = "/scratch" },
      { name = "files", mountPath = "/deployer", readOnly = true },
    },
  }
end

---spec.ansible.env may override the proxies, the Git credentials and the Galaxy server, but not the paths.
---@param rt Runtime
---@param attempt Attempt
---@param plan AnsiblePlan
---@return table
local function runner_container(rt, attempt, plan)
  local wanted = attempt.spec.ansible or {}
  local defaults = environment.for_git(rt, plan.release)
  defaults.ANSIBLE_GALAXY_SERVER = attempt.settings.galaxyServer
  ---@type table<string, any>
  local fixed = {}
  for key, path in pairs(plan.paths) do
    fixed["DEPLOYER_" .. key:upper()] = checkout.WORKSPACE .. "/" .. path
  end
  if plan.ssh and plan.ssh.has_key then
    fixed.DEPLOYER_SSH_KEY = environment.from_secret(plan.ssh.name, "ssh-privatekey")
  end
  local runner = container(pod.RUNNER, plan.image, { "/bin/sh", "/deployer/run.sh" })
  runner.env = tables.concat(environment.list(defaults, wanted.env), wanted.env, environment.list(fixed))
  runner.envFrom = wanted.envFrom
  environment.add_copies_to_mask(runner)
  return runner
end

---No image has an entry for every user id, so the runner gets a copy of its /etc/passwd that ssh.sh can add to.
---@param spec table the pod's, edited in place
local function run_unprivileged(spec)
  local cloner, runner = spec.initContainers[1], spec.containers[1]
  spec.securityContext.seccompProfile = { type = "RuntimeDefault" }
  local mount = { name = "scratch", mountPath = "/etc/passwd", subPath = "passwd", readOnly = true }
  table.insert(runner.volumeMounts, mount)
  if cloner.image ~= runner.image then -- else the cloner's copy will do
    local command = { "/bin/sh", "-c", "cat /etc/passwd >/scratch/passwd || true" }
    table.insert(
      spec.initContainers,
      tables.merge(container("copy-passwd", runner.image, command), { workingDir = "/scratch" })
    )
  end
end

---The cloner is root too: OpenShift's privileged profile assigns no user, and the image's may be root.
---@param spec table the pod's, edited in place
local function run_privileged(spec)
  local cloner, as_root = spec.initContainers[1], { runAsUser = 0, runAsNonRoot = false }
  cloner.securityContext = tables.merge(cloner.securityContext, as_root)
  spec.containers[1].securityContext = tables.merge({ privileged = true }, as_root)
end

---@param rt Runtime
---@param attempt Attempt
---@param plan AnsiblePlan
---@return Object[]
function pod.objects(rt, attempt, plan)
  local spec = { containers = { runner_container(rt, attempt, plan) }, securityContext = pods.as_non_root(rt) }
  local options = { suffix = "-ansible", image = plan.image, files = files(rt, attempt, plan.variables) }
  local config_map = need(checkout.add(rt, attempt, spec, options))
  local projected = assert(tables.find(spec.volumes, "name", "files")).projected
  projected.sources = tables.concat(projected.sources, secret_files(plan))

  if attempt.settings.ansiblePrivileged then
    run_privileged(spec)
  else
    run_unprivileged(spec)
  end

  local labels = { app = "ansible-runner", deployment = names.label_value(rt, attempt.name) }
  local template = { metadata = { labels = tables.merge(labels) }, spec = spec }
  local metadata = { labels = labels, annotations = { [Output.MASKED] = "true" } }
  return { config_map, { metadata = metadata, spec = { template = template } } }
end

return pod
