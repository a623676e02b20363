-- The main table, and then a restart among the finished Deployments.
local Rig = require("bench.rig")
local burst = require("bench.burst")
local files = require("spec.support.files")
local report = require("bench.report")

local CPU_EACH = 2 / 300
local SAME = 1.1 -- what still counts as the same cost

---@param size integer
---@return number? MiB
local function memory_target(size)
  return size <= 300 and 24 or size <= 3000 and 40 or size <= 10000 and 64 or nil
end

return function(size)
  report.section(("%d Deployments at once, ending at %s a second"):format(size, os.getenv("RATE")))
  local rig = Rig.new()
  local targets = { result = 100, memory = memory_target(size), cpu = CPU_EACH * math.max(size, 300) }
  local cpu, seconds = burst.measure(rig, size, targets)
  local cpu_each = cpu / size * 1000
  local first = tonumber(files.read(os.getenv("BENCH_NOTES")))
  files.write(os.getenv("BENCH_NOTES"), tostring(first or cpu_each))
  report.row("CPU for each Deployment", "%.2f ms", { value = cpu_each, target = first and first * SAME })

  local ready = rig:start_operator("--leader-elect=false") -- a Lease would be written
  rig:settle()
  report.row(
    "Restart: until ready",
    "%.2f s",
    { value = ready, floor = rig:drive("lists", {}).seconds, target = size <= 10000 and 3 or nil }
  )
  report.row("Restart: writes", "%.0f", { value = rig:writes(), target = 0 })
  report.row("Restart: peak resident memory", "%.1f MiB", { value = rig:memory("VmHWM"), target = targets.memory })
  report.row("Restart: CPU until all are looked at", "%.2f s", { value = rig:cpu() })
  rig:stop_operator()

  burst.compare_with_floor(rig, size, seconds, 1.3)
end
