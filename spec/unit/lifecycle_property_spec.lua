-- Random sequences of edits, annotations, outcomes, faults, stale caches and crashes. The invariants are checked at
-- every write, from what the cluster holds, and not from the controller's own reckoning.
local helpers = require("spec.support.world")

local SEEDS, STEPS = 40, 40
local RELEASES = { "v1.0.0", "v1.1.0", "v1.2.0", "v2.0.0" }
local MOVES = {
  Pending = "Pending Running Failed",
  Running = "Running Succeeded Failed",
  Succeeded = "Succeeded",
  Failed = "Failed",
}

local function pick(list)
  return list[math.random(#list)]
end

local function is_live(job)
  return not job.spec.suspend and not (job.status and job.status.conditions)
end

local Trial = {}
Trial.__index = Trial

function Trial.new(seed)
  math.randomseed(seed)
  local world = helpers.new({ settings = { maxRunning = seed % 3 == 0 and "1" or nil } }, RELEASES)
  local trial = setmetatable({ world = world, seed = seed, versions = {}, started = {}, retries = seed % 3 }, Trial)
  local deliver = world.cluster.on_change
  world.cluster.on_change = function(old, new)
    deliver(old, new)
    trial:observe(old, new)
  end
  trial.deployment = world:deploy({
    release = RELEASES[1],
    ansible = helpers.PLAYBOOK,
    retries = trial.retries,
    timeout = "100s",
    upgradePolicy = "Semver",
    rerunOnChange = seed % 2 == 0,
  }, { annotations = { ["techzone.ibm.com/rerun"] = "in-git" } })
  return trial
end

---A broken invariant is noted, not raised: the controller's guard would catch the error.
function Trial:expect(holds, what)
  self.broken = self.broken or (not holds and what) or nil
end

function Trial:observe_status(old, new, spec)
  local attempt, old_attempt = new.attempt or 1, old.attempt or 1
  if attempt == old_attempt then
    self:expect(MOVES[old.phase]:find(new.phase), ("a move from %s to %s"):format(old.phase, new.phase))
    self:expect(not old.run or old.run.uid == new.run.uid, "a second run in one attempt")
  elseif new.trigger == "Retry" then
    local last = new.history[#new.history]
    self:expect(old.phase == "Running" and last.outcome == "Failed", "a retry of what did not fail")
    self:expect(last.failureCategory ~= "Cancelled" and new.retries <= self.retries, "a retry that nobody asked for")
  else
    self:expect(self.asked, "an attempt that nobody asked for")
    self.asked = false -- one attempt answers all that was asked before it
    self:expect(old.phase == "Succeeded" or old.phase == "Failed", "a new attempt beside the old")
  end
  self:expect(new.phase ~= "Running" or old.phase == "Running" or not spec.suspend, "a start while suspended")
  local ended = old.phase == "Running" and new.phase ~= "Running" and self.world:get("Job", old.run.name)
  self:expect(not (ended and is_live(ended)) or ended.spec.activeDeadlineSeconds == 1, "an end that stops nothing")
  self:expect(attempt == old_attempt or (attempt == old_attempt + 1 and new.phase == "Pending"), "a skipped attempt")
  self:expect(
    new.phase ~= "Running" or new.release ~= "v2.0.0" or not old.installedRelease or old.installedRelease == "v2.0.0",
    "a refused release"
  )
end

function Trial:observe(old, new)
  if new and new.kind == "Deployment" then
    table.insert(self.versions, new)
    if old then
      self:observe_status(old.status, new.status, new.spec)
    end
  elseif new and new.kind == "Job" and is_live(new) then
    self:expect((self.started[new.metadata.name] or new.metadata.uid) == new.metadata.uid, "an attempt that ran twice")
    local named = self.versions[#self.versions].status.run or {}
    self:expect(self.started[new.metadata.name] or named.uid == new.metadata.uid, "a run that status does not name")
    self.started[new.metadata.name] = new.metadata.uid
    for _, job in ipairs(self.world:list("Job")) do
      self:expect(job.metadata.uid == new.metadata.uid or not is_live(job), "two live runs")
    end
  end
end

---Plays the Job controller: a Job that was told to stop fails, and another ends as given.
function Trial:end_jobs(outcome)
  for _, job in ipairs(self.world:list("Job")) do
    local ending = job.spec.activeDeadlineSeconds == 1 and "Failed" or outcome
    if ending and is_live(job) then
      self.world:patch(job, { status = { conditions = { { type = ending, status = "True", reason = "Ended" } } } })
    end
  end
end

function Trial:edit(spec, may_ask)
  self.asked = self.asked or may_ask
  self.world:patch(self.deployment, { spec = spec })
end

local ACTIONS = {
  function(trial)
    trial.asked = true
    helpers.annotate(trial.world, trial.deployment, "rerun", tostring(trial.world:tick()))
  end,
  function(trial) -- a GitOps tool takes the annotation away, and puts it back
    local value = (trial.world:get("Deployment", "app").metadata.annotations or {})["techzone.ibm.com/rerun"]
    helpers.annotate(trial.world, trial.deployment, "rerun", trial.world.rt.json.null)
    helpers.annotate(trial.world, trial.deployment, "rerun", value)
  end,
  function(trial)
    helpers.annotate(trial.world, trial.deployment, "rerun", "in-git")
  end,
  function(trial)
    helpers.annotate(trial.world, trial.deployment, "cancel", tostring(trial.world:tick()))
  end,
  function(trial)
    trial:edit({ release = pick(RELEASES) }, true)
  end,
  function(trial)
    trial:edit({ values = { size = math.random(3) } }, trial.deployment.spec.rerunOnChange)
  end,
  function(trial)
    trial:edit({ suspend = math.random(3) == 1 })
  end,
  function(trial)
    trial:end_jobs("Complete")
  end,
  function(trial)
    trial:end_jobs("Failed")
  end,
  function(trial)
    trial:end_jobs()
    trial.world:advance(pick({ 1, 10, 101 }))
  end,
  function(trial) -- a fault, after which the process may die
    trial.world:fail({
      verb = pick({ "create", "patch", "status", "get", "list" }),
      skip = math.random(0, 2),
      times = 1,
      lost = math.random(2) == 1,
    })
  end,
  function(trial)
    trial.world:restart()
    trial.world:settle()
  end,
  function(trial) -- a reconcile of any earlier version, as from a cache that is far behind
    local world = trial.world
    local stale = world.rt.json.decode(world.rt.json.encode(pick(trial.versions)))
    world:call(world.require("reconcile.deployment").reconcile, world.rt, stale)
    world:settle()
  end,
}

it("no sequence of events gives an illegal move, two live runs, or an attempt that nobody asked for", function()
  local attempts = 0
  for seed = 1, SEEDS do
    local trial = Trial.new(seed)
    for step = 1, STEPS do
      pick(ACTIONS)(trial)
      assert(not trial.broken, ("seed %d, step %d: %s"):format(seed, step, trial.broken))
    end
    trial:edit({ suspend = false })
    for _ = 1, 8 do
      trial:end_jobs("Complete")
      trial.world:advance(40)
    end
    local status = helpers.status(trial.world)
    assert(
      not trial.broken and status.completedAt,
      ("seed %d ends in: %s"):format(seed, trial.broken or status.message)
    )
    for _, job in ipairs(trial.world:list("Job")) do
      assert(not is_live(job), ("seed %d leaves %s running"):format(seed, job.metadata.name))
    end
    attempts = attempts + status.attempt
  end
  assert.is_true(attempts > 3 * SEEDS, "the sequences hardly start anything")
end)
