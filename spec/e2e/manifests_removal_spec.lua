-- What stays and what goes, where that rests on garbage collection, discovery, RBAC or Git.
local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local tables = require("scripts.lib.tables")

local doc = require("spec.support.manifests").document

needs.describe("cluster", "the removal of a release's objects", function()
  local site, bindings = nil, {}

  local function make_administrator(namespace)
    table.insert(bindings, "removal-" .. namespace)
    api.create("ClusterRoleBinding", "removal-" .. namespace, {
      roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = "cluster-admin" },
      subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = namespace } },
    })
  end

  lazy_setup(function()
    site = Site.start({ shipped_rights = true, crds = {} })
    make_administrator(site.namespace)
  end)
  lazy_teardown(function()
    site:stop()
    for _, name in ipairs(bindings) do
      api.delete("ClusterRoleBinding", name)
    end
    kubectl.delete("crd", "cogs.removal.test")
  end)

  local function deploy(name, files, within)
    local repository = site:release(name, type(files) == "string" and { ["k8s/all.yaml"] = files } or files)
    Site.deploy(within or site, name, { repoName = name, upgradePolicy = "Any", manifests = { path = "k8s" } })
    return repository
  end

  local function upgrade(name, repository, changes, tag)
    repository:commit(changes)
    repository:tag(tag or "v2")
    site:edit(name, { release = tag or "v2" })
  end

  local function uid_of(name)
    return tables.dig(api.get("ConfigMap", name, site.namespace), "metadata", "uid")
  end

  local function wait_until_gone(name, within)
    eventually(name .. " to go", function()
      return not Site.get(within or site, name)
    end)
  end

  ---Returns once the garbage collector is done with it.
  local function delete(name, cascade, within)
    within = within or site
    kubectl.run({ "delete", "deployer", name, "--cascade=" .. cascade, "--wait=false", "-n", within.namespace })
    eventually("the garbage collector", function()
      return #(tables.dig(within:get(name), "metadata", "finalizers") or {}) <= 1
    end)
  end

  local function anchor_of(name)
    return api.list("ConfigMap", site.namespace, "labelSelector=techzone.ibm.com/deployment=" .. name)[1]
  end

  it("follows the kind of a deletion that happened while the operator was down, and needs proof", function()
    local CASES = {
      { name = "background", cascade = "background" },
      { name = "foreground", cascade = "foreground" },
      { name = "orphan", cascade = "orphan", stays = true },
      { name = "lost-orphan", cascade = "orphan", loses_anchor = true, stays = true },
      { name = "lost-background", cascade = "background", loses_anchor = true, stays = true },
    }
    local doomed = site:within(site:add_namespace("doomed"))
    make_administrator(doomed.namespace)
    deploy("tenant", doc("ConfigMap", "tenant", "namespace: " .. site.namespace), doomed)
    for _, case in ipairs(CASES) do
      deploy(case.name, doc("ConfigMap", case.name))
    end
    doomed:wait("tenant", "Succeeded")
    for _, case in ipairs(CASES) do
      site:wait(case.name, "Succeeded")
    end
    site.operator:stop()
    api.delete("Namespace", doomed.namespace)
    for _, case in ipairs(CASES) do
      if case.loses_anchor then
        api.delete("ConfigMap", anchor_of(case.name).metadata.name, site.namespace)
      end
      delete(case.name, case.cascade)
    end
    eventually("the namespace to be swept", function()
      return doomed:get("tenant").metadata.deletionTimestamp and not api.list("ConfigMap", doomed.namespace)[1]
    end)
    site:start_operator()
    for _, case in ipairs(CASES) do
      wait_until_gone(case.name)
      assert.same({ case.stays or false }, { uid_of(case.name) ~= nil, anchor_of(case.name) }, case.name)
    end
    wait_until_gone("tenant", doomed)
    assert.is_nil(uid_of("tenant"))
    assert.same({}, kubectl.list("controllerrevisions", site.namespace))
  end)

  it("hands objects over with their UIDs, on an upgrade and on a rename", function()
    local moving = doc("ConfigMap", "moving", nil, "data: {k: v}")
    local repository = deploy("giver", doc("ConfigMap", "giver") .. moving)
    site:wait("giver", "Succeeded")
    local uid = uid_of("moving")
    deploy("heir", moving)
    site:wait("heir", "Running", ("belongs to the Deployment %s/giver"):format(site.namespace))
    upgrade("giver", repository, { ["k8s/all.yaml"] = doc("ConfigMap", "giver") })
    site:wait("heir", "Succeeded")

    local old = "heir"
    for _, cascade in ipairs({ "foreground", "orphan" }) do
      local new = "after-" .. cascade
      deploy(new, moving)
      delete(old, cascade)
      site:wait(new, "Succeeded")
      wait_until_gone(old)
      assert.equal(uid, uid_of("moving"))
      old = new
    end
    site:delete(old)
    assert.is_nil(uid_of("moving"))
  end)

  it("deletes a Namespace or a CRD only if nothing of another's goes with it", function()
    local GOES, used, unused =
      "annotations: {techzone.ibm.com/removal: Delete}", site.namespace .. "-used", site.namespace .. "-unused"
    local release = doc(
      "CustomResourceDefinition",
      "cogs.removal.test",
      GOES,
      [[spec: {group: removal.test, scope: Namespaced, names: {kind: Cog, plural: cogs},
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}]]
    )
    local WORKLOAD = [[spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
      spec: {nodeSelector: {a: none}, containers: [{name: a, image: a}]}}}]]
    for _, namespace in ipairs({ used, unused }) do
      local metadata = "annotations: {techzone.ibm.com/wait-for: None}, namespace: " .. namespace
      release = release
        .. doc("Namespace", namespace, GOES)
        .. doc("Service", "web", metadata, "spec: {selector: {a: b}, ports: [{port: 80}]}")
        .. doc("Deployment", "web", metadata, WORKLOAD)
    end
    deploy("cascades", release)
    site:wait("cascades", "Succeeded")
    kubectl.apply({ apiVersion = "removal.test/v1", kind = "Cog", metadata = { name = "theirs" } }, used)
    site:delete("cascades")
    assert.is_nil(api.get("Namespace", unused))
    assert.is_nil(api.get("Namespace", used).metadata.deletionTimestamp)
    assert.truthy(kubectl.get("cogs.removal.test", "theirs", used))
    api.delete("Namespace", used)
  end)

  it("prunes nothing when a folder becomes a submodule, or a link to one or to nothing", function()
    local repository =
      deploy("split", { ["k8s/a.yaml"] = doc("ConfigMap", "top"), ["k8s/db/a.yaml"] = doc("ConfigMap", "db") })
    local commit = site:wait("split", "Succeeded").commit
    local function release(tag, changes, submodule)
      repository:commit(changes)
      if submodule then
        repository:git("update-index", "--add", "--cacheinfo", ("160000,%s,%s"):format(commit, submodule))
        repository:git("commit", "--message", "Add a submodule")
      end
      repository:tag(tag)
      site:edit("split", { release = tag })
    end
    repository:git("rm", "-r", "k8s/db")
    release("v2", {}, "k8s/db")
    assert.matches("Submodule k8s/db of .*has no URL", site:wait_for_attempt("split", 2, "Failed").message)
    release("v3", { ["k8s/db"] = { symlink = "../vendor" } }, "vendor")
    assert.matches("Submodule vendor of .*has no URL", site:wait_for_attempt("split", 3, "Failed").message)
    release("v4", {})
    assert.matches("k8s/db does not exist", site:wait_for_attempt("split", 4, "Failed").message)
    release("v5", { vendor = doc("ConfigMap", "db") })
    assert.matches("it may be in k8s/db,", site:wait_for_attempt("split", 5, "Succeeded").message)
    assert.truthy(uid_of("db"))
  end)

  it("goes on after a restore: an upgrade prunes, and a deletion removes", function()
    local repositories = {}
    for _, name in ipairs({ "upgraded", "deleted" }) do
      repositories[name] = deploy(name, doc("ConfigMap", name))
    end
    local backups = {}
    for name in pairs(repositories) do
      local _, deployment = site:wait(name, "Succeeded")
      backups = tables.concat(backups, { deployment, tables.merge(anchor_of(name), { kind = "ConfigMap" }) })
    end
    site.operator:stop()
    for name in pairs(repositories) do
      api.patch("Deployment", name, { metadata = { finalizers = {} } }, site.namespace)
      api.delete("Deployment", name, site.namespace)
      api.delete("ConfigMap", anchor_of(name).metadata.name, site.namespace)
    end
    for _, object in ipairs(backups) do
      local old = object.metadata
      local metadata = { labels = old.labels, annotations = old.annotations, finalizers = old.finalizers }
      api.create(object.kind, old.name, { metadata = metadata, spec = object.spec }, site.namespace)
    end
    local version = api.get("ConfigMap", "upgraded", site.namespace).metadata.resourceVersion
    site:start_operator()
    for name in pairs(repositories) do
      eventually("a new anchor", function()
        return anchor_of(name).metadata.ownerReferences and Site.condition(site:get(name).status, "Restored")
      end)
    end
    assert.equal(version, api.get("ConfigMap", "upgraded", site.namespace).metadata.resourceVersion)

    upgrade("upgraded", repositories.upgraded, { ["k8s/all.yaml"] = doc("ConfigMap", "successor") })
    site:wait_for_attempt("upgraded", 2, "Succeeded")
    assert.is_nil(uid_of("upgraded"))
    for name in pairs(repositories) do
      site:delete(name)
      assert.same({}, api.list("Secret", site.operator_namespace, "labelSelector=techzone.ibm.com/deployment=" .. name))
    end
    assert.same({}, { uid_of("successor"), uid_of("deleted") })
  end)
end)
