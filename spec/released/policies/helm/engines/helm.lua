-- `engine: helm` installs the chart `repoName` at the version `release`, with `values`. It adds two settings:
-- helmRegistry, such as oci://registry.example.com/charts, and helmImage.
local failures = require("lib.failures")
local job = require("engines.common.job")
local settings = require("services.settings")

---@param rt Runtime
---@param attempt Attempt
---@return Object[]? objects
---@return Failure? failure
local function objects(rt, attempt)
  local spec, site = attempt.spec, attempt.settings.raw
  if not (site.helmRegistry and site.helmImage) then
    return nil, settings.fault(rt, "helmRegistry and helmImage must both be set") -- it is tried again
  elseif not (spec.release and (spec.repoName or ""):find("^%w[%w_-]*$")) then
    return nil, failures.config("spec.repoName must name a chart, and spec.release its version") -- it fails
  end

  local values = rt.json.encode(spec.values or {})
  local name = attempt:unique_name(attempt.name .. "-values", values)
  local config_map = { apiVersion = "v1", kind = "ConfigMap", metadata = { name = name }, data = { values = values } }
  local chart = site.helmRegistry .. "/" .. spec.repoName
  local helm = {
    name = "helm",
    image = site.helmImage,
    command = { "helm", "upgrade", "--install", "--wait", "--values=/input/values" },
    args = { "--version=" .. spec.release, attempt.name, chart },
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
  return { config_map, { spec = { template = { spec = pod } } } }
end

-- The base names the Job, starts it exactly once, follows it, and puts the log of a failure into status.
return job.engine({ suffix = "-helm", component = "Helm", objects = objects })
