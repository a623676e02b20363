-- The main table, and then a restart among the finished Deployments.
local Rig = require("bench.rig")
local burst = require("bench.burst")
local notes = require("bench.notes")
local report = require("bench.report")

local CPU_AT_300 = 1.8 -- seconds; a larger burst is held to the same cost for each

---@param size integer
---@return number? MiB
local function memory_target(size)
  return size <= 300 and 24 or size <= 3000 and 40 or size <= 10000 and 64 or nil
end

local LATER = 100

---A limit depends on all Deployments, and must not make a later one pay for each of them.
---@param rig table
---@param memory? number the target
local function measure_under_limit(rig, memory)
  rig.site:configure({ maxRunning = tostring(LATER) })
  rig:start_operator()
  rig:settle()
  local cpu = rig:cpu()
  rig:drive("launch", { "later", LATER })
  rig:drive("finish", { "later", LATER, os.getenv("RATE") })
  rig:settle()
  report.row("With maxRunning: CPU for each of 100 more", "%.2f ms", { value = (rig:cpu() - cpu) / LATER * 1000 })
  report.row("With maxRunning: peak resident memory", "%.1f MiB", { value = rig:memory("VmHWM"), target = memory })
  rig:stop_operator()
end

return function(size, is_floor)
  if is_floor then
    return burst.note_floor(Rig.new(), size)
  end
  report.section(("%d Deployments at once, ending at %s a second"):format(size, os.getenv("RATE")))
  local rig = Rig.new()
  local targets = { floors = 1.3, result = 100, memory = memory_target(size), cpu = size <= 300 and CPU_AT_300 or nil }
  local cpu_each = burst.measure(rig, size, targets) / size * 1000
  if size == 300 then
    notes.write("cpu-each", cpu_each)
  end
  local at_300 = notes.read("cpu-each") or CPU_AT_300 / 300 * 1000
  report.row(
    "CPU for each Deployment",
    "%.2f ms",
    { value = cpu_each, target = size > 300 and at_300 * report.SAME or nil }
  )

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

  measure_under_limit(rig, targets.memory)
end
