local helpers = require("spec.support.world")
local tables = require("scripts.lib.tables")

local RECORD = "techzone.ibm.com/record"
local NEXT = { repoName = "app", release = "v1" }

describe("a Deployment that is restored from a backup", function()
  local before, after

  local function backup(name, metadata)
    local live = before:get("Deployment", name or "app")
    local kept = {}
    for _, field in ipairs({ "name", "namespace", "labels", "annotations", "finalizers" }) do
      kept[field] = live.metadata[field]
    end
    return { apiVersion = live.apiVersion, kind = live.kind, metadata = tables.merge(kept, metadata), spec = live.spec }
  end

  local function restore(...)
    for _, saved in ipairs({ ... }) do
      after:apply(saved)
      after:advance(60)
    end
    local first = (...).metadata
    return helpers.status(after, first.name, first.namespace)
  end

  local function runs()
    return #after:list("PipelineRun") + #after:list("Job")
  end

  local function rerun(name)
    return helpers.annotate(after, after:get("Deployment", name or "app"), "rerun", "after-the-restore").status
  end

  local clusters = 0
  local function new_cluster(options)
    local world = helpers.new(options, { "v1.0.0", "v2.0.0" })
    clusters = clusters + 1
    world.cluster.created = clusters * 100000 -- so that no UID comes twice
    return world
  end

  before_each(function()
    before, after = new_cluster(), new_cluster()
  end)

  it("keeps a success with its results, runs nothing, and says so", function()
    local deployment = before:deploy()
    before:patch(before:run_of(deployment), { status = { results = { { name = "url", value = "https://shop" } } } })
    local old = before:finish(deployment).status
    local status = restore(backup())
    for _, field in ipairs({ "phase", "attempt", "commit", "completedAt", "engine", "installedRelease", "message" }) do
      assert.equal(assert(old[field]), status[field])
    end
    assert.same({ url = "https://shop" }, status.results)
    assert.equal("True", helpers.condition(status, "Ready").status)
    assert.matches("restored from a backup", helpers.condition(status, "Restored").message)
    assert.is_nil(helpers.condition(status, "SpecChanged"))
    assert.same({ "Restored" }, helpers.reasons(after, after:get("Deployment", "app")))
    assert.is_nil(after.metrics['itz_deployer_phase_transitions_total{phase="Succeeded",repo_name="app"}'])
    assert.equal(0, runs())
  end)

  it("keeps a failure, though it has retries", function()
    local deployment = before:deploy({ retries = 1 })
    before:finish(deployment, "Failed")
    before:advance(10)
    before:finish(deployment, "Failed")
    local status = restore(backup())
    assert.same({ "Failed", "StepFailed", 2, 0 }, { status.phase, status.failureCategory, status.attempt, runs() })
  end)

  it("answers no rerun a second time, and a new one once", function()
    local deployment = before:finish(before:deploy())
    before:finish(helpers.annotate(before, deployment, "rerun", "one"))
    assert.same({ "Succeeded", 0 }, { restore(backup()).phase, runs() })
    local status = rerun()
    assert.same({ "Running", 3, 1 }, { status.phase, status.attempt, runs() })
    assert.is_nil(helpers.condition(status, "Restored"))
  end)

  it("still refuses the upgrade that it had refused", function()
    local deployment =
      before:finish(before:deploy({ release = "v1.0.0", upgradePolicy = "Semver", ansible = helpers.PLAYBOOK }))
    before:patch(deployment, { spec = { release = "v2.0.0" } })
    assert.equal("True", helpers.condition(restore(backup()), "UpgradeRefused").status)
    assert.same({ 0, "v1.0.0" }, { runs(), rerun().release })
  end)

  it("can be backed up and restored again", function()
    before:finish(before:deploy())
    restore(backup())
    before, after = after, new_cluster()
    assert.same({ "Succeeded", 0 }, { restore(backup()).phase, runs() })
  end)

  for attempt, case in ipairs({ "its first attempt", "a rerun" }) do
    it("waits for a rerun if it was saved in the middle of " .. case, function()
      local deployment = before:deploy({ retries = 3, rerunOnChange = true })
      if attempt == 2 then
        helpers.annotate(before, before:finish(deployment), "rerun", "one")
      end
      local status = restore(backup())
      assert.same({ "Failed", "RunLost", attempt, 0 }, { status.phase, status.failureCategory, status.attempt, runs() })
      assert.matches("restored from a backup, and was saved in mid%-run", status.message)
      assert.equal("Running", rerun().phase)
    end)
  end

  it("takes the rerun value in Git for no request, after it was saved in the middle of another", function()
    local deployment = before:finish(before:deploy({}, { annotations = { ["techzone.ibm.com/rerun"] = "in-git" } }))
    helpers.annotate(before, deployment, "rerun", "by-hand")
    restore(backup())
    helpers.annotate(after, after:get("Deployment", "app"), "rerun", "in-git")
    assert.same({ "RunLost", 0 }, { helpers.status(after).failureCategory, runs() })
  end)

  it("goes on waiting if it had not started, and then runs", function()
    before:deploy({ suspend = true })
    local status = restore(backup())
    assert.same({ "Suspended", 0 }, { helpers.condition(status, "Ready").reason, runs() })
    assert.equal("Running", after:patch(after:get("Deployment", "app"), { spec = { suspend = false } }).status.phase)
  end)

  it("has a record that says so before a run that had waited is let go", function()
    local deployment = before:deploy({ suspend = true })
    before:fail({ verb = "patch", kind = "Deployment" })
    before:patch(deployment, { spec = { suspend = false } })
    assert.equal("PipelineRunPending", before:list("PipelineRun")[1].spec.status)
  end)

  for _, order in ipairs({ { "app", "app-post-deploy" }, { "app-post-deploy", "app" } }) do
    it(("finds its child when %s comes back first"):format(order[1]), function()
      before:finish(before:deploy({ postDeployment = NEXT }))
      before:finish(before:get("Deployment", "app-post-deploy"))
      restore(backup(order[1]), backup(order[2]))
      local parent, child = after:get("Deployment", "app"), after:get("Deployment", "app-post-deploy")
      assert.equal(parent.metadata.uid, child.metadata.ownerReferences[1].uid)
      assert.same({ "Succeeded", 0 }, { helpers.condition(parent.status, "PostDeployment").reason, runs() })
      rerun()
      after:finish(parent)
      assert.equal(2, helpers.status(after, "app-post-deploy").attempt)
    end)
  end

  it("makes no child in place of one that the backup lacks", function()
    before:finish(before:deploy({ postDeployment = NEXT }))
    assert.equal("Deleted", helpers.condition(restore(backup()), "PostDeployment").reason)
    assert.equal(1, #after:list("Deployment"))
  end)

  it("adopts no Deployment that only has its child's name", function()
    before:finish(before:deploy({ postDeployment = NEXT }))
    after:deploy({ suspend = true }, { name = "app-post-deploy" })
    restore(backup())
    assert.is_nil(after:get("Deployment", "app-post-deploy").metadata.ownerReferences)
  end)

  it("finds its child though the tool has brought the status back too", function()
    before:finish(before:deploy({ postDeployment = NEXT }))
    before:finish(before:get("Deployment", "app-post-deploy"))
    for _, name in ipairs({ "app-post-deploy", "app" }) do
      restore(tables.merge(backup(name), { status = helpers.status(before, name) }))
    end
    assert.same({ "Succeeded", 0 }, { helpers.condition(helpers.status(after), "PostDeployment").reason, runs() })
  end)

  it("runs nothing whichever write of the restore is lost", function()
    before:finish(before:deploy())
    for _, fault in ipairs({ { verb = "status" }, { verb = "patch" }, { verb = "status", lost = true } }) do
      after = new_cluster()
      after:fail(tables.merge(fault, { kind = "Deployment", times = 1 }))
      assert.same({ "Succeeded", 0 }, { restore(backup(nil, { finalizers = before.rt.json.array() })).phase, runs() })
    end
  end)

  it("claims no success in another namespace", function()
    before:finish(before:deploy())
    assert.same({ "RunLost", 0 }, { restore(backup(nil, { namespace = "staging" })).failureCategory, runs() })
  end)

  it("is a new Deployment under another name", function()
    before:finish(before:deploy())
    local status = restore(backup(nil, { name = "copy" }))
    assert.same({ "Running", 1 }, { status.phase, runs() })
    assert.is_nil(helpers.condition(status, "Restored"))
  end)

  it("waits for a rerun if its backup is older than records, and then finds its child", function()
    before:finish(before:deploy({ postDeployment = NEXT }))
    local child, parent = backup("app-post-deploy"), backup()
    child.metadata.annotations[RECORD], parent.metadata.annotations = nil, nil
    restore(child, parent)
    assert.same({ "RunLost", 0 }, { helpers.status(after).failureCategory, runs() })
    rerun()
    local status = after:finish(after:get("Deployment", "app")).status
    assert.same({ "app-post-deploy" }, status.children)
  end)

  for _, damaged in ipairs({
    "{",
    "7",
    '{"status":"Succeeded"}',
    '{"parent":{},"status":{"phase":"Succeeded","specDigest":"a","children":"x"}}',
    '{"status":{"phase":"Succeeded","specDigest":"a","completedAt":"yesterday"}}',
  }) do
    it("waits for a rerun if its record is " .. damaged, function()
      before:finish(before:deploy())
      local status = restore(backup(nil, { annotations = { [RECORD] = damaged } }))
      assert.same({ "RunLost", 0 }, { status.failureCategory, runs() })
    end)
  end

  it("gets no slot and no run from a record that a tenant has written", function()
    after = new_cluster({ settings = { maxRunning = "1" } })
    after:deploy({}, { name = "first" })
    before:deploy({ suspend = true })
    local forged = '{"status":{"phase":"Pending","specDigest":"a","admission":"Admitted","run":{"name":"x"}}}'
    local saved = backup(nil, { annotations = { [RECORD] = forged } })
    saved.spec.suspend = nil
    local status = restore(saved)
    assert.same({ "Queued", nil, 1 }, { status.admission, status.run, runs() })
  end)

  it("has a record even if it had finished before there were any", function()
    local deployment = before:finish(before:deploy())
    before:patch(deployment, { metadata = { annotations = { [RECORD] = before.rt.json.null } } })
    assert.same({ "Succeeded", 0 }, { restore(backup()).phase, runs() })
  end)

  it("has a record that a playbook does not get, since it changes between two tries", function()
    before:fail({ verb = "create", kind = "Job", times = 1 })
    before:deploy({ ansible = helpers.PLAYBOOK })
    before:advance(5)
    assert.same({ 1, 1 }, { #before:list("Job"), #before:list("ConfigMap", "default") })
  end)

  it("leaves its runs and their pods out of Velero's backups", function()
    local job = before:run_of(before:deploy({ ansible = helpers.PLAYBOOK }))
    for _, metadata in ipairs({ job.metadata, job.spec.template.metadata }) do
      assert.equal("true", metadata.labels["velero.io/exclude-from-backup"])
    end
  end)
end)
