-- The operator's world in memory, for busted: the real policy, sandbox and codecs, with a mock cluster, Git host, HTTP
-- and clock.
local Cluster = require("deployer.mock.cluster")
local Runner = require("deployer.mock.runner")
local git = require("deployer.mock.git")
local native = require("deployer.native")
local patches = require("deployer.mock.patches")
local primitives = require("deployer.mock.primitives")
local tables = require("deployer.scripts.lib.tables")

---@class MockOptions
---@field policy_dir? string a folder of site policy
---@field policy? table<string, string> more files of site policy, by name
---@field settings? table<string, string> over the mock's own gitBaseURL, ansibleRunnerImage and iamURL
---@field now? string the time to start at (2026-01-05T12:00:00Z, a Monday)

---What `require("deployer.mock").new(options)` returns.
---@class World
---@field rt Runtime for calling a module of your own; in a controller, `cached` also follows its watches
---@field require fun(name: string): any loads a module in the sandbox
---@field namespace string the operator's
---@field now number the mock clock
---@field logs { level: string, message: string, fields: table }[]
---@field metrics table<string, number> by name and labels, such as `runs_total{phase="Failed"}`
---@field requests HttpRequest[] those sent, with their `body` encoded and their secrets revealed
---@field writes { verb: string, kind: string, name: string }[] those that policy has made
---@field errors string[] the Lua errors of policy, also those that it caught with `rt.guard`
---@field tolerate_errors? boolean no error fails the spec; `expect_error` is narrower
---@field private site MockOptions
---@field proxies table<string, string|Secret> what `rt.http.proxies` returns
---@field cluster MockCluster (internal)
---@field memory table (internal) what the C runtime keeps over a reload
---@field memos table<string, table> (internal)
---@field repositories table<string, table> (internal)
---@field routes table[] (internal)
---@field recorded table[] (internal)
---@field in_policy? boolean (internal)
---@field asked_at? number (internal)
---@field ticks integer (internal)
---@field runner MockRunner (internal)
local World = {}
World.__index = World

local mock = {}

local bundled_is_sound = false -- with no site, the policy is the same for every world, and is checked once

local DEPLOYMENT = "techzone.techzone.ibm.com/v1alpha1"
local GIT_BASE = "https://git.example.test"
---@diagnostic disable-next-line: undefined-global -- the kit runs outside the sandbox
local BUNDLED = assert(package.searchpath("deployer.scripts.main", package.path)):match("^(.*)/main%.lua$")
local SCHEMA = native.sandbox(BUNDLED)("lib.schema")
local DEPLOYMENT_RULES = SCHEMA.of_deployment(native.rt)

-- Every world starts with these in the repository `app`, at the tag v1.
local STARTER_FILES = {
  ["site.yml"] = "- hosts: localhost\n  tasks: []\n",
  ["pipeline.yaml"] = [[
apiVersion: tekton.dev/v1
kind: Pipeline
metadata: {name: install}
spec: {tasks: [{name: greet, taskRef: {name: greet}}]}
]],
  ["pipelinerun.yaml"] = [[
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {generateName: install-}
spec: {pipelineRef: {name: install}}
]],
}

---The folder of the file that calls this, for `policy_dir`.
---@return string
function mock.here()
  ---@diagnostic disable-next-line: undefined-global -- the kit runs outside the sandbox
  return debug.getinfo(2, "S").source:match("^@(.*)/") or "."
end

---@param options? MockOptions
---@return World
function mock.new(options)
  options = options or {}
  local world = setmetatable({
    namespace = native.rt.namespace,
    now = assert(native.rt.time.parse(options.now or "2026-01-05T12:00:00Z")),
    ticks = 0,
    logs = {},
    metrics = {},
    requests = {},
    writes = {},
    errors = {},
    proxies = {},
    memory = {},
    repositories = {},
    routes = {},
    recorded = {},
  }, World)
  world.cluster = Cluster.new(world, SCHEMA, DEPLOYMENT_RULES)
  world.rt = primitives.new(world)
  world.runner = Runner.new(world)
  local defaults =
    { gitBaseURL = GIT_BASE, ansibleRunnerImage = "runner.example.test/ansible", iamURL = "https://iam.example.test" }
  world:apply({
    apiVersion = "v1",
    kind = "ConfigMap",
    metadata = { namespace = world.namespace, name = "itz-deployer-config" },
    data = tables.merge(defaults, options.settings),
  })
  world:repository("app", { v1 = STARTER_FILES })
  world:load(options)
  return world
end

---Loads the policy into a new sandbox, so that no module's state and no memo is left.
---@private
---@param site MockOptions
---@return Controller[]
function World:load_modules(site)
  local sandboxed_require, site_modules = native.sandbox(BUNDLED, site.policy_dir, site.policy)
  if not sandboxed_require then
    error(site_modules.message, 0)
  end
  local is_bundled = not (site.policy_dir or site.policy)
  if not (is_bundled and bundled_is_sound) then
    local sound, failure = native.check(sandboxed_require, site_modules)
    if not sound then
      error(failure.message, 0)
    end
    bundled_is_sound = bundled_is_sound or is_bundled
  end
  self.require = function(name)
    return native.call(sandboxed_require, name)
  end
  self.site, self.memos = site, {}
  return self.require("main")
end

---Swaps in another site policy, as a reload does. It raises if the operator would reject it.
---@param options MockOptions
function World:load(options)
  local controllers = self:load_modules(options)
  self.rt.policy = { version = native.rt.hash.sha256(tostring(self:tick())):sub(1, 12) }
  self.runner:adopt(controllers)
end

---Forgets everything that the operator holds in memory, as a restart does: modules, memos, secrets and back-offs.
function World:restart()
  self.memory = {}
  self.runner:adopt(self:load_modules(self.site))
end

---Lets policy raise errors that contain this text where `rt.guard` catches them, as in a hook or an engine. Any other
---error fails the spec.
---@param text string
function World:expect_error(text)
  table.insert(self.runner.expected_errors, text)
end

---A number that rises with each call. It orders what happens while the clock stands still.
---@return integer
function World:tick()
  self.ticks = self.ticks + 1
  return self.ticks
end

---Calls a function of policy within the operator's limits on processor time and memory.
---@param call function
---@param ... any
---@return any ...
function World:call(call, ...)
  local in_policy, asked_at = self.in_policy, self.asked_at
  self.in_policy, self.asked_at = true, nil
  local results = table.pack(pcall(native.call, call, ...))
  self.in_policy, self.asked_at = in_policy, asked_at
  local unexpected = self.runner.unexpected_error
  self.runner.unexpected_error = nil
  if not results[1] then
    error(results[2], 0)
  elseif unexpected then
    error("policy raised an error that the spec does not expect (see world:expect_error): " .. unexpected, 0)
  end
  return table.unpack(results, 2, results.n)
end

---Reconciles until nothing more is due.
function World:settle()
  self.runner:run_until(self.now)
end

---Moves the clock on, and reconciles whatever falls due on the way.
---@param seconds number
function World:advance(seconds)
  self.runner:run_until(self.now + seconds)
end

---Creates or replaces an object as an administrator, with its status. Its namespace, `default` if it names none, is
---made if need be.
---@param object table
---@return Object
function World:apply(object)
  return self.cluster:put(object)
end

---@param kind string such as "Job"; "Deployment" is the operator's own
---@param name string
---@param namespace? string (default)
---@return Object?
function World:get(kind, name, namespace)
  return self.cluster:find(self.cluster:ref(kind, name, namespace))
end

---In the order of their namespaces and names.
---@param kind string
---@param namespace? string (all)
---@return Object[]
function World:list(kind, namespace)
  local ref = self.cluster:ref(kind, "")
  return assert(self.cluster:list({ apiVersion = ref.apiVersion, kind = kind, namespace = namespace }))
end

---Makes a merge patch, which may set `status` too, and settles.
---@param object Object
---@param patch table
---@return Object? object as it is afterwards
function World:patch(object, patch)
  self.cluster:put(patches.merge(assert(self.cluster:find(object), "it does not exist"), patch))
  self:settle()
  return self.cluster:find(object)
end

---Deletes an object with what it owns, and settles.
---@param object Object
function World:delete(object)
  assert(self.cluster:delete(object))
  self:settle()
end

---Applies a Deployment and settles.
---@param spec? table by default it runs the Pipeline of the repository `app` at `v1`; that also has a `site.yml`
---@param metadata? table by default it is `app` in `default`
---@return Deployment deployment as it is afterwards
function World:deploy(spec, metadata)
  local merge = patches.merge
  local deployment = self:apply({
    apiVersion = DEPLOYMENT,
    kind = "Deployment",
    metadata = merge({ name = "app" }, metadata or {}),
    spec = merge({ repoName = not tables.dig(spec, "repoURL") and "app" or nil, release = "v1" }, spec or {}),
  })
  self:settle()
  return self.cluster:find(deployment) --[[@as Deployment]]
end

---The PipelineRun or Job that a Deployment's status names.
---@param deployment Object
---@return Object?
function World:run_of(deployment)
  local run = assert(self.cluster:find(deployment), "the Deployment does not exist").status.run
  return run and run.kind and self:get(run.kind, run.name, deployment.metadata.namespace)
end

---Ends a Deployment's run as Tekton or the Job controller would, and settles.
---@param deployment Object
---@param outcome? "Succeeded"|"Failed" (Succeeded)
---@return Deployment deployment as it is afterwards
function World:finish(deployment, outcome)
  local run, failed = assert(self:run_of(deployment), "the Deployment has no run"), outcome == "Failed"
  assert(not run.spec.suspend and run.spec.status ~= "PipelineRunPending", "the run is still held")
  local condition =
    { type = "Succeeded", status = failed and "False" or "True", reason = failed and "Failed" or "Succeeded" }
  if run.kind == "Job" then
    condition =
      { type = failed and "Failed" or "Complete", status = "True", reason = failed and "BackoffLimitExceeded" or nil }
  end
  self:patch(run, { status = { conditions = { condition } } })
  return self.cluster:find(deployment) --[[@as Deployment]]
end

---The Events about an object, oldest first.
---@param object Object
---@return { type: string, reason: string, message: string }[]
function World:events(object)
  local events = {}
  for _, entry in ipairs(self.recorded) do
    events[#events + 1] = entry.uid == object.metadata.uid and entry.event or nil
  end
  return events
end

---Adds tags or branches to a repository under `gitBaseURL`, or moves them.
---@param name string or a whole URL
---@param refs table<string, table<string, string|{ commit: string }>> for each tag, or full ref such as refs/heads/main, its files by path; a table is a submodule
---@param token? string the password that it asks for from now on
---@return table<string, string> commits by full ref
function World:repository(name, refs, token)
  local url = name:find("://") and name or ("%s/%s.git"):format(GIT_BASE, name)
  self.repositories[url] = git.update(self.repositories[url], refs, token)
  return tables.merge(self.repositories[url].refs)
end

---Answers the HTTP requests whose URL starts with `prefix`. The newest route wins; with none, the host is unreachable.
---@param prefix string
---@param reply table|fun(request: HttpRequest): table `status` (200), `headers`, and `body` or `json`; or `failure`
function World:route(prefix, reply)
  table.insert(self.routes, 1, { prefix = prefix, reply = reply })
end

---Makes calls of `rt.kube` or `rt.git` fail.
---@param fault { verb: string?, kind: string?, times: integer?, skip: integer?, lost: boolean?, failure: Failure? } `verb` is a function's name, such as "create" or "resolve"; with `lost` a write happens and only its reply fails; by default the failure is a 503
---@return fun() clear ends the fault
function World:fail(fault)
  return self.cluster:add_fault(fault)
end

---Lets a service account do anything through `rt.kube.as`. Others are Forbidden.
---@param namespace string
---@param account string
function World:allow(namespace, account)
  self.cluster.allowed[namespace .. ":" .. account] = true
end

---Makes the cluster serve a kind. It starts with the common built-in ones, Tekton's and the console's.
---@param kind { apiVersion: string, kind: string, namespaced: boolean?, plural: string?, schemaless: boolean? } with `schemaless`, only metadata is checked
function World:install(kind)
  self.cluster:serve(kind)
  self.runner:wake_all()
end

---Takes a kind away, with its objects.
---@param kind string
function World:uninstall(kind)
  self.cluster:withdraw(kind)
end

---Sets what `rt.kube.logs` returns for a container of a pod.
---@param pod Object
---@param container string
---@param text string
function World:pod_log(pod, container, text)
  self.cluster.logs[("%s/%s/%s"):format(pod.metadata.namespace, pod.metadata.name, container)] = text
end

return mock
