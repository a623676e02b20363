-- Reports what is wrong with the settings where their editor looks, whether or not a Deployment is waiting.
local settings = require("services.settings")
local tables = require("lib.tables")

---@param rt Runtime
---@param config_map Object
---@return Requeue? requeue
---@return Failure? failure
local function reconcile(rt, config_map)
  local current, failure = settings.read(rt)
  local problems = current and current.problems or {}
  for _, key in ipairs(tables.sorted_keys(problems)) do
    rt.log.warn("bad settings", { error = problems[key] })
    rt.kube.event(config_map, { reason = "BadSettings", message = problems[key], warning = true })
  end
  return nil, failure
end

---@type Controller
return {
  name = "settings",
  watch = { apiVersion = "v1", kind = "ConfigMap", own_namespace = true, name = settings.watch.name },
  watches = { settings.defaults_watch },
  reconcile = reconcile,
}
