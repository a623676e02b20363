-- Turns the manifests on standard input into an OLM bundle: lua5.4 tools/bundle.lua FOLDER VERSION
local rt = require("deployer.native").rt

local folder, version = assert(arg[1], "usage: bundle.lua FOLDER VERSION"), assert(arg[2])
local NAME = "itz-deployer"
local ANNOTATIONS = {
  { "mediatype", "registry+v1" },
  { "manifests", "manifests/" },
  { "metadata", "metadata/" },
  { "package", NAME },
  { "channels", "stable" },
  { "channel.default", "stable" },
}
-- The kinds that OLM installs from a bundle's files.
local CARRIED = {}
for kind in
  ([[ClusterRole ClusterRoleBinding ConfigMap CustomResourceDefinition NetworkPolicy PodDisruptionBudget PrometheusRule
     Role RoleBinding Secret Service ServiceAccount ServiceMonitor]]):gmatch("%S+")
do
  CARRIED[kind] = true
end

local objects = assert(rt.yaml.objects(io.read("a")))
local taken = {}

local function find(kind, name)
  for _, object in ipairs(objects) do
    if object.kind == kind and (not name or object.metadata.name == name) then
      return object
    end
  end
end

local function take(kind, name)
  local object = assert(find(kind, name), ("the manifests have no %s %s"):format(kind, name))
  taken[object] = true
  return object
end

local function write(path, text)
  assert(assert(io.open(folder .. "/" .. path, "w")):write(text)):close()
end

local workload, crd = take("Deployment", NAME), assert(find("CustomResourceDefinition"))
local namespace, account = workload.metadata.namespace, take("ServiceAccount", NAME).metadata.name
local images = {
  { name = "operator", image = workload.spec.template.spec.containers[1].image },
  { name = "runner", image = find("ConfigMap", "itz-deployer-defaults").data.ansibleRunnerImage },
}

---The rules that are bound to the operator. A bundle has no Role in another namespace, so those become cluster-wide.
---Its own Role stays a file: OLM would make a ClusterRole of `permissions`, and so open every Secret.
local function cluster_permissions()
  local rules = {}
  for _, binding in ipairs(objects) do
    local role = binding.roleRef
      and binding.subjects[1].name == account
      and find(binding.roleRef.kind, binding.roleRef.name)
    if role and not role.aggregationRule and role.metadata.namespace ~= namespace then
      taken[binding], taken[role] = true, true
      table.move(role.rules, 1, #role.rules, #rules + 1, rules)
    end
  end
  return { { serviceAccountName = account, rules = rules } }
end

local function service_version()
  local served = crd.spec.versions[1]
  local example = assert(io.open("examples/deployments/ansible.yaml")):read("a")
  return {
    apiVersion = "operators.coreos.com/v1alpha1",
    kind = "ClusterServiceVersion",
    metadata = {
      name = ("%s.v%s"):format(NAME, version),
      annotations = {
        ["alm-examples"] = rt.json.encode(assert(rt.yaml.objects(example))),
        capabilities = "Basic Install",
        containerImage = images[1].image,
        ["operatorframework.io/suggested-namespace"] = namespace,
      },
    },
    spec = {
      displayName = NAME,
      description = served.schema.openAPIV3Schema.description,
      version = version,
      minKubeVersion = "1.28.0",
      provider = { name = NAME },
      relatedImages = images,
      installModes = {
        { type = "AllNamespaces", supported = true },
        { type = "OwnNamespace", supported = false },
        { type = "SingleNamespace", supported = false },
        { type = "MultiNamespace", supported = false },
      },
      customresourcedefinitions = {
        owned = {
          {
            name = crd.metadata.name,
            kind = crd.spec.names.kind,
            version = served.name,
            displayName = crd.spec.names.kind,
            description = served.schema.openAPIV3Schema.description,
          },
        },
      },
      install = {
        strategy = "deployment",
        spec = {
          deployments = { { name = NAME, label = workload.metadata.labels, spec = workload.spec } },
          clusterPermissions = cluster_permissions(),
        },
      },
    },
  }
end

write(("manifests/%s.clusterserviceversion.yaml"):format(NAME), rt.yaml.encode(service_version()))
for _, object in ipairs(objects) do
  if not taken[object] and object.kind ~= "Namespace" then
    assert(CARRIED[object.kind], ("a bundle cannot carry the %s %s"):format(object.kind, object.metadata.name))
    object.metadata.namespace = nil
    write(("manifests/%s.%s.yaml"):format(object.metadata.name, object.kind:lower()), rt.yaml.encode(object))
  end
end

local annotations, containerfile = {}, { "FROM scratch" }
for _, pair in ipairs(ANNOTATIONS) do
  local key = ("operators.operatorframework.io.bundle.%s.v1"):format(pair[1])
  annotations[key] = pair[2]
  table.insert(containerfile, ("LABEL %s=%s"):format(key, pair[2]))
end
write("metadata/annotations.yaml", rt.yaml.encode({ annotations = annotations }))
write("Containerfile", table.concat(containerfile, "\n") .. "\nCOPY manifests /manifests/\nCOPY metadata /metadata/\n")
