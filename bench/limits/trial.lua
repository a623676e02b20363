---One side of one case: a cgroup, the program inside it, and the servers outside.
local dump = string.dump -- loading the runtime, as Site does, removes it

local Cgroup = require("bench.limits.cgroup")
local Git = require("spec.support.standins.git")
local Http = require("spec.support.standins.http")
local Operator = require("spec.support.operator")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local process = require("spec.support.process")
local shell = require("spec.support.shell")
local system = require("system")

---@class bench.Trial
---@field name string for its Deployment, repository and objects
---@field seconds number from the start of the work to its end or its refusal
---@field cpu number seconds
---@field peak_mib number resident
local Trial = {}
Trial.__index = Trial

local LONGEST_CALL, LONGEST_ROLLOUT = 1800, 150
local TROUBLE = { "s of processor time", "not enough memory", "is loaded again", "stack traceback" }
local KUBECONFIG = [[
current-context: c
contexts: [{name: c, context: {cluster: k}}]
clusters: [{name: k, cluster: {server: "%s"}}]
]]

local trials, site, git, http = 0, nil, nil, nil

function Trial.new()
  trials = trials + 1
  local self = { name = "trial" .. trials, cgroup = Cgroup.new(), seconds = 0, cpu = 0, peak_mib = 0, endings = {} }
  self.env = { TMPDIR = files.temp_dir(), no_proxy = "*" }
  return setmetatable(self, Trial)
end

---@param action function runs when the trial ends, latest first
function Trial:defer(action)
  table.insert(self.endings, 1, action)
end

---@return spec.GitHost public, and with no cluster
function Trial:git()
  git = git or Git.start({ tls = false })
  self:defer(function()
    git:clear_faults()
    shell.run({ "find", git.root, "-mindepth", "1", "-delete" })
  end)
  return git
end

---@return spec.StandIn echo
function Trial:http()
  http = http or Http.start()
  self:defer(function()
    http:clear_faults()
  end)
  return http
end

---@param replies table<string, string> by path, with the number of a page after it
---@return { url: string, kubeconfig: string, process: spec.Process }
function Trial:serve(replies)
  local folder = files.temp_dir()
  for path, body in pairs(replies) do
    files.write(folder .. "/" .. path:gsub("/", "_"), body)
  end
  local server = process.start({ "python3", "bench/limits/replies.py", folder })
  self:defer(function()
    server:stop()
    shell.run({ "rm", "-r", folder })
  end)
  local url = server:wait_for_log("(http://%S+)\n")
  return { url = url, kubeconfig = files.temp_file(KUBECONFIG:format(url)), process = server }
end

---Runs a program inside.
function Trial:run(program, arguments)
  local began = system.monotime()
  local result =
    shell.try(shell.words({ self.cgroup:wrap(program) }, arguments), { env = self.env, timeout = LONGEST_CALL })
  self.seconds = system.monotime() - began
  return result
end

---Calls a function in a new process that has the runtime's primitives and sandbox, as spec/support/host.c offers them.
---@param work fun(host: table, ...): any, any it can have no upvalue
---@param ... any what JSON can hold
---@return boolean done
---@return string? refusal
function Trial:call(work, ...)
  local dumped = files.temp_file(dump(work))
  local result = self:run("build/spec-host", { "bench/limits/host.lua", dumped, json.encode({ ... }) })
  assert(result.ok, ("status %d: %s"):format(result.status, result.stderr))
  local outcome = json.decode(result.stdout)
  self.peak_mib, self.cpu, self.log = outcome.peak_kib / 1024, outcome.cpu, result.stderr
  return outcome.done, outcome.message
end

---Starts the operator inside, with no cluster of ours.
---@param options spec.OperatorOptions
function Trial:start_alone(options)
  options.binary, options.env = self.cgroup:wrap(Operator.binary()), self.env
  self.operator, self.began = Operator.start(options), system.monotime()
  return self.operator
end

---@return spec.Site one for all trials. Its account `pipeline` may do anything in its namespace.
function Trial.site()
  if not site then
    site = Site.start({ shipped_rights = true, operator = false, settings = { awxHosts = "*" } })
    api.create("RoleBinding", "pipeline-admin", {
      roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = "cluster-admin" },
      subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = site.namespace } },
    }, site.namespace)
  end
  return site
end

---Removes the Deployments with no operator, so that the next trial does not work on them.
local function abandon()
  for _, deployment in ipairs(api.list("Deployment", site.namespace)) do
    api.patch("Deployment", deployment.metadata.name, { metadata = { finalizers = json.null } }, site.namespace)
  end
  api.delete("Deployment", nil, site.namespace)
  site.git:clear_faults()
end

---Starts the operator inside, for the site.
---@param policy? string a site.lua
---@param asset? string another file of that policy
function Trial:start(policy, asset)
  local flags = { policy and "--policy-dir=" .. files.temp_dir({ ["site.lua"] = policy, ["asset.txt"] = asset }) }
  self.operator =
    self:site():start_operator({ binary = self.cgroup:wrap(Operator.binary()), flags = flags, env = self.env })
  self:defer(abandon)
  self.operator:wait_for_log("ready")
  self.began = system.monotime()
end

---Creates a Deployment, and starts the operator if none runs.
---@param contents? spec.Changes a release of its own
---@param spec? table
---@param name? string
function Trial:deploy(contents, spec, name)
  spec = spec or {}
  if contents then
    spec.repoName = name or self.name
    self:site():release(spec.repoName, contents)
  end
  if not self.operator then
    self:start()
  end
  site:deploy(name or self.name, spec)
end

---@return string? line of the operator's log, or why it is gone
function Trial:trouble()
  if self.cgroup:has_killed() then
    return "killed for lack of memory"
  elseif self.operator and not self.operator:is_running() then
    return "the operator exited: " .. self.operator:log():sub(-500)
  end
  local log = self.operator and self.operator:log() or ""
  for _, words in ipairs(TROUBLE) do
    local at = log:find(words, 1, true)
    if at then
      return log:sub(math.max(at - 200, 1), at + 600)
    end
  end
end

---Like `eventually`, but it raises as soon as the operator is in trouble.
function Trial:await(what, check)
  local value = eventually(what, function()
    if self:trouble() then
      return true
    end
    local found, detail = check()
    return found, detail or self.operator:log():sub(-600)
  end, LONGEST_ROLLOUT)
  self.seconds = system.monotime() - self.began
  assert(not self:trouble())
  return value
end

---Waits for a Deployment to reach a phase, or to fail.
---@param phase? string default Succeeded
---@param name? string
---@return table? status in that phase
---@return string? refusal
function Trial:outcome(phase, name)
  phase = phase or "Succeeded"
  local status = self:await(phase, function()
    local current = site:get(name or self.name).status
    return (current.phase == phase or current.phase == "Failed") and current, current.message
  end)
  return status.phase == phase and status or nil, status.message
end

---@return string? trouble
function Trial:finish()
  local trouble = self:trouble()
  if self.operator and self.operator:is_running() then
    self.peak_mib, self.cpu = self.operator:memory_kib("VmHWM") / 1024, self.operator:cpu()
    self.operator.process:kill()
  end
  for _, action in ipairs(self.endings) do
    action()
  end
  shell.run({ "rm", "-rf", self.env.TMPDIR })
  self.cgroup:remove()
  return trouble
end

return Trial
