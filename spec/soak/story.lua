---One Deployment that lives through several attempts. Each step asks for something as a user would, waits, and raises
---unless status and the cluster are then as planned. Steps run in a coroutine, as faults do.
local Site = require("spec.support.site")
local api = require("spec.support.api")
local application = require("spec.soak.application")
local content = require("spec.soak.content")
local kubectl = require("spec.support.kubectl")
local releases = require("spec.soak.releases")
local tables = require("scripts.lib.tables")

local Story = {}
Story.__index = Story

---Its case plans no run yet. Each step adds those of the attempts that it asks for.
function Story.new(world, engine, title)
  local flow = world.flow
  local case = flow:register(("%s-%s-%d"):format(engine, title, #flow.cases + 1), engine)
  case.plot = { runs = {}, is_story = true, restores = 0 }
  local repository = content.RUNS_PODS[engine] and world.repositories.for_pods or world.repositories.faulty
  return setmetatable(
    { world = world, site = world.site, case = case, name = case.name, repository = repository },
    Story
  )
end

---Repeats a call to the API server until it goes through, and gives its result.
function Story:persist(call, ...)
  local arguments = table.pack(...)
  return self.world:await("the API server", function()
    return { call(table.unpack(arguments, 1, arguments.n)) }
  end)[1]
end

---A kill starts a build again, and a prune or a removal waits for the builds of its namespace. So a step may last for as
---long as there are kills.
---@param check fun(status: table): any
function Story:await(what, check)
  self.world:await(what, function()
    local status = self.case.status
    return check(status), ("attempt %s is %s: %s"):format(status.attempt, status.phase, status.message)
  end, self.world.seconds_of_kills)
end

local function expect(what, planned, found)
  if found ~= planned then
    error(("%s should be %s, and is %s"):format(what, planned, found), 0)
  end
end

---@param ... "Succeeded"|"Failed"|"Endless" the outcome of each new attempt's run
function Story:plan(...)
  self.case.plot.runs = tables.concat(self.case.plot.runs, { ... })
end

function Story:objects()
  return application.describe(self.name, self:persist(application.objects, self.site, self.name))
end

function Story:await_objects(what, tag)
  self.world:await(what, function()
    local found = application.describe(self.name, application.objects(self.site, self.name))
    return found == releases.planned(tag), found
  end, self.world.seconds_of_kills)
end

function Story:expect_objects(tag)
  local engine = self.case.engine
  if tables.dig(self.case.status, "run", "deferred") then -- behind a kustomization that waits for a slot
    self:await_objects("the prune that was put off", tag)
  elseif content.APPLIES_OBJECTS[engine] then
    expect("the application", releases.planned(tag), self:objects())
  end
  if engine == "helm" then
    local records = self:persist(application.helm_records, self.site, self.name)
    expect("the number of Helm's revisions", #self.case.plot.runs, #records)
  elseif engine == "kustomize" then
    self.world:await("the build's Job to go", function()
      return not application.jobs(self.site, self.name)[1]
    end)
  end
end

---Waits for the end of the last attempt that is planned.
---@param planned table fields of status
function Story:expect_end(planned)
  local last = #self.case.plot.runs
  self:await(("the end of attempt %d"):format(last), function(status)
    local has_ended = status.phase == "Succeeded" or status.phase == "Failed"
    return (status.attempt or 0) > last or (status.attempt == last and has_ended)
  end)
  planned = tables.merge(planned, { attempt = last, commit = self.repository.commits[planned.release] })
  for _, field in ipairs(tables.sorted_keys(planned)) do
    expect("status." .. field, planned[field], self.case.status[field])
  end
end

function Story:expect_success(tag, trigger)
  self:expect_end({ phase = "Succeeded", release = tag, trigger = trigger })
  local ready = Site.condition(self.case.status, "Ready")
  expect("Ready", trigger == "Rollback" and "RolledBack" or "True", ready.status == "True" and "True" or ready.reason)
  self:expect_objects(tag)
  self.installed, self.earlier = tag, self.installed
end

function Story:create(tag, outcome)
  self:plan(outcome)
  local spec = content.spec(self.case.engine, self.name)
  spec.release, spec.upgradePolicy, spec.rollbackOnFailure = tag, "Any", true
  spec.repoName = not content.RUNS_PODS[self.case.engine] and "shop"
  spec.repoURL = not spec.repoName and self.repository.url
  self:persist(function()
    return self.site:get(self.name) or self.site:deploy(self.name, spec)
  end)
end

function Story:edit(spec)
  self:persist(self.site.edit, self.site, self.name, spec)
end

function Story:ask(request)
  self:persist(self.site.ask, self.site, self.name, request, self.world:unique(request))
end

function Story:install(tag)
  self:create(tag, "Succeeded")
  self:expect_success(tag)
end

function Story:failed_install(tag)
  self:create(tag, "Failed")
  self:expect_end({ phase = "Failed", release = tag, failureCategory = content.FAILURE_OF[self.case.engine] })
  self:expect_objects(tag)
  self.installed = tag
end

function Story:upgrade(tag)
  self:plan("Succeeded")
  self:edit({ release = tag })
  self:expect_success(tag, "Upgrade")
end

function Story:rollback_on_failure(tag)
  self:plan("Failed", "Succeeded")
  self:edit({ release = tag })
  self:expect_success(self.installed, "Rollback")
  local failed = tables.find(self.case.status.history, "attempt", self.case.status.attempt - 1) or {}
  expect("the failed upgrade's release", tag, failed.release)
  expect("its category", content.FAILURE_OF[self.case.engine], failed.failureCategory)
end

function Story:rollback_by_request()
  self:plan("Succeeded")
  self:ask("rollback")
  self:expect_success(self.earlier, "Rollback")
end

---Deletes one object and edits the other two, as a person with kubectl would.
function Story:tamper()
  self.case.may_drift = true
  for _, object in ipairs(self:persist(application.objects, self.site, self.name)) do
    local kind, name, namespace = object.kind, object.metadata.name, self.site.namespace
    if name:find("-only-", 1, true) then
      self:persist(api.delete, kind, name, namespace)
    else
      local patch = kind == "Secret" and { stringData = { password = "edited" } } or { data = { release = "nobody" } }
      self:persist(api.patch, kind, name, patch, namespace)
    end
  end
end

function Story:drift_reported()
  self:tamper()
  self:await("the drift to be reported", function(status)
    local drifted = Site.condition(status, "Drifted") or {}
    local function says(words)
      return drifted.message:find(words, 1, true)
    end
    return drifted.status == "True" and says("is missing") and says("(data.release)") and says("(data.password)")
  end)
  expect("the application", "ConfigMap settings of nobody, Secret login with another password", self:objects())
end

---First what has been reported, and then drift that comes under Correct.
function Story:drift_corrected()
  self:edit({ manifests = { drift = "Correct" } })
  self:await("the condition Drifted to go", function(status)
    return not Site.condition(status, "Drifted")
  end)
  self:expect_objects(self.installed)
  self:tamper()
  self:await_objects("the objects to be put back", self.installed)
end

---Keeps what Helm's pods have printed, for the search for secrets.
function Story:keep_logs()
  local selector = ("--selector=%s=%s"):format(content.DEPLOYMENT_LABEL, self.name)
  local logs =
    self:persist(kubectl.run, { "logs", "-n", self.site.namespace, selector, "--all-containers", "--tail=-1" })
  assert(logs:find("Running helm", 1, true), "the logs of its pods lack Helm's")
  table.insert(self.world.pod_logs, logs)
end

function Story:uninstall()
  if self.case.engine == "helm" then
    self:keep_logs()
  end
  self:persist(api.delete, "Deployment", self.name, self.site.namespace)
  self:await("the Deployment to go", function()
    return self.case.is_gone
  end)
  local remains = self:persist(application.remains, self.site, self.name)
  expect("what is left", "nothing", remains[1] and table.concat(remains, ", ") or "nothing")
end

---The uninstall stands for the loss of the cluster: it is checked to leave nothing, so all comes from the backup.
---@param planned table fields of the status that comes back
function Story:lose_and_restore(planned)
  local saved, case = self:persist(application.back_up, self.site, self.name), self.case
  self:uninstall()
  case.status, case.plot.restores = {}, case.plot.restores + 1
  self:persist(application.restore, saved)
  self:expect_end(planned)
  expect("Restored", "True", (Site.condition(case.status, "Restored") or {}).status)
end

function Story:restore()
  self:lose_and_restore({ phase = "Succeeded", release = self.installed, completedAt = self.case.status.completedAt })
  self:expect_objects(self.installed)
end

function Story:restore_in_mid_run(tag)
  self:create(tag, "Endless")
  self:await("its run", function()
    return self.world.flow.runs:of(self.name)[1]
  end)
  self:lose_and_restore({ phase = "Failed", failureCategory = "RunLost" })
end

function Story:rerun(tag)
  self:plan("Succeeded")
  self:ask("rerun")
  self:expect_success(tag, "Rerun")
end

return Story
