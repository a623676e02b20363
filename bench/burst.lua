---Many Deployments are created at once, and then their runs end at a steady rate.
local report = require("bench.report")

local burst = {}

local function count(standin, words)
  return #standin:requests(function(request)
    return request.status == 200 and request.method == "POST" and request.path:find(words, 1, true)
  end)
end

---Leaves the operator stopped, and its Deployments finished.
---@param rig table
---@param size integer
---@param targets { result?: number, memory?: number, cpu?: number }
---@return number cpu seconds
---@return number launch seconds
function burst.measure(rig, size, targets)
  rig:await_garbage_collector()
  rig:start_operator()
  local launch = rig:drive("launch", { "d", size })
  rig:settle()
  local writes = rig:metric("rest_client_requests_total", 'method="P[AO]') -- the Lease is renewed with PUT
  local ends = rig:drive("finish", { "d", size, os.getenv("RATE") })
  rig:settle()
  local cpu = rig:cpu()

  local figure = { value = ends.result_p99 * 1000, floor = ends.write_p99 * 1000, target = targets.result }
  report.row("From a run's end to Succeeded, p99", "%.0f ms", figure)
  report.row("Peak resident memory", "%.1f MiB", { value = rig:memory("VmHWM"), target = targets.memory })
  report.row("CPU", "%.2f s", { value = cpu, target = targets.cpu })
  report.row("The operator's writes for a launch", "%.2f", { value = writes / size, floor = 7 })
  report.row("Git packs", "%d", { value = count(rig.site.git, "git-upload-pack"), floor = 1, target = 1 })
  report.row("IAM logins", "%d", { value = count(rig.site.ibm, "/identity/token"), floor = 1, target = 1 })
  rig:stop_operator()
  return cpu, launch.seconds
end

---The floor leaves its objects behind, so it comes last.
---@param rig table
---@param size integer
---@param seconds number that the operator took
---@param ratio? number the target, in floors
function burst.compare_with_floor(rig, size, seconds, ratio)
  local made = math.min(tonumber(os.getenv("FLOOR") or "") or size, size)
  local floor = rig:drive("floor", { made }, rig.site:add_namespace("floor")).seconds * size / made
  local name = made < size and ("All runs released (floor scaled from %d)"):format(made)
    or "All runs created and released"
  report.row(name, "%.1f s", { value = seconds, floor = floor, target = ratio and ratio * floor })
end

return burst
