---A mock world with as much of an AWX as the engine asks of it. spec/e2e/awx_engine_spec.lua uses the stand-in.
local helpers = require("spec.support.world")
local merge = require("scripts.lib.tables").merge
local mock = require("deployer.mock")

local HOST = "https://awx.example.test"
local API = HOST .. "/api/v2/"

---@class spec.AwxWorld
---@field world World
---@field template table the job template `install`, and the workflow of that name
---@field pages table<string, table|function> replies by "METHOD path", which win over the fake's own
---@field jobs table[] by id
---@field launches table[] the bodies that arrived
local AwxWorld = { HOST = HOST }
AwxWorld.__index = AwxWorld

function AwxWorld.new(options)
  options = merge(options)
  options.settings = merge({ awxHosts = "*.example.test" }, options.settings)
  local self = setmetatable({ world = mock.new(options), pages = {}, jobs = {}, launches = {} }, AwxWorld)
  self.template = { id = 7, name = "install", ask_variables_on_launch = true, limit = "", skip_tags = "" }
  self.world:allow("default", "pipeline")
  self:secret("awx", { host = HOST, token = "token-of-awx" })
  self.world:route(HOST, function(request)
    return self.outage or self:answer(request)
  end)
  return self
end

function AwxWorld:secret(name, data)
  return self.world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = name }, stringData = data })
end

function AwxWorld:page(rows)
  return { json = { results = self.world.rt.json.array(rows) } }
end

---@param fields? table
---@return table job
function AwxWorld:add_job(fields)
  local job = merge({ id = #self.jobs + 1, type = "job", name = "install", status = "running" }, fields)
  job.created = tostring(self.world:tick())
  self.jobs[job.id] = job
  return job
end

---@param request table a launch
---@return table reply
function AwxWorld:start(request)
  table.insert(self.launches, request.json)
  local job = self:add_job({
    type = (request.url:find("workflow") or self.template.job_slice_count) and "workflow_job" or "job",
    extra_vars = self.world.rt.json.encode(request.json.extra_vars),
    skip_tags = request.json.skip_tags,
  })
  return {
    status = 201,
    json = { id = job.id, type = job.type, created = job.created, ignored_fields = self.ignored_fields },
  }
end

function AwxWorld:about_job(job, below)
  if below == "cancel/" then
    job.cancels = (job.cancels or 0) + 1
    job.status = job.is_stubborn and job.status or "canceled"
    return { status = 202 }
  elseif below == "stdout/" then
    return { body = job.stdout, headers = { ["Content-Type"] = "text/plain" } }
  elseif below == "workflow_nodes/" then
    local nodes = {}
    for index, part in ipairs(job.nodes or {}) do
      nodes[index] = { id = index, identifier = part.node, summary_fields = { job = part }, do_not_run = part.skipped }
    end
    return self:page(nodes)
  end
  return { json = job }
end

function AwxWorld:matching(url)
  local id, newer_than = tonumber(url:match("[?&]id=(%d+)")), tonumber(url:match("id__gt=(%d+)")) or 0
  local status, rows = url:match("status=(%l+)"), {}
  for _, job in ipairs(self.jobs) do
    rows[#rows + 1] = job.id == (id or job.id) and job.id > newer_than and job.status == (status or job.status) and job
      or nil
  end
  return rows
end

function AwxWorld:answer(request)
  local path = request.url:sub(#API + 1):match("^[^?]*")
  local page, id, below = self.pages[request.method .. " " .. path], path:match("^[%l_]+/(%d+)/(.*)$")
  if request.url == HOST .. "/api/" then
    return { json = { current_version = "/api/v2/" } }
  elseif page then
    return type(page) == "function" and page(request) or page
  elseif path:find("job_templates/$") then
    self.template.summary_fields = { recent_jobs = { self.jobs[1] and { id = #self.jobs } } }
    return self:page({ request.url:find("name=install") and self.template or nil })
  elseif below == "launch/" then
    return self:start(request)
  elseif path == "unified_jobs/" then
    return self:page(self:matching(request.url))
  end
  local job = self.jobs[tonumber(id or "")]
  return job and self:about_job(job, below) or { status = 404, json = { detail = "Not found." } }
end

---@param spec? table its `awx` is added to the Secret `awx` and the job template `install`
---@return table status
function AwxWorld:deploy(spec)
  spec = spec or {}
  spec.awx = spec.awx or {}
  spec.awx.secret = spec.awx.secret or "awx"
  spec.awx.jobTemplate = spec.awx.jobTemplate or (not spec.awx.workflowTemplate and "install" or nil)
  self.deployment = helpers.submit(self.world, "app", spec)
  return self:after(1)
end

---@param seconds number
---@return table? status
function AwxWorld:after(seconds)
  self.world:advance(seconds)
  local deployment = self.world:get("Deployment", "app")
  return deployment and deployment.status
end

---Changes the first job, and lets the operator see that.
---@return table status
function AwxWorld:finish(changes)
  for name, value in pairs(changes) do
    self.jobs[1][name] = value
  end
  return self:after(15)
end

---@return table? event
function AwxWorld:event(reason)
  for _, event in ipairs(self.world:events(self.deployment)) do
    if event.reason == reason then
      return event
    end
  end
end

return AwxWorld
