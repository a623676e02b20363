local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")

local doc, find = manifests.document, manifests.find

local HELM, WEIGHT, HELM_POLICY = "helm.sh/hook", "helm.sh/hook-weight", "helm.sh/hook-delete-policy"
local ARGO, WAVE = "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave"
local ARGO_POLICY = "argocd.argoproj.io/hook-delete-policy"
local APP = doc("ConfigMap", "app")

local function noted(kind, name, annotations, rest, metadata)
  local members = {}
  for key, value in pairs(annotations) do
    table.insert(members, (type(value) == "string" and '%s: "%s"' or "%s: %s"):format(key, value))
  end
  return doc(kind, name, ("annotations: {%s}, %s"):format(table.concat(members, ", "), metadata or ""), rest)
end

local function deployed(releases)
  local world = manifests.world(type(releases) == "string" and { v1 = releases, v2 = releases } or releases)
  local changes = manifests.changes(world)
  return world, changes, manifests.deploy(world).status
end

local function finish(world, job, outcome)
  local at = world.rt.time.format(world.now)
  local condition = { type = outcome or "Complete", status = "True", lastTransitionTime = at }
  return manifests.report(world, "Job", job, { conditions = { condition } })
end

local function only(verb, changes)
  local names = {}
  for _, change in ipairs(changes) do
    names[#names + 1] = change:match("^" .. verb .. " %a+ (.*)")
  end
  return table.concat(names, " ")
end

describe("a hook that is not run", function()
  for _, case in ipairs({
    { HELM, "pre-delete" },
    { HELM, "post-delete" },
    { HELM, "pre-install, pre-delete", "pre-delete is a hook" },
    { HELM, "pre-instal" },
    { HELM, "pre-install,post-install", "would run it twice" },
    { ARGO, "SyncFail" },
    { ARGO, "PreDelete" },
    { ARGO, "PostDelete" },
    { WAVE, "first", "sync-wave must be a whole number" },
  }) do
    it(("is refused for %s: %s, before anything is changed"):format(case[1], case[2]), function()
      local _, changes, status = deployed(APP .. noted("Job", "wipe", { [case[1]] = case[2] }))
      assert.same({ "Failed", "ConfigError", {} }, { status.phase, status.failureCategory, changes })
      assert.matches("k8s/all.yaml: Job wipe: ", status.message, 1, true)
      assert.matches(case[3] or ("%s: %s is a hook"):format(case[1], case[2]), status.message, 1, true)
    end)
  end

  for name, annotations in pairs({
    test = { [HELM] = "test" },
    ["test-success"] = { [HELM] = "test-success" },
    ["pre-rollback"] = { [HELM] = "pre-rollback" },
    ["post-upgrade"] = { [HELM] = "post-upgrade" },
    Skip = { [HELM] = "pre-delete", [ARGO] = "Skip" },
  }) do
    it("is left out of an install, with a Warning, for " .. name, function()
      local _, changes, status = deployed(APP .. noted("Job", "extra", annotations))
      assert.same({ "Succeeded", "1/1", { "create ConfigMap app" } }, { status.phase, status.progress, changes })
      assert.equal("HookNotRun", status.warnings[1].reason)
      assert.matches(("Job default/extra (%s)"):format(name), status.warnings[1].message, 1, true)
    end)
  end

  it("is no release by itself", function()
    local _, _, status = deployed(noted("Job", "extra", { [HELM] = "test" }))
    assert.matches("only hooks that are not for an install", status.message)
  end)
end)

describe("hooks", function()
  it("run before and after the release, Helm's one at a time by weight and name", function()
    local world, changes, status = deployed(
      noted("Job", "after", { [HELM] = "post-install" })
        .. APP
        .. noted("Job", "b", { [HELM] = "pre-install" })
        .. noted("Job", "a", { [HELM] = "Pre-Install, pre-upgrade" })
        .. noted("Job", "z", { [HELM] = "pre-install", [WEIGHT] = -5 })
        .. noted("ServiceAccount", "runner", { [HELM] = "pre-install,post-install" })
    )
    assert.matches("Phase 1 of 6 (pre-hooks, wave -5, deploy): waiting for Job default/z", status.message, 1, true)
    for _, step in ipairs({ { "z", "z runner a" }, { "a", "z runner a b" }, { "b", "z runner a b app after" } }) do
      assert.equal("Running", finish(world, step[1]).phase)
      assert.equal(step[2], only("create", changes))
    end
    assert.equal("Succeeded", finish(world, "after").phase)
  end)

  it("of Argo CD run together, and again in each attempt", function()
    local world, changes =
      deployed(APP .. noted("Job", "a", { [ARGO] = "PreSync" }) .. noted("Job", "b", { [ARGO] = "PreSync" }))
    assert.equal("a b", only("create", changes))
    finish(world, "a")
    assert.equal("Succeeded", finish(world, "b").phase)
    manifests.upgrade(world, "v2")
    world:advance(5)
    assert.same({ "a b", "a b app a b" }, { only("delete", changes), only("create", changes) })
    assert.equal("Running", helpers.status(world).phase)
  end)

  it("stop the release when one fails, and the next attempt is still an install", function()
    local world, changes = deployed(APP .. noted("Job", "check", { [HELM] = "pre-install" }))
    assert.equal("Failed", finish(world, "check", "Failed").phase)
    manifests.upgrade(world, "v2")
    assert.equal("check check", only("create", changes))
  end)

  it("of an install are neither run again nor pruned by an upgrade, and go with the Deployment", function()
    local world, changes = deployed(
      APP .. noted("Secret", "key", { [HELM] = "pre-install" }) .. noted("Job", "up", { [HELM] = "pre-upgrade" })
    )
    local key = find(world, "Secret", "key")
    manifests.upgrade(world, "v2")
    assert.equal("Succeeded", finish(world, "up").phase)
    assert.same({ key, "key app up" }, { find(world, "Secret", "key"), only("create", changes) })
    world:delete(world:get("Deployment", "app"))
    world:advance(5)
    assert.equal("app up key", only("delete", changes))
  end)

  describe("of an install, when objects are handed over", function()
    local INIT = noted("Job", "init", { [HELM] = "post-install" })
    local SEED = noted("Job", "seed", { [HELM] = "pre-install", [HELM_POLICY] = "hook-succeeded" })

    local function hand_over(release)
      local world, changes = deployed({ v1 = APP .. INIT .. SEED, v2 = release })
      finish(world, "seed")
      assert.equal("Succeeded", finish(world, "init").phase)
      local heir = manifests.deploy(world, { release = "v2" }, { name = "heir" })
      world:delete(world:get("Deployment", "app"))
      world:advance(60)
      return world, changes, heir
    end

    it("do not run again in a rename, nor in its retry", function()
      local world, changes, heir = hand_over(APP .. INIT .. SEED .. noted("Job", "sync", { [ARGO] = "Sync" }))
      for attempt, outcome in ipairs({ "Failed", "Complete" }) do
        world:patch(find(world, "Job", "sync"), { status = { conditions = { { type = outcome, status = "True" } } } })
        world:advance(11)
        if attempt == 1 then
          helpers.annotate(world, heir, "rerun", "1")
          world:advance(5)
        end
      end
      local status = helpers.status(world, "heir")
      assert.same({ "Succeeded", "seed app init sync sync" }, { status.phase, only("create", changes) })
      assert.matches("do not run again: Job default/seed, Job default/init", status.warnings[1].message, 1, true)
    end)

    it("run for a release that has more, unless they are handed over themselves", function()
      local world, changes = hand_over(APP .. INIT .. SEED .. doc("ConfigMap", "more"))
      world:patch(find(world, "Job", "seed"), { status = { conditions = { { type = "Complete", status = "True" } } } })
      world:advance(11)
      assert.equal("Succeeded", helpers.status(world, "heir").phase)
      assert.equal("seed app init seed more", only("create", changes))
    end)
  end)

  it("may have a generateName", function()
    local hook = "---\n{apiVersion: v1, kind: Secret, metadata: {generateName: once-, annotations: {%s: Sync}}}\n"
    local world, changes = deployed(hook:format(ARGO))
    assert.equal("Succeeded", manifests.upgrade(world, "v2").phase)
    local first, second = only("create", changes):match("^(once%-%x+) (once%-%x+)$")
    assert.not_equal(first, second)
    assert.equal(first, only("delete", changes))
  end)
end)

describe("a delete policy", function()
  for _, case in ipairs({
    { HELM_POLICY, "hook-succeeded", Complete = true },
    { HELM_POLICY, "before-hook-creation,hook-failed", Failed = true },
    { ARGO_POLICY, "HookSucceeded, HookFailed", Complete = true, Failed = true },
    { ARGO_POLICY, "BeforeHookCreation" },
  }) do
    for outcome, phase in pairs({ Complete = "Succeeded", Failed = "Failed" }) do
      it(("%s %s a Job that is %s"):format(case[2], case[outcome] and "deletes" or "leaves", outcome), function()
        local world = deployed(APP .. noted("Job", "job", { [HELM] = "pre-install", [case[1]] = case[2] }))
        assert.equal(phase, finish(world, "job", outcome).phase)
        assert.equal(case[outcome] == true, find(world, "Job", "job") == nil)
      end)
    end
  end

  it("never deletes a claim or what is marked to be kept, and says so", function()
    local hook = { [ARGO] = "PreSync", [HELM_POLICY] = "before-hook-creation,hook-succeeded" }
    local claim =
      noted("PersistentVolumeClaim", "data", hook):gsub("annotations: {", "%0techzone.ibm.com/wait-for: None, ")
    local kept = noted("Secret", "key", hook):gsub("annotations: {", "%0helm.sh/resource-policy: keep, ")
    local world, changes = deployed(claim .. kept .. noted("Secret", "once", hook))
    local status = manifests.upgrade(world, "v2")
    assert.same({ "Succeeded", "once once" }, { status.phase, only("delete", changes) })
    assert.matches("Secret default/key, PersistentVolumeClaim default/data", status.warnings[1].message, 1, true)
  end)

  it("leaves a run that is marked to be kept, until the next attempt runs it again", function()
    local job = noted("Job", "kept", { [ARGO] = "PreSync", [HELM_POLICY] = "hook-succeeded" })
    local world, changes = deployed((job:gsub("annotations: {", "%0helm.sh/resource-policy: keep, ")))
    manifests.report(world, "Job", "kept", { conditions = { { type = "Complete", status = "True" } } })
    assert.equal("", only("delete", changes))
    manifests.upgrade(world, "v2")
    assert.equal("kept", only("delete", changes))
  end)

  it("makes anything but a run anew only if it asks that of each upgrade", function()
    local quiet = "techzone.ibm.com/wait-for"
    local text = noted("Secret", "asked", { [ARGO] = "PreSync", [ARGO_POLICY] = "BeforeHookCreation" })
      .. noted("Secret", "once", { [HELM] = "pre-install", [HELM_POLICY] = "before-hook-creation" })
      .. noted("Widget", "database", { [HELM] = "post-install,post-upgrade", [quiet] = "None" })
      .. noted("Widget", "run", { [ARGO] = "Sync", [quiet] = "None" }):gsub("Widget", "WidgetRun")
      .. doc("Job", "job")
    local world = manifests.world({ v1 = text, v2 = text })
    world:install({ apiVersion = "example.test/v1", kind = "WidgetRun" })
    local changes = manifests.changes(world)
    manifests.deploy(world)
    finish(world, "job", "Failed")
    helpers.annotate(world, world:get("Deployment", "app"), "rerun", "1")
    world:advance(5)
    assert.equal("Succeeded", finish(world, "job").phase)
    manifests.upgrade(world, "v2")
    world:advance(5)
    assert.same({ "Succeeded", "asked job run asked run" }, { helpers.status(world).phase, only("delete", changes) })
  end)

  it("that is not known is refused", function()
    local _, _, status = deployed(noted("Job", "job", { [HELM] = "pre-install", [HELM_POLICY] = "hook-suceeded" }))
    assert.matches("hook-suceeded is not a delete policy", status.message, 1, true)
  end)

  it("that the account may not carry out holds up no later attempt", function()
    local world = deployed({ v1 = noted("Job", "job", { [ARGO] = "Sync", [ARGO_POLICY] = "HookSucceeded" }), v2 = APP })
    world:fail({ verb = "delete", kind = "Job", failure = { kind = "Forbidden", status = 403, message = "no" } })
    finish(world, "job")
    assert.matches("CleanupIncomplete", table.concat(helpers.reasons(world, world:get("Deployment", "app")), " "))
    assert.equal(2, manifests.upgrade(world, "v2").attempt)
  end)
end)

describe("sync waves", function()
  it("come before phases, each waits for the one before, and they are removed in reverse", function()
    local world, changes = deployed(
      noted("ConfigMap", "last", { [WAVE] = "10" })
        .. noted("Job", "job", { [WAVE] = 2 })
        .. APP
        .. noted("Service", "first", { [WAVE] = "-1" })
    )
    assert.equal("first app job", only("create", changes))
    assert.equal("Succeeded", finish(world, "job").phase)
    world:delete(world:get("Deployment", "app"))
    world:advance(5)
    assert.equal("last job app first", only("delete", changes))
  end)

  it("bring a Namespace forward to the first object that needs it", function()
    local _, changes, status = deployed(
      APP .. doc("Namespace", "shop") .. noted("Secret", "key", { [ARGO] = "PreSync" }, nil, "namespace: shop")
    )
    assert.same({ "Succeeded", "shop key app" }, { status.phase, only("create", changes) })
  end)
end)

describe("a Job with a TTL", function()
  local function ttl(world)
    return find(world, "Job", "job").spec.ttlSecondsAfterFinished
  end

  for seconds, runs in pairs({ [0] = "job job", [3600] = "job" }) do
    it(("of %d s gets it once the attempt has ended, and runs again if it is over"):format(seconds), function()
      local job = doc("Job", "job", nil, ("spec: {parallelism: 1, ttlSecondsAfterFinished: %d}"):format(seconds))
      local world, changes = deployed(job)
      assert.is_nil(ttl(world))
      assert.same({ "Succeeded", seconds }, { finish(world, "job").phase, ttl(world) })
      manifests.upgrade(world, "v2")
      assert.equal(runs, only("create", changes))
    end)
  end
end)
