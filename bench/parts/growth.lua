-- Ten times the folders, and eight times the links of a dependsOn chain, must cost no more for each.
local Rig = require("bench.rig")
local releases = require("bench.releases")
local report = require("bench.report")

local FEW_FOLDERS, MANY_FOLDERS = 250, 2500
local SHORT_CHAIN, LONG_CHAIN = 25, 200
local ROUNDS = 3 -- of the small loads, since the clock of processor time ticks slowly

---@return number seconds of CPU to roll out one object from among that many folders, each with a file of its own
local function cpu_for_folders(rig, name, count)
  local contents = { ["k8s/all.yaml"] = releases.documents(1, 100) }
  for index = 1, count do
    contents[("k8s/folder-%d/notes.txt"):format(index)] = tostring(index)
  end
  rig.site:release(name, contents)
  return releases.roll_out(rig, name).cpu
end

---@return number milliseconds of CPU for each link, from its creation to its success
local function cpu_for_link(rig, prefix, length)
  rig:settle()
  local cpu = rig:cpu()
  rig:drive("chain", { prefix, length })
  rig:settle()
  return (rig:cpu() - cpu) / length * 1000
end

local function mean(measure, rig, prefix, size)
  local sum = 0
  for round = 1, ROUNDS do
    sum = sum + measure(rig, prefix .. round, size)
  end
  return sum / ROUNDS
end

return function()
  report.section("How cost grows")
  local rig = Rig.new()
  rig:start_operator()

  cpu_for_link(rig, "first", 2) -- a first use also loads modules, logs in and fetches
  local short = mean(cpu_for_link, rig, "short", SHORT_CHAIN)
  report.row(("CPU for each link of a chain of %d"):format(SHORT_CHAIN), "%.2f ms", { value = short })
  local figure = { value = cpu_for_link(rig, "long", LONG_CHAIN), target = short * report.SAME }
  report.row(("CPU for each link of a chain of %d"):format(LONG_CHAIN), "%.2f ms", figure)

  cpu_for_folders(rig, "first", 1)
  local few = mean(cpu_for_folders, rig, "few", FEW_FOLDERS)
  report.row(("CPU for %d folders"):format(FEW_FOLDERS), "%.2f s", { value = few })
  figure =
    { value = cpu_for_folders(rig, "many", MANY_FOLDERS), target = few * MANY_FOLDERS / FEW_FOLDERS * report.SAME }
  report.row(("CPU for %d folders"):format(MANY_FOLDERS), "%.2f s", figure)
  rig:stop_operator()
end
