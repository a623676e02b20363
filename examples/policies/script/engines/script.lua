-- `engine: script` runs the file deploy.sh of the release, with `values` as JSON in /input/values. It adds the setting
-- scriptImage, an image with sh and git.
local checkout = require("engines.common.checkout")
local job = require("engines.common.job")
local settings = require("services.settings")

---@param rt Runtime
---@param attempt Attempt
---@return Object[]? objects
---@return Failure? failure
local function objects(rt, attempt)
  local image = attempt.settings.raw.scriptImage
  if not image then
    return nil, settings.fault(rt, "scriptImage is not set") -- it is tried again
  end
  local release, failure = attempt:release()
  if release then
    failure = select(2, release:read("deploy.sh", "spec.engine")) -- without it, the attempt fails before any pod starts
  end
  if failure then
    return nil, failure
  end

  local values = rt.json.encode(attempt.spec.values or {})
  local name = attempt:unique_name(attempt.name .. "-values", values)
  local config_map = { apiVersion = "v1", kind = "ConfigMap", metadata = { name = name }, data = { values = values } }
  local script = {
    name = "script",
    image = image,
    command = { "sh", "deploy.sh" },
    workingDir = "/workspace",
    volumeMounts = { { name = "input", mountPath = "/input" } },
  }
  local pod = { containers = { script }, volumes = { { name = "input", configMap = { name = name } } } }
  local scripts, no_checkout = checkout.add(rt, attempt, pod, { image = image }) -- puts the repository at /workspace
  return scripts and { scripts, config_map, { spec = { template = { spec = pod } } } }, no_checkout
end

-- The base names the Job, starts it exactly once, follows it, and puts the log of a failure into status.
return job.engine({ suffix = "-script", component = "Script", objects = objects })
