---A site whose operator runs as it is shipped, the load driver, and the gauges on both.
local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local noise = require("spec.support.noise")
local process = require("spec.support.process")
local shell = require("spec.support.shell")
local system = require("system")

local Rig = {}
Rig.__index = Rig

local LONGEST_LOAD = 3600

---The load driver copies the objects of this launch.
local function rehearse(self)
  self:start_operator()
  self.site:deploy("sample", { repoName = "bench" })
  self.site:run("sample")
  self.sample = files.temp_file(json.encode(self:drive("sample", { "sample" })), "sample.json")
  self.site:delete("sample")
  self.site.operator:stop()
  self.site.git:clear_requests()
  self.site.ibm:clear_requests()
end

---No operator runs yet.
---@param contents? table<string, string> the Tekton files; by default, a Pipeline of one task
function Rig.new(contents)
  local self = setmetatable({ site = Site.start({ shipped_rights = true, operator = false }) }, Rig)
  contents = contents or Site.FILES
  self.site:release("bench", {
    ["pipeline.yaml"] = contents["pipeline.yaml"],
    ["pipelinerun.yaml"] = contents["pipelinerun.yaml"],
    ballast = noise(1000000),
  })
  rehearse(self)
  return self
end

---It notices new CRDs within half a minute, and would then add its load to only one of two things that are compared.
function Rig:await_garbage_collector()
  eventually("the rehearsal's run to be collected", function()
    return #api.list("PipelineRun", self.site.namespace) == 0
  end, 90)
end

---@param ... string more flags
---@return number seconds until it was ready
function Rig:start_operator(...)
  self.metrics_address = process.free_address()
  local flags = { "--leader-elect", "--zap-encoder=json", "--metrics-secure=false" }
  local started_at = system.gettime()
  local operator = self.site:start_operator({
    flags = shell.words(flags, { "--metrics-bind-address=" .. self.metrics_address }, { ... }),
  })
  -- The log's own time, which no pause between two looks can blur.
  local time = json.decode(operator:wait_for_log('[^\n]*"msg":"ready"[^\n]*', 120)).ts
  return tonumber(shell.run({ "date", "+%s.%N", "--date", time })) - started_at
end

---Runs a verb of bench/load.py.
---@param verb string
---@param arguments (string|number)[]
---@param namespace? string default: the site's
---@return table result
function Rig:drive(verb, arguments, namespace)
  local operator_config = json.decode(files.read(self.site.operator_options.kubeconfig))
  local env = {
    SERVER = cluster.server(),
    CA_FILE = cluster.ca_file(),
    ADMIN_TOKEN = cluster.admin_token(),
    OPERATOR_TOKEN = operator_config.users[1].user.token,
    NAMESPACE = namespace or self.site.namespace,
    SAMPLE = self.sample,
  }
  local argv = shell.words({ "python3", "-B", "bench/load.py", verb }, arguments)
  return json.decode(shell.run(argv, { env = env, timeout = LONGEST_LOAD }))
end

---@return number seconds of processor time, in user space and the kernel, on all threads
function Rig:cpu()
  return self.site.operator:cpu()
end

---@param field "VmRSS"|"VmHWM" resident now, or at its peak
---@return number MiB
function Rig:memory(field)
  return self.site.operator:memory_kib(field) / 1024
end

---The sum of a metric's series.
---@param name string
---@param label? string a Lua pattern that their labels must hold
---@return number
function Rig:metric(name, label)
  local sum = 0
  local text = shell.run({ "curl", "--disable", "--silent", "--fail", "http://" .. self.metrics_address .. "/metrics" })
  for labels, value in text:gmatch("\n" .. name .. "({?[^ ]*) (%S+)") do
    sum = sum + (labels:find(label or "") and tonumber(value) or 0)
  end
  return sum
end

---@return number
function Rig:writes()
  return self:metric("rest_client_requests_total", 'method="[^G]')
end

---Waits until every queue is empty.
function Rig:settle()
  eventually("the operator to come to rest", function()
    return self:metric("workqueue_depth") + self:metric("controller_runtime_active_workers") == 0
  end, 600)
end

---Raises if the operator logged an error, so that no figure comes from a run that went wrong.
function Rig:stop_operator()
  local operator = self.site.operator
  operator:stop()
  local log = operator:log()
  local at = log:find('"level":"error"', 1, true)
  assert(not at, at and "the operator logged an error: " .. log:sub(at, at + 1000))
end

return Rig
