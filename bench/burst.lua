---Many Deployments are created at once, and then their runs end at a steady rate.
local notes = require("bench.notes")
local report = require("bench.report")

local burst = {}

local function count(standin, words)
  return #standin:requests(function(request)
    return request.status == 200 and request.method == "POST" and request.path:find(words, 1, true)
  end)
end

---@param size integer
---@return integer
local function floor_launches(size)
  return math.min(tonumber(os.getenv("FLOOR") or "") or size, size)
end

---In a cluster of its own, because whichever came second would meet a fuller server.
---@param rig table
---@param size integer
function burst.note_floor(rig, size)
  rig:await_garbage_collector()
  local made = floor_launches(size)
  notes.write("floor", rig:drive("floor", { made }).seconds * size / made)
end

---Leaves the operator stopped, and its Deployments finished.
---@param rig table
---@param size integer
---@param targets { floors?: number, result?: number, memory?: number, cpu?: number }
---@return number cpu seconds
function burst.measure(rig, size, targets)
  rig:await_garbage_collector()
  rig:start_operator()
  local launch = rig:drive("launch", { "d", size })
  rig:settle()
  local writes = rig:metric("rest_client_requests_total", 'method="P[AO]') -- the Lease is renewed with PUT
  local ends = rig:drive("finish", { "d", size, os.getenv("RATE") })
  rig:settle()
  local cpu = rig:cpu()

  local floor, made = assert(notes.read("floor")), floor_launches(size)
  report.row(
    made < size and ("All runs released (floor scaled from %d)"):format(made) or "All runs created and released",
    "%.1f s",
    { value = launch.seconds, floor = floor, target = targets.floors and targets.floors * floor }
  )
  report.row("Runs that ended in a second", "%.1f", { value = size / ends.last_end })
  report.row(
    "From a run's end to Succeeded, median",
    "%.0f ms",
    { value = ends.result_p50 * 1000, floor = ends.write_p50 * 1000 }
  )
  local figure = { value = ends.result_p99 * 1000, floor = ends.write_p99 * 1000, target = targets.result }
  report.row("From a run's end to Succeeded, p99", "%.0f ms", figure)
  report.row("Peak resident memory", "%.1f MiB", { value = rig:memory("VmHWM"), target = targets.memory })
  report.row("CPU", "%.2f s", { value = cpu, target = targets.cpu })
  report.row("The operator's writes for a launch", "%.2f", { value = writes / size, floor = 7 })
  report.row("Git packs", "%d", { value = count(rig.site.git, "git-upload-pack"), floor = 1, target = 1 })
  report.row("IAM logins", "%d", { value = count(rig.site.ibm, "/identity/token"), floor = 1, target = 1 })
  rig:stop_operator()
  return cpu
end

return burst
