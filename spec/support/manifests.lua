---A mock world with a release of manifests, for unit specs.
local mock = require("deployer.mock")
local tables = require("scripts.lib.tables")

local manifests = {}

local KINDS = {
  { apiVersion = "apiextensions.k8s.io/v1", kind = "CustomResourceDefinition", namespaced = false },
  { apiVersion = "storage.k8s.io/v1", kind = "StorageClass", namespaced = false },
  { apiVersion = "v1", kind = "PersistentVolume", namespaced = false },
  { apiVersion = "example.test/v1", kind = "Widget" },
}

---@param releases table<string, table<string, string>|string> for each tag its files, or the text of k8s/all.yaml
function manifests.world(releases, options)
  local world = mock.new(options)
  for tag, files in pairs(releases) do
    world:repository("app", { [tag] = type(files) == "string" and { ["k8s/all.yaml"] = files } or files })
  end
  for _, kind in ipairs(KINDS) do
    world:install(kind)
  end
  world:allow("default", "pipeline")
  return world
end

---Deploys `k8s`, and lets two seconds pass.
function manifests.deploy(world, spec, metadata)
  spec = spec or {}
  spec.manifests, spec.upgradePolicy = spec.manifests or { path = "k8s" }, "Any"
  local deployment = world:deploy(spec, metadata)
  world:advance(2)
  return world:get("Deployment", deployment.metadata.name, deployment.metadata.namespace)
end

function manifests.upgrade(world, release, name)
  world:patch(world:get("Deployment", name or "app"), { spec = { release = release } })
  world:advance(2)
  return world:get("Deployment", name or "app").status
end

function manifests.delete(world, name)
  world:delete(world:get("Deployment", name or "app"))
  world:advance(2)
end

local API_VERSIONS = {
  ClusterRole = "rbac.authorization.k8s.io/v1",
  CustomResourceDefinition = "apiextensions.k8s.io/v1",
  Deployment = "apps/v1",
  Job = "batch/v1",
  Widget = "example.test/v1",
}

---One YAML document. `metadata` and `rest` are YAML in flow style, without their braces.
function manifests.document(kind, name, metadata, rest)
  return ("---\n{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}\n"):format(
    API_VERSIONS[kind] or "v1",
    kind,
    name,
    metadata or "",
    rest or ""
  )
end

---One file with that many ConfigMaps of 5 KB, with 40 keys each.
function manifests.large_release(count)
  local documents, keys = {}, {}
  for index = 1, 40 do
    keys[index] = ("  key%d: %s\n"):format(index, ("x"):rep(120))
  end
  for index = 1, count do
    documents[index] = ("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c%d\ndata:\n%s"):format(
      index,
      table.concat(keys)
    )
  end
  return table.concat(documents)
end

function manifests.find(world, kind, name, namespace)
  local ref = { apiVersion = API_VERSIONS[kind] or "v1", kind = kind, name = name, namespace = namespace or "default" }
  return world.cluster:find(ref)
end

---For each name, whether there is such a ConfigMap.
function manifests.exist(world, ...)
  local answers = {}
  for index, name in ipairs({ ... }) do
    answers[index] = manifests.find(world, "ConfigMap", name) ~= nil
  end
  return answers
end

function manifests.anchor(world)
  for _, config_map in ipairs(world:list("ConfigMap", "default")) do
    if config_map.metadata.name:find("^app%-manifests%-") then
      return config_map
    end
  end
end

---The message of the first Event with that reason.
function manifests.said(world, deployment, reason)
  return tables.dig(tables.find(world:events(deployment), "reason", reason), "message")
end

---Sets an object's status as its controller would, and lets the rollout look again.
function manifests.report(world, kind, name, status)
  world:patch(manifests.find(world, kind, name), { status = status })
  world:advance(11)
  return world:get("Deployment", "app").status
end

---The names of the operator's stored Secrets that have that role, by attempt.
function manifests.stored(world, role)
  local attempts = {}
  for _, secret in ipairs(world:list("Secret", world.namespace)) do
    if secret.metadata.labels["techzone.ibm.com/revision-role"] == role then
      table.insert(attempts, tonumber(secret.metadata.labels["techzone.ibm.com/attempt"]))
    end
  end
  table.sort(attempts)
  return attempts
end

---Records the changes to the release's objects, such as "create ConfigMap a", in order.
function manifests.changes(world)
  local changes, tell = {}, world.cluster.on_change
  world.cluster.on_change = function(old, new)
    local object = new or old
    if (object.metadata.annotations or {})["techzone.ibm.com/revision"] then
      table.insert(
        changes,
        ("%s %s %s"):format(not old and "create" or new and "edit" or "delete", object.kind, object.metadata.name)
      )
    end
    tell(old, new)
  end
  return changes
end

return manifests
