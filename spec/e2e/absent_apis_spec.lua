local Site = require("spec.support.site")
local api = require("spec.support.api")
local crds = require("spec.support.crds")
local eventually = require("spec.support.eventually")
local needs = require("spec.support.needs")

local JOB = { ansible = { ansiblePlaybook = "playbook.yml" }, podTemplate = Site.UNSCHEDULED }

needs.describe("cluster", "on plain Kubernetes", function()
  local site
  lazy_setup(function()
    crds.remove("tekton", "openshift")
    site = Site.start({ crds = {} })
  end)
  lazy_teardown(function()
    site:stop()
  end)

  it("a playbook runs, chains and is deleted, with no complaint in the log", function()
    local child = { repoName = "app", release = "v1", ansible = JOB.ansible, podTemplate = JOB.podTemplate }
    site:deploy("plain", { ansible = JOB.ansible, podTemplate = JOB.podTemplate, postDeployment = child })
    site:finish("plain")
    site:finish("plain-post-deploy")
    site:event("plain", "PostDeploymentSucceeded")
    site:delete("plain")
    assert.is_nil(site.operator:log():match("level=error[^\n]*"))
  end)

  it("a Deployment says that it needs Tekton, and APIs that arrive later are used", function()
    site:deploy("finished", JOB)
    site:finish("finished")
    site:wait("finished", "Succeeded")
    site:deploy("waiting")
    site:wait("waiting", "Pending", "needs Tekton")

    crds.install("tekton", "openshift")
    site:finish("waiting")
    site:wait("waiting", "Succeeded")
    for _, name in ipairs({ "waiting", "finished" }) do
      eventually("the banner of " .. name, function()
        return api.get("ConsoleNotification", ("%s.%s.status-banner"):format(site.namespace, name))
      end, 60)
    end
  end)
end)
