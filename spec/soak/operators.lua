---The operator's processes, restarted as a kubelet would. Each has a small disk of its own for the Git cache.
local Operator = require("spec.support.operator")
local files = require("spec.support.files")
local rt = require("deployer.native").rt
local shell = require("spec.support.shell")

local Operators = {}
Operators.__index = Operators

local ON_SMALL_DISK =
  [[unshare --map-root-user --mount sh -ec 'mount -t tmpfs -o size=16m cache "$TMPDIR"; exec "$@"' sh]]
local TICKET_SECONDS = 60

---@return string? reason why there can be no small disk here
function Operators.disk_obstacle()
  local tried = shell.try({ "sh", "-c", ON_SMALL_DISK .. " true" }, { env = { TMPDIR = files.temp_dir() } })
  return not tried.ok and "user namespaces are not allowed" or nil
end

function Operators.new(site, kubeconfig)
  local self = { site = site, kubeconfig = kubeconfig, disk = files.temp_dir(), forgot_at = {}, lost_leases = 0 }
  if not Operators.disk_obstacle() then
    self.binary =
      files.temp_file(('#!/bin/sh\nexec %s %s "$@"\n'):format(ON_SMALL_DISK, shell.quote(Operator.binary())))
    shell.run({ "chmod", "+x", self.binary })
  end
  return setmetatable(self, Operators)
end

---@param is_elected boolean it takes the Lease, and so ends when the API server is away for long
function Operators:start(is_elected)
  self.current = self.site:start_operator({
    binary = self.binary,
    kubeconfig = self.kubeconfig,
    env = { TMPDIR = self.disk },
    flags = {
      "--leader-elect=" .. tostring(is_elected),
      "--metrics-secure=false",
      "--metrics-bind-address=127.0.0.1:0",
    },
  })
  self.current.is_elected = is_elected
  return self.current
end

---The folder of the Git cache, as the current process sees it.
function Operators:cache()
  return ("/proc/%d/root%s"):format(self.current.pid, self.disk)
end

function Operators:metrics()
  local url = ("http://127.0.0.1:%s/metrics"):format(self.current:wait_for_log('serving metrics" port=(%d+)'))
  return shell.run({ "curl", "--disable", "--silent", "--fail", "--noproxy", "*", url })
end

---@param series string a Lua pattern for the name and labels
---@return number? sum nil if there is no such series
function Operators:metric(series)
  local sum
  for value in self:metrics():gmatch("\n" .. series .. " (%S+)") do
    sum = (sum or 0) + tonumber(value)
  end
  return sum
end

---Notes that what the operator held in memory is gone.
function Operators:forget()
  table.insert(self.forgot_at, os.time())
end

function Operators:forgot_soon_after(timestamp)
  local since = rt.time.parse(timestamp)
  for _, time in ipairs(self.forgot_at) do
    if time >= since and time <= since + TICKET_SECONDS then
      return true
    end
  end
  return false
end

---Raises unless it has ended because it lost the Lease.
function Operators:expect_deposed(operator)
  operator:wait(1)
  assert(operator:log():find("lost the lease", 1, true), "the operator exited:\n" .. operator:log():sub(-3000))
  self.lost_leases = self.lost_leases + 1
  self:forget()
end

function Operators:supervise()
  if not self.current:is_running() then
    self:expect_deposed(self.current)
    self:start(true)
  end
end

---@param how "stop"|"kill"
function Operators:replace(how, is_elected)
  local old = self.current
  local status = old.process[how](old.process)
  if status == 1 then -- it was ending by itself
    self:expect_deposed(old)
  else
    old:wait(how == "kill" and 128 + 9 or 0)
    self:forget()
  end
  return self:start(is_elected)
end

return Operators
