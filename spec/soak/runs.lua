---Plays Tekton, the kubelet and AWX's task system. It notes every run that is ever let go, and ends it as planned.
local api = require("spec.support.api")
local content = require("spec.soak.content")
local json = require("spec.support.json")
local lanes = require("spec.soak.lanes")

local Runs = {}
Runs.__index = Runs

local AWX_PERIOD = 0.5

function Runs.new(world)
  local self = { world = world, by_id = {}, by_deployment = {}, open = {}, pods = {}, last_job = 0, asked_at = 0 }
  self.count = 0
  return setmetatable(self, Runs)
end

---@return table[] runs oldest first
function Runs:of(name)
  return self.by_deployment[name] or {}
end

function Runs:note(id, name, finish)
  if not self.by_id[id] then
    local runs = self:of(name)
    local run = { id = id, deployment = name, number = #runs + 1, finish = finish }
    self.by_id[id], self.by_deployment[name], self.open[id], runs[run.number] = run, runs, run, run
    self.count = self.count + 1
  end
end

local function owner(object)
  return (object.metadata.ownerReferences or {})[1] or {}
end

function Runs:see_pipeline_run(run)
  self.policy = (run.metadata.annotations or {})["spec.example.test/policy"] or self.policy
  if run.spec.status ~= "PipelineRunPending" then
    self:note(run.metadata.uid, owner(run).name, function(outcome)
      local condition = { type = "Succeeded", status = outcome == "Succeeded" and "True" or "False", reason = outcome }
      return api.patch_status("PipelineRun", run.metadata.name, { conditions = { condition } }, run.metadata.namespace)
    end)
  end
end

function Runs:see_job(job)
  local metadata = job.metadata
  if not job.spec.suspend then
    self:note(metadata.uid, (metadata.annotations or {})[content.OF] or owner(job).name, function(outcome)
      local pod = self.pods[metadata.uid]
      return pod and api.patch_status("Pod", pod, { phase = outcome }, metadata.namespace)
    end)
  end
end

function Runs:see_pod(pod)
  self.pods[owner(pod).uid or ""] = pod.metadata.name
end

---Its jobs give the password away, for the operator to scrub.
function Runs:ask_awx()
  local awx = self.world.awx
  for _, job in ipairs(awx:call("GET", "jobs/?order_by=id&page_size=200&id__gt=" .. self.last_job).results) do
    self.last_job = job.id
    self:note(job.id, json.decode(awx:call("GET", ("jobs/%d/"):format(job.id)).extra_vars).name, function(outcome)
      local status = outcome == "Succeeded" and "successful" or "failed"
      local leak = "db://" .. content.PASSWORD
      awx:set_job(job.id, { status = status, stdout = "fatal: " .. leak, artifacts = { url = leak } })
      return true
    end)
  end
  self.asked_at = lanes.now()
end

---@param outcome_of fun(run: table): string? nothing lets it run for ever
function Runs:step(outcome_of)
  if lanes.now() > self.asked_at + AWX_PERIOD then
    self:ask_awx()
  end
  for id, run in pairs(self.open) do
    local outcome = outcome_of(run)
    local reached, ended = pcall(function()
      return not outcome or run.finish(outcome)
    end)
    if reached and ended then
      self.open[id], run.finish = nil, nil
    end
  end
end

return Runs
