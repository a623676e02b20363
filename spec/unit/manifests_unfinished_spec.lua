local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")

local doc, find = manifests.document, manifests.find

describe("a rollout takes nothing for done that is not:", function()
  local HOOK = "annotations: {argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/hook-delete-policy: HookSucceeded}"

  it("a hook of a custom kind that has yet to start or is running", function()
    local ref = { apiVersion = "argoproj.io/v1alpha1", kind = "Workflow", namespace = "default", name = "migrate" }
    local workflow = ("---\n{apiVersion: %s, kind: Workflow, metadata: {name: migrate, %s}}\n"):format(
      ref.apiVersion,
      HOOK
    )
    local world = manifests.world({ v1 = doc("ConfigMap", "release") .. workflow })
    world:install({ apiVersion = ref.apiVersion, kind = ref.kind })
    manifests.deploy(world)
    for _, phase in ipairs({ "Running", "Succeeded" }) do
      world:advance(30)
      assert.same({ "Running" }, { helpers.status(world).phase, find(world, "ConfigMap", "release") })
      world:patch(world.cluster:find(ref), { status = { phase = phase } })
    end
    world:advance(15)
    assert.equal("Succeeded", helpers.status(world).phase)
  end)

  it("a hook's Job that is suspended", function()
    local world =
      manifests.world({ v1 = doc("ConfigMap", "release") .. doc("Job", "migrate", HOOK, "spec: {suspend: true}") })
    assert.matches("migrate: it is a hook, and has not run to its end", manifests.deploy(world).status.message)
  end)

  it("a change that a status with no generation has yet to show", function()
    local world = manifests.world({
      v1 = doc("Widget", "w", "", "spec: {size: 1}"),
      v2 = doc("Widget", "w", "", "spec: {size: 2}"),
    })
    local function report(ready)
      world:patch(find(world, "Widget", "w"), { status = { conditions = { { type = "Ready", status = ready } } } })
      world:advance(15)
      return helpers.status(world).phase
    end
    manifests.deploy(world)
    assert.equal("Succeeded", report("True"))
    assert.equal("Running", manifests.upgrade(world, "v2").phase)
    assert.same({ "Running", "Succeeded" }, { report("False"), report("True") })
  end)
end)
