---Plays what a real Tekton wrote into a mock world, on the recording's own clock, with our runs in place of its runs.
local helpers = require("spec.support.world")
local rt = require("deployer.native").rt
local tables = require("scripts.lib.tables")

local Replay = { FOLDER = (os.getenv("DEPLOYER_SHARED") or "") .. "/recordings/tekton" }
Replay.__index = Replay

local LOST_LOG = "unable to retrieve container logs for containerd://4f2a"

---The latest time in a version, which is about when it was written.
local function time_of(version)
  local metadata = version.metadata
  local latest = rt.time.parse(metadata.creationTimestamp)
  for _, condition in ipairs(tables.dig(version, "status", "conditions") or {}) do
    latest = math.max(latest, rt.time.parse(condition.lastTransitionTime))
  end
  local deleted_at = metadata.deletionTimestamp
    and rt.time.parse(metadata.deletionTimestamp) - metadata.deletionGracePeriodSeconds
  return math.max(latest, deleted_at or 0)
end

---@param name string of the recording
---@param spec? table of the Deployment `app`
function Replay.start(name, spec)
  local self = setmetatable({ versions = {}, played = 0, run_names = {}, attempts = 0 }, Replay)
  for line in io.lines(("%s/%s.jsonl"):format(Replay.FOLDER, name)) do
    table.insert(self.versions, (assert(rt.json.decode(line))))
  end
  self.world = helpers.new({ now = self.versions[1].metadata.creationTimestamp })
  self.world:install({ apiVersion = "tekton.dev/v1beta1", kind = "CustomRun" })
  self.deployment = self.world:deploy(spec)
  return self
end

function Replay:status()
  return helpers.status(self.world)
end

function Replay:play_run(version)
  self.run_names[version.metadata.name] = self.run_names[version.metadata.name] or self:status().run.name
  local run = self.world:get("PipelineRun", self.run_names[version.metadata.name])
  run.spec.timeouts, run.status = version.spec.timeouts, version.status
  self.world:apply(run)
end

---As on a node, a pod that is deleted stays for its grace period, and its log does not.
function Replay:play_child(version)
  local labels = tables.merge(version.metadata.labels, { ["techzone.ibm.com/deployment"] = "app" })
  labels["tekton.dev/pipelineRun"] = self.run_names[labels["tekton.dev/pipelineRun"]]
  local object = self.world:apply(tables.merge(version, {
    metadata = {
      name = version.metadata.name,
      labels = labels,
      annotations = { ["techzone.ibm.com/deployment-name"] = "app" },
      finalizers = { "example.test/grace" },
    },
  }))
  for _, container in ipairs(version.kind == "Pod" and tables.dig(version, "status", "containerStatuses") or {}) do
    local log = container.state.waiting and "" or ("the log of %s\n"):format(container.name)
    self.world:pod_log(object, container.name, version.metadata.deletionTimestamp and LOST_LOG or log)
  end
  if version.metadata.deletionTimestamp then
    self.world:delete(object)
  end
end

---Plays on until a version meets `last`, or else to the end of the first run and of its pods.
---@param last? fun(version: table): any
function Replay:play(last)
  local first_run = self.versions[1].metadata.name
  while self.played < #self.versions do
    self.played = self.played + 1
    local version = self.versions[self.played]
    if (tables.dig(version, "metadata", "labels", "tekton.dev/pipelineRun") or version.metadata.name) == first_run then
      self.world:advance(math.max(time_of(version) - self.world.now, 0))
      self[version.kind == "PipelineRun" and "play_run" or "play_child"](self, version)
      self.world:settle()
      if last and last(version) then
        return self
      end
    end
  end
  assert(not last, "the recording has no such version")
  return self
end

return Replay
