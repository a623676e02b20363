local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")

local FREEZE = [[
return {
  teardown = function(_, deployment)
    return (deployment.metadata.labels or {}).frozen and { wait = "change freeze" } or nil
  end,
}]]

needs.describe("cluster", "a deletion", function()
  local site

  lazy_setup(function()
    site = Site.start({ shipped_rights = true, operator = false })
    api.create("ConfigMap", "itz-deployer-policies", { data = { ["site.lua"] = FREEZE } }, site.operator_namespace)
    site:start_operator()
  end)
  lazy_teardown(function()
    site:stop()
  end)

  local function delete(...)
    kubectl.run({ "delete", "deployer", "--namespace", site.namespace, "--wait=false", ... })
  end

  local function thaw(name)
    api.patch("Deployment", name, { metadata = { labels = { frozen = json.null } } }, site.namespace)
  end

  local function await_gone(name)
    eventually(name .. " to go", function()
      return not site:get(name)
    end)
  end

  ---The garbage collector learns of new kinds every 30 s. It cannot orphan a run that it has not seen.
  local function await_collection_of_runs()
    local absent = { apiVersion = "v1", kind = "ConfigMap", name = "absent", uid = "absent" }
    local probe = { metadata = { ownerReferences = { absent } }, spec = { pipelineRef = { name = "none" } } }
    api.create("PipelineRun", "probe", probe, site.namespace)
    eventually("the garbage collector to know PipelineRuns", function()
      return not api.get("PipelineRun", "probe", site.namespace)
    end, 60)
  end

  it("waits for the freeze and then for its dependant, across a restart", function()
    site:deploy("controller")
    site:finish("controller")
    site:deploy("database", { dependsOn = { { name = "controller" } } }, { labels = { frozen = "yes" } })
    local run = site:run("database").metadata.name

    delete("controller", "database")
    site:wait_for_reason("database", "Removing", "PolicyWait")
    site.operator:kill()
    site:start_operator()
    site:finish("database")
    site:wait("database", "Succeeded")
    site:wait_until("controller", "to wait for its dependant", function(status)
      return Site.condition(status, "Removing").message == "database depends on this Deployment, and is removed first."
    end)
    assert.is_nil(api.get("PipelineRun", run, site.namespace).spec.status)

    thaw("database")
    await_gone("controller")
    assert.is_nil(site:get("database"))
  end)

  it("with --cascade=orphan leaves the run and the child, though the operator was down", function()
    await_collection_of_runs()
    site:deploy("parent", { postDeployment = { repoName = "app", release = "v1" } })
    site:finish("parent")
    site:run("parent-post-deploy")
    site:ask("parent", "rerun", "again")
    site:wait_for_attempt("parent", 2, "Running")
    local run = site:run("parent").metadata.name

    site.operator:stop()
    delete("parent", "--cascade=orphan")
    eventually("the garbage collector to finish", function()
      return #site:get("parent").metadata.finalizers == 1
    end, 60)
    site:start_operator()
    await_gone("parent")
    assert.is_nil(api.get("PipelineRun", run, site.namespace).spec.status)
    assert.is_nil(site:get("parent-post-deploy").metadata.deletionTimestamp)
  end)

  it("of the settings, as by kubectl replace --force, releases no queue", function()
    site:clean()
    local settings = api.get("ConfigMap", Site.SETTINGS, site.operator_namespace).data
    api.create("ConfigMap", "itz-deployer-defaults", { data = settings }, site.operator_namespace)
    finally(function() -- or it would pass for an install
      api.delete("ConfigMap", "itz-deployer-defaults", site.operator_namespace)
    end)
    site:deploy("first", { suspend = true })
    site:configure({ maxRunningPerNamspace = "1" })
    eventually("the typo to be reported", function()
      return api.list("Event", site.operator_namespace, "fieldSelector=reason=BadSettings")[1]
    end)
    site:edit("first", { suspend = false })
    site:wait("first", "Pending", "did you mean maxRunningPerNamespace?")

    api.delete("ConfigMap", Site.SETTINGS, site.operator_namespace)
    site:wait("first", "Pending", "it has been deleted")
    api.create("ConfigMap", Site.SETTINGS, {}, site.operator_namespace)
    site:run("first")
  end)
end)
