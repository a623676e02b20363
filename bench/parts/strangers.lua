-- Pods and Jobs that belong to no Deployment.
local Rig = require("bench.rig")
local eventually = require("spec.support.eventually")
local report = require("bench.report")

local SIZE = 5000
local NOISE = 0.5 -- MiB

---Until the capacity survey, which reads every running pod, is over.
local function start(rig)
  rig:start_operator()
  eventually("the survey", function()
    return rig:metric("itz_cluster_peak_requested_cpu_ratio") > 0
  end, 120)
  rig:settle()
end

return function()
  report.section(("%d running pods and %d Jobs that are not ours"):format(SIZE, SIZE))
  local rig = Rig.new()
  rig:drive("strangers", { "first", 1 })
  start(rig)
  local before, cpu = rig:memory("VmRSS"), rig:cpu()
  rig:drive("strangers", { "more", SIZE })
  report.row("Resident memory before them", "%.1f MiB", { value = before })
  report.row("Growth while they are created", "%.1f MiB", { value = rig:memory("VmRSS") - before, target = NOISE })
  report.row("CPU while they are created", "%.2f s", { value = rig:cpu() - cpu })
  rig:stop_operator()

  start(rig)
  report.row("Restart and capacity survey: peak memory", "%.1f MiB", { value = rig:memory("VmHWM"), target = 24 })
  report.row("Restart and capacity survey: CPU", "%.2f s", { value = rig:cpu() })
  rig:stop_operator()
end
