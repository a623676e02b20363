---Background processes. Any that still runs when the test run ends is killed.
local at_exit = require("spec.support.at_exit")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local shell = require("spec.support.shell")

local M = {}

---@class spec.Process
---@field pid integer
---@field name string
---@field log_file string standard output and standard error
---@field private status_file string
local Process = {}
Process.__index = Process

-- A shell waits for the process to record its status. It would start it with SIGINT ignored, hence `env`.
local SUPERVISOR = [[(
  trap '' INT
  env --default-signal=INT,QUIT sh -c 'echo $$; exec "$@" >>"$0" 2>&1' %s %s
  echo $? >%s
) </dev/null 2>/dev/null &]]

---@param argv (string|number)[]
---@param options? { env?: table<string, string|number|false>, cwd?: string, log_file?: string }
---@return spec.Process
function M.start(argv, options)
  options = options or {}
  local dir = files.temp_dir()
  local log_file, status_file = options.log_file or dir .. "/log", dir .. "/status"
  local command = shell.command_line(argv, { env = options.env, cwd = options.cwd })
  local pipe = assert(io.popen(SUPERVISOR:format(shell.quote(log_file), command, shell.quote(status_file))))
  local pid = assert(pipe:read("n"), "the process did not start")
  pipe:close()
  local self = setmetatable({ pid = pid, name = argv[1], log_file = log_file, status_file = status_file }, Process)
  at_exit(function()
    self:kill()
  end)
  return self
end

---A loopback address with a port that was free a moment ago, for a server that cannot report its own.
---@return string
function M.free_address()
  local probe = "import socket; s = socket.socket(); s.bind(('127.0.0.1', 0)); print(s.getsockname()[1])"
  return "127.0.0.1:" .. shell.run({ "python3", "-c", probe })
end

---@return integer? status nil while it runs; 128 + N after signal N
function Process:status()
  return tonumber(files.read(self.status_file) or "")
end

---@return string
function Process:log()
  return files.read(self.log_file) or ""
end

---@param name string such as "HUP"
function Process:signal(name)
  if not self:status() then
    os.execute(("kill -s %s %d 2>/dev/null"):format(shell.quote(name), self.pid))
  end
end

---@param timeout? number
---@return integer status
function Process:wait(timeout)
  return eventually(self.name .. " to exit", function()
    return self:status(), self:log():sub(-2000)
  end, timeout)
end

---Returns the pattern's first capture, or its match. Fails at once if the process exits without it.
---@param pattern string a Lua pattern
---@param timeout? number
---@return string
function Process:wait_for_log(pattern, timeout)
  eventually(("%s to log %q"):format(self.name, pattern), function()
    local log = self:log()
    return log:find(pattern) or self:status(), log:sub(-2000)
  end, timeout)
  return self:log():match(pattern)
    or error(("%s exited with %d before it logged %q:\n%s"):format(self.name, self:status(), pattern, self:log()), 2)
end

---SIGTERM, then waits.
---@param timeout? number
---@return integer status
function Process:stop(timeout)
  self:signal("TERM")
  return self:wait(timeout)
end

---SIGKILL, then waits.
---@return integer status
function Process:kill()
  self:signal("KILL")
  return self:wait(5)
end

return M
