local Site = require("spec.support.site")
local api = require("spec.support.api")
local crds = require("spec.support.crds")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")

local NEXT = { repoName = "app", release = "v1" }

needs.describe("cluster", "a restore", function()
  local site

  lazy_setup(function()
    site = Site.start({ shipped_rights = true })
  end)
  lazy_teardown(function()
    site:stop()
  end)

  -- What `kubectl get -o json` saved, without what a backup tool drops.
  local function backup()
    local items = api.list("Deployment", site.namespace)
    for _, item in ipairs(items) do
      item.apiVersion, item.kind, item.status = "techzone.techzone.ibm.com/v1alpha1", "Deployment", nil
      for _, field in ipairs({ "uid", "resourceVersion", "managedFields", "ownerReferences", "generation" }) do
        item.metadata[field] = nil
      end
    end
    return json.encode({ apiVersion = "v1", kind = "List", items = items })
  end

  local function lose_everything()
    site:clean()
    kubectl.run({ "delete", "pipelineruns,pipelines", "--all", "--namespace", site.namespace })
  end

  it("runs one that release 0.1.0 had only just given its finalizer, and not one that came back with that", function()
    local finalizers = { "techzone.ibm.com/console-notification-cleanup" }
    site.operator:stop()
    site:deploy("from-backup", nil, { finalizers = finalizers })
    site:deploy("just-seen")
    local patch = json.encode({ metadata = { finalizers = finalizers } })
    local as_operator = { "--field-manager=itz-deployer", "--type=merge", "--patch", patch }
    kubectl.run({ "patch", "deployer", "just-seen", "-n", site.namespace, table.unpack(as_operator) })
    site:start_operator()
    site:finish("just-seen")
    site:wait("just-seen", "Succeeded")
    assert.equal("RunLost", site:wait("from-backup", "Failed").failureCategory)
    lose_everything()
  end)

  it("keeps outcomes, rejoins the child, and runs only what a rerun asks for", function()
    site:deploy("done", { postDeployment = NEXT })
    site:finish("done")
    site:finish("done-post-deploy")
    local old = site:wait_for_reason("done", "PostDeployment", "Succeeded")
    site:deploy("halfway")
    site:run("halfway")
    local saved = backup()
    lose_everything()

    site.operator:stop()
    kubectl.apply(saved)
    site:start_operator()
    local status, parent = site:wait_for_reason("done", "PostDeployment", "Succeeded")
    assert.same({ "Succeeded", old.commit, old.completedAt }, { status.phase, status.commit, status.completedAt })
    assert.equal("True", Site.condition(status, "Restored").status)
    assert.equal(parent.metadata.uid, site:get("done-post-deploy").metadata.ownerReferences[1].uid)
    assert.equal("RunLost", site:wait("halfway", "Failed", "saved in mid-run").failureCategory)
    site:event("done", "Restored")
    assert.same({}, api.list("PipelineRun", site.namespace))

    site:ask("halfway", "rerun", "checked")
    site:wait_for_attempt("halfway", 2, "Running")
    assert.equal(1, #api.list("PipelineRun", site.namespace))
  end)

  it("follows an uninstall, which leaves a run at work and passes no hook", function()
    lose_everything()
    local hook = 'return { teardown = function() return { wait = "freeze" } end }'
    api.create("ConfigMap", "itz-deployer-policies", { data = { ["site.lua"] = hook } }, site.operator_namespace)
    finally(function()
      api.patch("ConfigMap", "itz-deployer-policies", { data = json.null }, site.operator_namespace)
      crds.install("deploy/crds")
    end)
    site:deploy("app")
    local name = site:run("app").metadata.name
    local saved = backup()

    kubectl.run({ "delete", "crd", "deployments.techzone.techzone.ibm.com", "--timeout=90s" })
    local run = api.get("PipelineRun", name, site.namespace)
    assert.same({}, { run.metadata.ownerReferences, run.metadata.deletionTimestamp, run.spec.status })

    crds.install("deploy/crds")
    eventually("the backup to be applied", function()
      kubectl.apply(saved)
      return true
    end)
    site:wait("app", "Failed", "saved in mid-run")
    assert.equal(1, #api.list("PipelineRun", site.namespace))
  end)
end)
