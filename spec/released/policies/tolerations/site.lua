-- Every run may use the nodes that are tainted for installers.
local tables = require("lib.tables")

local TOLERATION = { key = "example.com/installers", operator = "Exists", effect = "NoSchedule" }

---@type Site
return {
  mutate = function(_, _, object)
    local pod
    if object.kind == "Job" then
      pod = object.spec.template.spec
    elseif object.kind == "PipelineRun" then
      pod = tables.ensure(object, "spec", "taskRunTemplate", "podTemplate")
    end
    if pod then
      pod.tolerations = tables.concat(pod.tolerations, { TOLERATION })
    end
  end,
}
