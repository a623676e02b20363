-- Reports each bad setting as an Event on the ConfigMap, whether or not a Deployment is waiting for it.
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")

---@param rt Runtime
---@param config_map Object
local function reconcile(rt, config_map)
  local problems = step.need(settings.read(rt)).problems
  for _, key in ipairs(tables.sorted_keys(problems)) do
    rt.log.warn("bad settings", { error = problems[key] })
    rt.kube.event(config_map, { reason = "BadSettings", message = problems[key], warning = true })
  end
end

---@type Controller
return {
  name = "settings",
  watch = { apiVersion = "v1", kind = "ConfigMap", own_namespace = true, name = settings.watch.name },
  watches = { settings.defaults_watch },
  reconcile = step.public(reconcile),
}
