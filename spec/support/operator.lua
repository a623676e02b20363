---The operator under test, `$DEPLOYER_BINARY`, as a process.
local cluster = require("spec.support.cluster")
local files = require("spec.support.files")
local merge = require("scripts.lib.tables").merge
local process = require("spec.support.process")
local shell = require("spec.support.shell")

---@class spec.OperatorOptions
---@field namespace? string where its settings are
---@field binary? string default: `$DEPLOYER_BINARY`
---@field flags? string[] they come last, so they win
---@field env? table<string, string|false>
---@field cwd? string
---@field kubeconfig? string default: the administrator's

---@class spec.Operator
---@field process spec.Process
---@field pid integer
---@field ended? boolean `stop`, `kill` or `wait` has seen it end
local Operator = {}
Operator.__index = Operator

---@return string
function Operator.binary()
  return assert(os.getenv("DEPLOYER_BINARY"), "DEPLOYER_BINARY is not set: run under tools/test e2e")
end

---Returns once it handles signals. It may not have read the cluster yet.
---@param options? spec.OperatorOptions
---@return spec.Operator
function Operator.start(options)
  options = options or {}
  local env = merge({ KUBECONFIG = options.kubeconfig or cluster.admin_kubeconfig() }, options.env)
  local argv = shell.words({
    options.binary or Operator.binary(),
    "--health-probe-bind-address=0",
    options.namespace and "--namespace=" .. options.namespace,
  }, options.flags or {})
  local started = process.start(argv, { env = env, cwd = options.cwd })
  started:wait_for_log("\n")
  return setmetatable({ process = started, pid = started.pid }, Operator)
end

---@return string
function Operator:log()
  return self.process:log()
end

---@param pattern string a Lua pattern
---@param timeout? number
---@return string ... its captures
function Operator:wait_for_log(pattern, timeout)
  return self.process:wait_for_log(pattern, timeout)
end

---@return boolean
function Operator:is_running()
  return self.process:status() == nil
end

---@param field "VmRSS"|"VmHWM" resident now, or at its peak
---@return integer
function Operator:memory_kib(field)
  local status = assert(files.read(("/proc/%d/status"):format(self.pid)))
  return assert(tonumber(status:match(field .. ":%s*(%d+)")))
end

local ticks_per_second

---@return number seconds of processor time, in user space and the kernel, on all threads
function Operator:cpu()
  ticks_per_second = ticks_per_second or tonumber(shell.run({ "getconf", "CLK_TCK" }))
  local stat = assert(files.read(("/proc/%d/stat"):format(self.pid)))
  local user, kernel = stat:match("%) " .. ("%S+ "):rep(11) .. "(%d+) (%d+)")
  return (user + kernel) / ticks_per_second
end

---@private
---@param status integer
---@param expected integer
function Operator:expect_end(status, expected)
  local log = self:log()
  self.ended = true
  -- UBSan reports and goes on.
  if status ~= expected or log:find("runtime error:", 1, true) then
    error(("the operator exited with %d, and %d with no report was expected:\n%s"):format(status, expected, log), 3)
  end
end

---Sends SIGTERM, and raises unless it exits with 0. A sanitizer's report therefore fails the spec.
function Operator:stop()
  self:expect_end(self.process:stop(), 0)
end

---Sends SIGKILL, and raises if it had died of something else.
function Operator:kill()
  self:expect_end(self.process:kill(), 128 + 9)
end

---Waits for it to exit by itself, and raises unless it does so with that status.
---@param expected integer
---@param timeout? number
function Operator:wait(expected, timeout)
  self:expect_end(self.process:wait(timeout), expected)
end

return Operator
