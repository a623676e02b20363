local files = require("spec.support.files")
local shell = require("spec.support.shell")

local doc = require("spec.support.manifests").document

local BINARY = arg[-1]:gsub("spec%-host$", "itz-deployer")
local DEPLOYMENT = [[
apiVersion: techzone.techzone.ibm.com/v1alpha1
kind: Deployment
metadata: {name: app}
spec: {repoName: app, release: v1, manifests: {path: "prod $(x)"}, values: {size: large}}
]]

describe("render of a kustomization", function()
  ---With only that program on PATH.
  local function render(program, overlay)
    local bin = files.temp_dir()
    if program then
      shell.run({ "ln", "-s", shell.run({ "which", program }), bin })
    end
    local folder = files.temp_dir({
      ["base/kustomization.yaml"] = "resources: [a.yaml]",
      ["base/a.yaml"] = doc("ConfigMap", "a", nil, 'data: {k: "${size}"}'),
      ["prod $(x)/kustomization.yaml"] = overlay or "{namePrefix: prod-, resources: [../base]}",
      ["app.yaml"] = DEPLOYMENT,
    })
    local words = { "env", "PATH=" .. bin, BINARY, "render", folder .. "/app.yaml", "--repo", folder }
    return shell.try(words, { env = { KUBECONFIG = "/nonexistent" } })
  end

  for _, program in ipairs({ "kustomize", "kubectl" }) do
    it("builds with " .. program, function()
      local result = render(program)
      assert.equal(0, result.status, result.stderr)
      assert.matches("k: large", result.stdout)
      assert.matches("name: prod%-a", result.stdout)
    end)
  end

  it("fails with Kustomize's words, or with what to install", function()
    for words, result in pairs({
      ["accumulating resources from 'missing.yaml'"] = render("kubectl", "resources: [missing.yaml]"),
      ["needs kustomize or kubectl on PATH"] = render(),
    }) do
      assert.equal(1, result.status)
      assert.matches(words, result.stderr, 1, true)
    end
  end)
end)
