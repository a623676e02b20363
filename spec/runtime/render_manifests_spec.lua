local files = require("spec.support.files")
local shell = require("spec.support.shell")

local doc = require("spec.support.manifests").document

local BINARY = arg[-1]:gsub("spec%-host$", "itz-deployer")
local DEPLOYMENT = [[
apiVersion: techzone.techzone.ibm.com/v1alpha1
kind: Deployment
metadata: {name: app}
spec: {repoName: app, release: v1, manifests: {path: k8s}, values: {spare: x}}
]]

describe("render of a manifests release", function()
  local function render(text)
    local folder = files.temp_dir({ ["k8s/a.yaml"] = text, ["app.yaml"] = DEPLOYMENT })
    local words = shell.words({ BINARY, "render", folder .. "/app.yaml", "--repo", folder })
    return shell.try(words, { env = { KUBECONFIG = "/nonexistent" } })
  end

  it("shows hooks in their turn, and warns of those left out, of unfilled placeholders and of unused values", function()
    local result = render(
      doc("ConfigMap", "a", nil, 'data: {k: "cd ${HOME}"}')
        .. doc("Job", "migrate", "annotations: {helm.sh/hook: pre-install}")
        .. doc("Job", "smoke", "annotations: {helm.sh/hook: test}")
    )
    assert.equal(0, result.status, result.stderr)
    assert.matches("# Phase 1 of 2 %(pre%-hooks, deploy%).*name: migrate.*# Phase 2 of 2", result.stdout)
    assert.not_matches("smoke", result.stdout)
    assert.matches("%${HOME} in k8s/a.yaml.*values: spare.*Job default/smoke %(test%)", result.stderr)
  end)

  it("fails for a whole value that is not filled", function()
    local result = render(doc("Secret", "db", nil, 'stringData: {password: "${adminPassword}"}'))
    assert.equal(1, result.status)
    assert.matches("k8s/a.yaml: Secret db: ${adminPassword} has no value", result.stderr, 1, true)
  end)
end)
