---What all stand-ins share: a process, a URL, a request log, faults and settings.
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local process = require("spec.support.process")
local shell = require("spec.support.shell")

---@class spec.StandInOptions
---@field tls? boolean default true
---@field ca_dir? string holds ca.crt and ca.key, made if absent; by default stand-ins share one CA
---@field port? integer

---@class spec.StandIn
---@field url string
---@field port integer
---@field ca_file? string
---@field process spec.Process
local StandIn = {}
StandIn.__index = StandIn

local shared_ca_dir

---@return table class whose instances are also stand-ins
function StandIn.subclass()
  local class = setmetatable({}, StandIn)
  class.__index = class
  return class
end

---@generic T: spec.StandIn
---@param class T
---@param arguments string[] for tools/standins/serve.py
---@param options spec.StandInOptions
---@return T
function StandIn.launch(class, arguments, options)
  local self = setmetatable({}, class)
  local argv = shell.words({ "tools/standins/serve.py" }, arguments, { "--port", options.port or 0 })
  if options.tls ~= false then
    shared_ca_dir = shared_ca_dir or files.temp_dir()
    local ca_dir = options.ca_dir or shared_ca_dir
    self.ca_file = ca_dir .. "/ca.crt"
    table.insert(argv, "--tls=" .. ca_dir)
  end
  self.process = process.start(argv)
  self.url = self.process:wait_for_log("(https?://[%d.]+:%d+)\n")
  self.port = tonumber(self.url:match("%d+$"))
  return self
end

---Calls the control API.
---@param method string
---@param name string
---@param arguments? table
---@return any
function StandIn:control(method, name, arguments)
  local result = shell.try(
    shell.words(
      { "curl", "--disable", "--silent", "--show-error", "--fail-with-body", "--noproxy", "*" },
      self.ca_file and { "--cacert", self.ca_file } or {},
      { "--request", method, "--data-binary", "@-", self.url .. "/_control/" .. name }
    ),
    { stdin = json.encode(arguments or {}) }
  )
  if not result.ok then
    error(("%s %s failed: %s%s"):format(method, name, result.stderr, result.stdout), 3)
  end
  return json.decode(result.stdout)
end

---@param settings table
function StandIn:set(settings)
  self:control("PATCH", "settings", settings)
end

---@param fault table with the fields of Fault in tools/standins/faults.py
function StandIn:fault(fault)
  self:control("POST", "faults", fault)
end

---Also lets stalled requests go on.
function StandIn:clear_faults()
  self:control("DELETE", "faults")
end

---@return integer count of the requests that have met the faults now in force
function StandIn:hits()
  return self:control("GET", "hits")
end

---@param keep? fun(request: table): any
---@return table[] requests oldest first
function StandIn:requests(keep)
  local kept = {}
  for _, request in ipairs(self:control("GET", "requests")) do
    if not keep or keep(request) then
      table.insert(kept, request)
    end
  end
  return kept
end

function StandIn:clear_requests()
  self:control("DELETE", "requests")
end

---@return table? request one that a `stall` fault holds now
function StandIn:stalled()
  return self:stalls()[1]
end

---@return table[] requests all that stalls hold now
function StandIn:stalls()
  return self:control("GET", "stalls")
end

---@param timeout? number
---@return table request
function StandIn:wait_for_stall(timeout)
  return eventually("a request to stall at " .. self.url, function()
    return self:stalled()
  end, timeout)
end

function StandIn:stop()
  self.process:stop()
end

return StandIn
