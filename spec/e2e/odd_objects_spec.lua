local Site = require("spec.support.site")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")

-- The API server stores these, and each once kept every other Deployment from being read.
local VALUES = {
  nul = [[{"a\u0000b": "x"}]],
  deep = ('{"a":'):rep(300) .. "1" .. ("}"):rep(300),
}

needs.describe("cluster", "a Deployment whose JSON the operator cannot hold", function()
  local site
  setup(function()
    site = Site.start()
  end)
  teardown(function()
    site:stop()
  end)

  it("fails by itself, in a watch and in a list, and can be deleted", function()
    for name, values in pairs(VALUES) do
      local text = [[{"apiVersion": "techzone.techzone.ibm.com/v1alpha1", "kind": "Deployment",
        "metadata": {"name": "%s"}, "spec": {"repoName": "app", "release": "v1", "values": %s}}]]
      kubectl.run({ "create", "--namespace", site.namespace, "--filename", "-" }, { stdin = text:format(name, values) })
      kubectl.run({
        "wait",
        "--namespace",
        site.namespace,
        "deployer/" .. name,
        "--for",
        "jsonpath={.status.failureCategory}=ConfigError",
      })
    end
    site.operator:stop()
    site:start_operator()
    site:deploy("healthy")
    site:wait("healthy", "Running")
    kubectl.run({ "delete", "--namespace", site.namespace, "deployer", "nul", "deep", "--timeout", "30s" })
  end)
end)
