-- Whole lives of a Deployment, which run on the previous release and on this one. record.lua stores each change that
-- the release made in one, so every prefix of those is what an upgrade, or a crash, may leave to the new operator.
local AwxWorld = require("spec.support.awx_world")
local Bench = require("spec.support.olm.mock")
local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")
local tables = require("scripts.lib.tables")

local json = require("deployer.native").rt.json
local doc = manifests.document

local lives = { FILE = "spec/released/stored.jsonl" }

local function release_of(first)
  local job = "spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}}"
  return doc("ConfigMap", first)
    .. doc("Job", "migrate-" .. first, nil, job)
    .. doc("ConfigMap", "last", "annotations: {techzone.ibm.com/phase: '105'}")
end

-- Each gives a world with what lies around it, and the spec that selects the engine.
local ENGINES = {
  tekton = function()
    return { world = helpers.new() }, { repoName = "app", release = "v1" }
  end,
  ansible = function()
    return { world = helpers.new() }, { repoName = "app", release = "v1", ansible = helpers.PLAYBOOK }
  end,
  awx = function()
    local awx = AwxWorld.new({ settings = { awxHosts = "awx.example.test" } })
    return awx, { awx = { secret = "awx", jobTemplate = "install" } }
  end,
  manifests = function()
    local world = manifests.world({ v1 = release_of("one"), v2 = release_of("two") })
    return { world = world }, { repoName = "app", release = "v1", upgradePolicy = "Any", manifests = { path = "k8s" } }
  end,
  operators = function()
    local bench = Bench.new({ "v0" })
    bench.olm:offer({ name = "db" })
    return bench, { operators = { { package = "db" } } }
  end,
}

-- `edit` is made after `edit_at` seconds, and the runs end as `outcome` says. A life with an edit or a failure is
-- opened only from there on, since it starts as the first does.
local PLOTS = {
  succeeds = { outcome = "Succeeded" },
  fails = { outcome = "Failed", spec = { retries = 1 } },
  cancelled = { edit_at = 10, edit = { metadata = { annotations = { ["techzone.ibm.com/cancel"] = "1" } } } },
  upgraded = { outcome = "Succeeded", edit_at = 60, edit = { spec = { release = "v2" } } },
}

lives.NAMES = { "manifests upgraded", "operators succeeds" }
for _, engine in ipairs({ "tekton", "ansible", "awx", "manifests" }) do
  for _, plot in ipairs({ "succeeds", "fails", "cancelled" }) do
    table.insert(lives.NAMES, engine .. " " .. plot)
  end
end

local function is_at_work(object)
  local is_run = object.kind == "Job" or object.kind == "PipelineRun"
  return is_run and not object.spec.suspend and object.spec.status ~= "PipelineRunPending"
end

local function end_run(world, run, outcome)
  local is_stopped = run.spec.status == "Cancelled" or (run.spec.activeDeadlineSeconds or math.huge) < 10
  local failed = is_stopped or outcome == "Failed"
  local condition = run.kind == "Job" and { type = failed and "Failed" or "Complete", status = "True" }
    or { type = "Succeeded", status = failed and "False" or "True", reason = is_stopped and "Cancelled" or outcome }
  if (outcome or is_stopped) and not tables.dig(run, "status", "conditions") then
    world:patch(run, { status = { conditions = { condition } } })
  end
end

---Plays Tekton, the Job controller, AWX and OLM for that long.
local function play(site, outcome, seconds)
  local world = site.world
  for _ = 5, seconds, 5 do
    world:advance(5)
    for _, run in ipairs(tables.concat(world:list("PipelineRun"), world:list("Job"))) do
      if is_at_work(run) then
        end_run(world, run, outcome)
      end
    end
    for _, job in ipairs(outcome and site.jobs or {}) do
      job.status, job.event_processing_finished = outcome == "Failed" and "failed" or "successful", true
    end
    if site.olm then
      site.olm:step()
    end
  end
end

local function on_change(world, call)
  local tell = world.cluster.on_change
  world.cluster.on_change = function(old, new)
    call(old, new)
    tell(old, new)
  end
end

---@return table[] changes each with its time, the object or its end, and the jobs of AWX
---@return integer first the number of changes after which the life is first opened
function lives.live(name)
  local engine, plot = name:match("(%S+) (%S+)")
  local site, spec = ENGINES[engine]()
  local world, changes = site.world, {}
  plot = PLOTS[plot]
  local function note(old, new)
    local change =
      { at = world.now, object = new or old, gone = not new or nil, jobs = site.jobs and json.array(site.jobs) }
    table.insert(changes, (json.decode(json.encode(change))))
  end
  world:settle()
  for _, key in ipairs(tables.sorted_keys(world.cluster.objects)) do
    note(nil, world.cluster.objects[key])
  end
  on_change(world, note)
  local deployment = helpers.submit(world, "app", tables.merge(spec, plot.spec))
  local first = #changes
  if plot.edit then
    play(site, plot.outcome, plot.edit_at)
    first = #changes + 1
    world:patch(deployment, plot.edit)
  elseif plot.outcome == "Failed" then
    world:advance(2)
    first = #changes + 1
  end
  play(site, plot.outcome, 120)
  return changes, first
end

local function names_of(objects, wanted)
  local names = {}
  for _, object in ipairs(objects) do
    names[#names + 1] = wanted(object.metadata) and object.metadata.name or nil
  end
  return table.concat(names, " ")
end

local function applied_in(world)
  return names_of(tables.concat(world:list("ConfigMap"), world:list("Job")), function(metadata)
    return tables.dig(metadata, "annotations", "techzone.ibm.com/revision")
  end)
end

---Starts an operator on the first `count` changes, and lets the life go on to its end.
---@return table site
---@return table started the UIDs of the runs that have been at work
local function go_on(name, changes, count)
  local engine, plot = name:match("(%S+) (%S+)")
  local site, started = ENGINES[engine](), {}
  local world, cluster = site.world, site.world.cluster
  local function note_start(_, object)
    if object and is_at_work(object) then
      started[object.metadata.uid] = true
    end
  end
  cluster.objects, cluster.by_kind = {}, {}
  for index = 1, count do
    local change = json.decode(json.encode(changes[index]))
    local key, object = cluster:key(change.object), not change.gone and change.object or nil
    cluster.objects[key], tables.ensure(cluster.by_kind, change.object.kind)[key] = object, object
    if change.object.kind == "Subscription" and change.object.status then
      change.object.status.conditions = nil -- those of the release's stand-in for OLM, which this one cannot continue
    end
    world.now, site.jobs = change.at, change.jobs
    note_start(nil, change.object)
  end
  world.ticks, cluster.version = 1000000, 1000000 -- past every stored UID and resourceVersion
  world:restart()
  on_change(world, note_start)
  play(site, PLOTS[plot].outcome, 180)
  return site, started
end

---A world with all that the previous release left at the end of a life.
function lives.ended(name)
  local changes = {}
  for line in io.lines(lives.FILE) do
    local record = json.decode(line)
    changes[#changes + 1] = record.life == name and record.change or nil
  end
  return go_on(name, changes, #changes).world
end

---Lets a life go on from the first `count` changes, and then deletes the Deployment.
---@return table ending
function lives.resume(name, changes, count)
  local site, started = go_on(name, changes, count)
  local world = site.world
  local deployment = world:get("Deployment", "app")
  local status = deployment.status
  local ending = {
    phase = status.phase,
    category = status.failureCategory,
    attempt = status.attempt,
    history = #(status.history or {}),
    commit = status.commit,
    runs = #tables.sorted_keys(started) + #(site.jobs or {}),
    applied = applied_in(world),
  }
  world:delete(deployment)
  play(site, nil, 30)
  local revisions = names_of(world:list("Secret", world.namespace), function(metadata)
    return tables.dig(metadata, "labels", "techzone.ibm.com/revision-role")
  end)
  ending.left = names_of(world:list("Deployment"), next) .. applied_in(world) .. revisions
  return ending
end

return lives
