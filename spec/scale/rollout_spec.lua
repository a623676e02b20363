-- Too slow for every change: NODE=0 tools/with-cluster tools/test e2e spec/scale
local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")

local large_release = require("spec.support.manifests").large_release

needs.describe("cluster", "a release of 2,000 objects and 10 MB", function()
  it("is rolled out, pruned and removed", function()
    local site = Site.start({ crds = {} })
    finally(function()
      site:stop()
    end)
    api.create("RoleBinding", "pipeline-admin", {
      roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = "cluster-admin" },
      subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = site.namespace } },
    }, site.namespace)
    local repository = site:release("large", { ["all.yaml"] = large_release(2000) })
    repository:commit({ ["all.yaml"] = large_release(1000) })
    repository:tag("v2")

    local function step(name, objects, is_done, begin)
      local began = os.time()
      begin()
      eventually(name, is_done, 600)
      print(("%s: %d s, %d KiB resident"):format(name, os.time() - began, site.operator:memory_kib("VmRSS")))
      local selected = { "get", "configmaps", "-n", site.namespace, "-l", "techzone.ibm.com/applied-by", "-o", "name" }
      assert.equal(objects, select(2, kubectl.run(selected):gsub("configmap/", "")))
    end
    local function has_succeeded(attempt)
      return function()
        local status = site:get("large").status
        return status.attempt == attempt and status.phase == "Succeeded", status.message
      end
    end

    step("rollout", 2000, has_succeeded(1), function()
      site:deploy("large", { repoName = "large", upgradePolicy = "Any", manifests = { path = "." } })
    end)
    step("upgrade that drops half", 1000, has_succeeded(2), function()
      site:edit("large", { release = "v2" })
    end)
    step("removal", 0, function()
      return not site:get("large")
    end, function()
      api.delete("Deployment", "large", site.namespace)
    end)
  end)
end)
