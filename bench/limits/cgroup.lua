---A cgroup with the shipped pod's memory limit, no swap and half a core. It needs root.
local at_exit = require("spec.support.at_exit")
local files = require("spec.support.files")
local shell = require("spec.support.shell")

local Cgroup = {}
Cgroup.__index = Cgroup

local ROOT, PREFIX, PERIOD = "/sys/fs/cgroup", "/itz-deployer-limits-", 100000

local function pod_memory()
  local amount, unit = files.read("deploy/operator/workload.yaml"):match("limits: {[^}]*memory: (%d+)([MG])i}")
  return assert(tonumber(amount), "the pod's manifest has no memory limit") * 1024 * 1024 * (unit == "G" and 1024 or 1)
end

---The folders, each with the settings to write there in order. A cgroup's weight takes the place of its processes'
---niceness, so it is derived from ours.
local function layout(name)
  local share = 1 / 1.25 ^ tonumber(shell.run({ "nice" }))
  if files.read(ROOT .. "/cgroup.controllers") then
    -- In version 2, only the root may both hold processes and share out controllers.
    local settings = { { "memory.max", pod_memory() }, { "memory.swap.max", 0, optional = true } }
    table.insert(settings, { "cpu.max", ("%d %d"):format(math.floor(PERIOD / 2), PERIOD) })
    table.insert(settings, { "cpu.weight", math.ceil(100 * share) })
    return { [ROOT .. name] = settings }
  end
  local function below_ours(controller)
    local ours = files.read("/proc/self/cgroup"):match("[:,]" .. controller .. "%f[:,][^:]*:(%S*)")
    local parent = ("%s/%s%s"):format(ROOT, controller, ours)
    -- A container has its own cgroup mounted as the root.
    return (files.read(parent .. "/tasks") and parent or ROOT .. "/" .. controller) .. name
  end
  return {
    [below_ours("memory")] = { { "memory.limit_in_bytes", pod_memory() }, { "memory.swappiness", 0 } },
    [below_ours("cpu")] = {
      { "cpu.cfs_period_us", PERIOD },
      { "cpu.cfs_quota_us", math.floor(PERIOD / 2) },
      { "cpu.shares", math.ceil(1024 * share) },
    },
  }
end

---Removes the cgroups of earlier runs that were killed. Each is named after its run's process.
local function sweep(parent)
  for pid in shell.run({ "ls", parent }):gmatch(PREFIX:sub(2):gsub("%-", "%%-") .. "(%d+)") do
    if not files.read(("/proc/%s/stat"):format(pid)) then
      os.remove(parent .. PREFIX .. pid)
    end
  end
end

---One at a time can exist.
function Cgroup.new()
  local self = setmetatable({ folders = layout(PREFIX .. files.read("/proc/self/stat"):match("%d+")) }, Cgroup)
  at_exit(function()
    self:remove()
  end)
  for folder, settings in pairs(self.folders) do
    sweep(folder:match("(.*)/"))
    shell.run({ "mkdir", folder })
    for _, setting in ipairs(settings) do
      local path = folder .. "/" .. setting[1]
      if not setting.optional or files.read(path) then
        files.write(path, tostring(setting[2]))
      end
    end
  end
  return self
end

---@param program string
---@return string script that runs it inside
function Cgroup:wrap(program)
  local lines = { "#!/bin/sh -e" }
  for folder in pairs(self.folders) do
    table.insert(lines, "echo $$ >" .. shell.quote(folder .. "/cgroup.procs"))
  end
  table.insert(lines, ('exec %s "$@"\n'):format(shell.quote(program)))
  local script = files.temp_file(table.concat(lines, "\n"))
  shell.run({ "chmod", "+x", script })
  return script
end

---@return boolean
function Cgroup:has_killed()
  for folder in pairs(self.folders) do
    local events = files.read(folder .. "/memory.events") or files.read(folder .. "/memory.oom_control") or ""
    if events:find("oom_kill [1-9]") then
      return true
    end
  end
  return false
end

function Cgroup:remove()
  for folder in pairs(self.folders) do
    os.remove(folder)
  end
end

return Cgroup
