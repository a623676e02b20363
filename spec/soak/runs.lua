---Plays Tekton, the kubelet and AWX's task system. It notes every run that is ever let go, and ends it as planned.
---The Jobs of Helm and Kustomize run on the real node, and are only counted.
local api = require("spec.support.api")
local content = require("spec.soak.content")
local json = require("spec.support.json")
local lanes = require("spec.soak.lanes")
local tables = require("scripts.lib.tables")

local Runs = {}
Runs.__index = Runs

local AWX_PERIOD = 0.5

function Runs.new(world)
  local self = { world = world, by_id = {}, by_deployment = {}, open = {}, pods = {}, last_job = 0, asked_at = 0 }
  self.count, self.real_jobs = 0, {}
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

---@param purpose "helm"|"uninstall"|"kustomize"
---@return integer count of a Deployment's Jobs on the node
function Runs:real_jobs_of(name, purpose)
  return #tables.sorted_keys(tables.dig(self.real_jobs, name, purpose) or {})
end

function Runs:summary_of_real_jobs()
  local totals = { 0, 0, 0 }
  for name in pairs(self.real_jobs) do
    for index, purpose in ipairs({ "helm", "uninstall", "kustomize" }) do
      totals[index] = totals[index] + self:real_jobs_of(name, purpose)
    end
  end
  return ("on the node: %d attempts and %d uninstalls by Helm, and %d builds by Kustomize"):format(table.unpack(totals))
end

function Runs:see_job(job)
  local metadata, container = job.metadata, job.spec.template.spec.containers[1].name
  if job.spec.suspend then
    return
  elseif content.RUNS_PODS[container] then
    local purpose = metadata.name:find("-helm-uninstall", 1, true) and "uninstall" or container
    tables.ensure(self.real_jobs, metadata.labels[content.DEPLOYMENT_LABEL], purpose)[metadata.uid] = true
  else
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
