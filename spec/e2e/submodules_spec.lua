local Site = require("spec.support.site")
local api = require("spec.support.api")
local needs = require("spec.support.needs")

local doc = require("spec.support.manifests").document

needs.describe("cluster", "a release with a submodule", function()
  local site

  lazy_setup(function()
    site = Site.start({ crds = {} })
    api.create("RoleBinding", "submodules", {
      roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = "cluster-admin" },
      subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = site.namespace } },
    }, site.namespace)
  end)
  lazy_teardown(function()
    site:stop()
  end)

  it("is rolled out whole, also when the submodule's fetch outlasts a reconcile", function()
    local library = site:release("library", { ["db.yaml"] = doc("ConfigMap", "db") })
    local app = site:release("app", {
      ["k8s/web.yaml"] = doc("ConfigMap", "web"),
      [".gitmodules"] = '[submodule "db"]\r\n\tpath = k8s/db\r\n\turl = "../library.git"\r\n',
    })
    app:git("update-index", "--add", "--cacheinfo", ("160000,%s,k8s/db"):format(library:head()))
    app:git("commit", "--message", "Add a submodule")
    app:tag("v2")
    site.git:fault({ method = "POST", path = "library", times = 1, delay = 2 })

    site:deploy("app", { repoName = "app", release = "v2", manifests = { path = "k8s" } })
    assert.equal("Rolled out 2 objects.", site:wait("app", "Succeeded").message)
    assert.is_table(api.get("ConfigMap", "db", site.namespace))
    assert.equal(1, site.git:hits())
  end)
end)
