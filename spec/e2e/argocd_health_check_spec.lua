local api = require("spec.support.api")
local crds = require("spec.support.crds")
local files = require("spec.support.files")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local ARGO = "openshift-gitops"

needs.describe({ "cluster", "shared" }, "the documented command for Argo CD's health check", function()
  it("adds it once, and keeps the instance's other checks", function()
    local definitions = os.getenv("DEPLOYER_SHARED") .. "/crds/argocd-operator"
    crds.install(definitions)
    finally(function()
      crds.remove(definitions)
    end)
    kubectl.apply({ apiVersion = "v1", kind = "Namespace", metadata = { name = ARGO } })
    local theirs = { group = "apps", kind = "Deployment", check = "return {}" }
    api.create("ArgoCD", ARGO, { spec = { resourceHealthChecks = { theirs } } }, ARGO)

    local command = files.read("docs/reference/install.md"):match("```sh\n(kubectl %-n openshift%-gitops.-)```")
    shell.run({ "bash", "-euo", "pipefail", "-c", command .. command })
    local script = files.read("deploy/components/argocd-health/health.lua")
    local ours = { group = "techzone.techzone.ibm.com", kind = "Deployment", check = script }
    assert.same({ theirs, ours }, api.get("ArgoCD", ARGO, ARGO).spec.resourceHealthChecks)
  end)
end)
