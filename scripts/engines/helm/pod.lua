-- The Job that runs Helm, and the ConfigMap with its scripts and its plan. The scripts are fixed: a tenant's text
-- reaches them only as the content of a file. A Secret's value reaches them only from its Secret.
local Output = require("engines.common.output")
local checkout = require("engines.common.checkout")
local duration = require("lib.duration")
local environment = require("engines.common.environment")
local keep = require("lib.keep")
local pods = require("engines.common.pods")
local releases = require("engines.helm.releases")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local fail, need = step.fail, step.need

local pod = {}

local SCRIPTS = {
  common = { "mask.py", "masked.py", "setup.sh", "tidy.sh" },
  helm = {
    "chart.py",
    "cluster.py",
    "crds.py",
    "hooks.py",
    "main.py",
    "manifests.py",
    "objects.py",
    "readiness.py",
    "revisions.py",
    "run.sh",
    "tool.py",
  },
}
local DEFAULT_TIMEOUT = 600 -- seconds for each hook, and for the release to be ready

---Adds a file for each of `valuesFrom` and each credential. masked.py hides what is under `secrets/`.
---@param rt Runtime
---@param plan HelmPlan
---@param config_map Object its data is filled in
---@return { name: string, file: string }[] references
---@return table[] sources of a projected volume
local function add_inputs(rt, plan, config_map)
  local references, sources = rt.json.array(), {}
  ---@param name string
  ---@param key string
  ---@param path string
  local function mount(name, key, path)
    table.insert(sources, { secret = { name = name, items = { { key = key, path = path } } } })
  end
  for index, item in ipairs(plan.references or {}) do
    local file = (item.secret and "secrets/value-" or "value-") .. index
    references[index] = { name = item.name, file = file }
    if item.secret then
      mount(item.secret.name, item.secret.key, file)
    else
      config_map.data[file] = item.value
    end
  end
  for _, key in ipairs(plan.secret and plan.secret.keys or {}) do
    mount(plan.secret.name, key, key == "username" and key or "secrets/" .. key:gsub("^%.", ""))
  end
  return references, sources
end

---@param rt Runtime
---@param attempt Attempt
---@param plan HelmPlan
---@param references table[]
---@return string json for files/main.py
local function encode(rt, attempt, plan, references)
  local timeout, secret_names = duration.parse(attempt.spec.timeout or "0") or 0, rt.json.array()
  for _, item in ipairs(attempt.spec.valuesFrom or {}) do
    secret_names[#secret_names + 1] = item.secretKeyRef and item.name
  end
  return rt.json.encode({
    action = plan.action,
    release = plan.release,
    holder = plan.holder,
    revision = plan.revision,
    chart = plan.chart,
    parameters = plan.parameters,
    references = references,
    secretNames = secret_names,
    deployment = releases.holder(rt, attempt.deployment),
    attempt = releases.attempt_id(rt, attempt, attempt.number),
    timeout = timeout > 0 and math.ceil(timeout) or DEFAULT_TIMEOUT,
    keepMarks = keep.MARKS,
  })
end

---@param rt Runtime
---@param attempt Attempt
---@param plan HelmPlan
---@return Object config_map
---@return table[] sources of the volume with the pod's files
local function files(rt, attempt, plan)
  local config_map = { apiVersion = "v1", kind = "ConfigMap", immutable = true, data = {} }
  local data, references, sources = config_map.data, add_inputs(rt, plan, config_map)
  for folder, scripts in pairs(SCRIPTS) do
    for _, script in ipairs(scripts) do
      data[script] = asset(("engines/%s/files/%s"):format(folder, script))
    end
  end
  data["plan.json"], data["ca.pem"] = encode(rt, attempt, plan, references), text.given(plan.roots)
  data["values.json"] = plan.chart and rt.json.encode(attempt.spec.values or {})
  config_map.metadata = { name = attempt:unique_name(attempt.name .. "-helm", rt.json.encode(data)) }
  return config_map, tables.concat({ { configMap = { name = config_map.metadata.name } } }, sources)
end

---@param rt Runtime
---@param attempt Attempt
---@param plan HelmPlan
---@return Object[]
function pod.objects(rt, attempt, plan)
  local image = text.given(tables.dig(attempt.spec, "helm", "image")) or attempt.settings.ansibleRunnerImage
  if not image then
    fail(settings.fault(rt, "ansibleRunnerImage is not set, and neither is spec.helm.image"))
  end
  local config_map, sources = files(rt, attempt, plan)
  local helm = {
    name = "helm",
    image = image,
    command = { "/bin/sh", "/deployer/run.sh" },
    workingDir = "/scratch",
    env = environment.list(environment.for_proxies(rt)),
    securityContext = { allowPrivilegeEscalation = false, capabilities = { drop = { "ALL" } } },
    volumeMounts = {
      { name = "helm-scratch", mountPath = "/scratch" },
      { name = "helm-files", mountPath = "/deployer", readOnly = true },
    },
  }
  environment.add_copies_to_mask(helm)
  helm.env = helm.env[1] and helm.env
  local spec = {
    containers = { helm },
    automountServiceAccountToken = true,
    securityContext = tables.merge(pods.as_non_root(rt), { seccompProfile = { type = "RuntimeDefault" } }),
    volumes = { { name = "helm-scratch", emptyDir = {} }, { name = "helm-files", projected = { sources = sources } } },
  }
  local needs_git = plan.parameters or tables.dig(plan.chart, "path")
  local scripts = needs_git and need(checkout.add(rt, attempt, spec, { image = image })) or nil
  local run = { metadata = { annotations = { [Output.MASKED] = "true" } }, spec = { template = { spec = spec } } }
  return tables.concat({ scripts }, { config_map, run })
end

return pod
