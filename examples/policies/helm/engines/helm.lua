-- `engine: helm` installs a chart with `values`: the folder `chart` of the Git repository `repoURL` at `release`, or else
-- the chart `repoName` at that version. It adds two settings: helmImage, and helmRegistry, such as
-- oci://registry.example.com/charts.
local checkout = require("engines.common.checkout")
local failures = require("lib.failures")
local job = require("engines.common.job")
local settings = require("services.settings")

---@param rt Runtime
---@param attempt Attempt
---@return Object[]? objects
---@return Failure? failure
local function objects(rt, attempt)
  local spec, site = attempt.spec, attempt.settings.raw
  if not (site.helmImage and (site.helmRegistry or spec.repoURL)) then
    return nil, settings.fault(rt, "helmRegistry and helmImage must both be set") -- it is tried again
  elseif not (spec.release and (spec.repoURL or (spec.repoName or ""):find("^%w[%w_-]*$"))) then
    return nil, failures.config("spec.repoName must name a chart, and spec.release its version") -- it fails
  end

  local values = rt.json.encode(spec.values or {})
  local name = attempt:unique_name(attempt.name .. "-values", values)
  local config_map = { apiVersion = "v1", kind = "ConfigMap", metadata = { name = name }, data = { values = values } }
  local helm = {
    name = "helm",
    image = site.helmImage,
    command = { "helm", "upgrade", "--install", "--wait", "--values=/input/values" },
    args = spec.repoURL and { attempt.name, "/workspace/chart" }
      or { "--version=" .. spec.release, attempt.name, site.helmRegistry .. "/" .. spec.repoName },
    env = { { name = "HOME", value = "/tmp" } },
    volumeMounts = { { name = "input", mountPath = "/input" } },
    securityContext = { allowPrivilegeEscalation = false, capabilities = { drop = { "ALL" } } },
  }
  local pod = {
    containers = { helm },
    volumes = { { name = "input", configMap = { name = name } } },
    -- Leave runAsUser out on OpenShift, which assigns one.
    securityContext = { runAsNonRoot = true, runAsUser = 1001, seccompProfile = { type = "RuntimeDefault" } },
  }
  local run = { spec = { template = { spec = pod } } }
  if not spec.repoURL then
    return { config_map, run }
  end
  local scripts, failure = checkout.add(rt, attempt, pod) -- puts the repository at /workspace
  return scripts and { scripts, config_map, run }, failure
end

-- The base names the Job, starts it exactly once, follows it, and puts the log of a failure into status.
return job.engine({ suffix = "-helm", component = "Helm", objects = objects })
