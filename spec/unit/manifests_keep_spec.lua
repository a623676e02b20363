local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")

local doc, find = manifests.document, manifests.find

local STAYING = doc("ConfigMap", "staying")
local GOES = "annotations: {techzone.ibm.com/removal: Delete, techzone.ibm.com/wait-for: None}"
local REMOVALS = {
  ["a prune"] = function(world)
    assert.equal("Succeeded", manifests.upgrade(world, "v2").phase)
  end,
  ["a deletion"] = function(world)
    manifests.delete(world)
    assert.is_nil(world:get("Deployment", "app"))
  end,
}

local function put(world, kind, metadata, api_version)
  return world:apply({ apiVersion = api_version or "v1", kind = kind, metadata = metadata })
end

for occasion, remove in pairs(REMOVALS) do
  describe(occasion, function()
    it("leaves what is marked to be kept, in any tool's words", function()
      local marks = {
        helm = "annotations: {helm.sh/resource-policy: keep}",
        shouted = 'annotations: {helm.sh/resource-policy: " Keep"}',
        prune = "annotations: {argocd.argoproj.io/sync-options: Prune=false}",
        delete = 'annotations: {argocd.argoproj.io/sync-options: "Replace=true, Delete=false"}',
        confirm = "annotations: {argocd.argoproj.io/sync-options: Prune=confirm}",
        flux = "annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}",
        label = "labels: {kustomize.toolkit.fluxcd.io/prune: disabled}",
        both = "annotations: {helm.sh/resource-policy: keep, techzone.ibm.com/removal: Delete}",
      }
      local release = doc("ConfigMap", "unmarked", "annotations: {argocd.argoproj.io/sync-options: PruneLast=false}")
      for name, mark in pairs(marks) do
        release = release .. doc("ConfigMap", name, mark)
      end
      local world = manifests.world({ v1 = release, v2 = STAYING })
      manifests.deploy(world)
      remove(world)
      for name in pairs(marks) do
        assert.truthy(find(world, "ConfigMap", name), name)
      end
      assert.is_nil(find(world, "ConfigMap", "unmarked"))
    end)

    it("takes a mark from the live object or from the release, unless the live object says Delete", function()
      local MARK, KEY = "annotations: {helm.sh/resource-policy: keep}", "helm.sh/resource-policy"
      local release = doc("ConfigMap", "live") .. doc("ConfigMap", "lost", MARK) .. doc("ConfigMap", "overruled", MARK)
      local world = manifests.world({ v1 = release, v2 = STAYING })
      manifests.deploy(world)
      for name, annotations in pairs({
        live = { [KEY] = "keep" },
        lost = { [KEY] = world.rt.json.null },
        overruled = { [KEY] = world.rt.json.null, ["techzone.ibm.com/removal"] = "Delete" },
      }) do
        world:patch(find(world, "ConfigMap", name), { metadata = { annotations = annotations } })
      end
      remove(world)
      assert.same({ true, true, false }, manifests.exist(world, "live", "lost", "overruled"))
    end)

    describe("of a Namespace that says Delete", function()
      local function removed_with(inside, prepare)
        local release = doc("Namespace", "shop", GOES) .. doc("Service", "web", "namespace: shop") .. inside
        local world = manifests.world({ v1 = release, v2 = STAYING })
        local deployment = manifests.deploy(world)
        prepare(world)
        remove(world)
        assert.is_nil(find(world, "Service", "web", "shop"))
        return world:get("Namespace", "shop") ~= nil, manifests.said(world, deployment, "RemovalWithheld")
      end

      it("leaves it for a kept object", function()
        local kept = doc("ConfigMap", "data", "namespace: shop, annotations: {helm.sh/resource-policy: keep}")
        assert.same(
          { true, "Namespace shop stays, because ConfigMap shop/data would go with it." },
          { removed_with(kept, function() end) }
        )
      end)

      it("leaves it for somebody else's object, behind a page of others", function()
        local stays, warning = removed_with("", function(world)
          local owner = { { apiVersion = "v1", kind = "Node", name = "n", uid = "u" } }
          for index = 1, 101 do
            put(
              world,
              "Widget",
              { namespace = "shop", name = "a" .. index, ownerReferences = owner },
              "example.test/v1"
            )
          end
          put(world, "Widget", { namespace = "shop", name = "theirs" }, "example.test/v1")
        end)
        assert.same({ true, "Namespace shop stays, because Widget shop/theirs would go with it." }, { stays, warning })
      end)

      it("leaves it if the account may not look inside", function()
        local message = 'User "x" cannot list resource "widgets" in API group "example.test" in the namespace "shop"'
        local stays, warning = removed_with("", function(world)
          world:fail({ verb = "page", kind = "Widget", failure = { kind = "Forbidden", message = message } })
        end)
        assert.is_true(stays)
        assert.matches("may not list widgets.example.test in namespace shop", warning, 1, true)
      end)

      it("deletes it with only what Kubernetes has put there", function()
        assert.is_false((removed_with("", function(world)
          put(world, "ServiceAccount", { namespace = "shop", name = "default" })
          put(world, "ConfigMap", { namespace = "shop", name = "kube-root-ca.crt" })
          put(world, "Event", { namespace = "shop", name = "web.1" })
        end)))
      end)
    end)

    it("leaves a CRD that says Delete while others have resources of it", function()
      local gone = { { apiVersion = "example.test/v1", kind = "Widget", name = "ours", uid = "u" } }
      local spec = "spec: {group: example.test, names: {kind: Widget}, versions: [{name: v1, served: true}]}"
      local release = doc("CustomResourceDefinition", "widgets.example.test", GOES, spec) .. doc("Widget", "ours", GOES)
      for stays, metadata in pairs({ [true] = { namespace = "other" }, [false] = { ownerReferences = gone } }) do
        local world = manifests.world({ v1 = release, v2 = STAYING })
        manifests.deploy(world)
        metadata.name = "another"
        put(world, "Widget", metadata, "example.test/v1")
        remove(world)
        assert.equal(stays, find(world, "CustomResourceDefinition", "widgets.example.test") ~= nil)
      end
    end)
  end)
end

describe("an object whose file is not read any more", function()
  local DB = doc("ConfigMap", "db")

  local function upgraded_to(files, spec)
    local v2 = { ["k8s/web.yaml"] = STAYING }
    for path, content in pairs(files) do
      v2[path] = content
    end
    local v1 = { ["k8s/web.yaml"] = STAYING .. doc("ConfigMap", "old"), ["k8s/data/db.yaml"] = DB }
    local world = manifests.world({ v1 = v1, v2 = v2, v3 = STAYING })
    world:patch(manifests.deploy(world), { spec = spec or {} })
    return world, manifests.upgrade(world, "v2")
  end

  for path, content in pairs({
    ["k8s/data/db.yaml.j2"] = "{{ lookup('template', 'db') }}",
    ["k8s/data/.db.yaml"] = DB,
    ["k8s/.data/db.yaml"] = DB,
    ["k8s/data/db.yaml.gz"] = "\31\139\8",
    ["k8s/data/db.yaml"] = "\r\n",
    ["k8s/storage.tpl"] = "{{- if .db }}\r\napiVersion: v1\r\nkind: ConfigMap\r\nmetadata:\r\n  name: db\r\n{{- end }}",
    ["k8s/large.txt"] = DB .. ("# padding\n"):rep(200000),
  }) do
    it("is not pruned while it may be in " .. path, function()
      local world, status = upgraded_to({ [path] = content })
      assert.matches("it may be in " .. path, status.message, 1, true)
      assert.same({ true, path == "k8s/large.txt" }, manifests.exist(world, "db", "old"))
      assert.matches("PruneIncomplete", table.concat(helpers.reasons(world, world:get("Deployment", "app"))))
      manifests.upgrade(world, "v3")
      assert.same({ false, false }, manifests.exist(world, "db", "old"))
    end)
  end

  it("is not pruned if its file gives no object, unless it is commented out", function()
    for content, stays in pairs({
      ["---\n"] = true,
      ["---\n# Source: db.yaml\n"] = true,
      ["apiVersion: v1\nkind: ConfigMapList\nitems: []\n"] = true,
      ["# apiVersion: v1\n# kind: ConfigMap\n# metadata: {name: db}\n"] = false,
    }) do
      local world = upgraded_to({ ["k8s/data/db.yaml"] = content })
      assert.same({ stays, false }, manifests.exist(world, "db", "old"), content)
    end
  end)

  it("is not pruned if its file is named as the parameters", function()
    local world = upgraded_to({ ["k8s/data/db.yaml"] = DB }, { parameters = "k8s/data/db.yaml" })
    assert.same({ true, false }, manifests.exist(world, "db", "old"))
  end)

  it("is pruned if only prose, a script or the sample of a file that is still read speaks of it", function()
    local world, status = upgraded_to({
      ["k8s/data/db.md"] = DB,
      ["k8s/clean.sh"] = "kubectl delete ConfigMap db old",
      ["k8s/web.yaml.example"] = STAYING,
    })
    assert.same(
      { "Rolled out 1 object.", false, false },
      { status.message, table.unpack(manifests.exist(world, "db", "old")) }
    )
  end)

  for words, content in pairs({
    ["ConfigMapList: it needs a metadata.name"] = "{apiVersion: v1, kind: ConfigMapList, items: {metadata: {name: db}}}",
  }) do
    it("fails the upgrade with: " .. words, function()
      local world, status = upgraded_to({ ["k8s/data/db.yaml"] = content })
      assert.matches(words, status.message, 1, true)
      assert.same({ true, true }, manifests.exist(world, "db", "old"))
    end)
  end
end)
