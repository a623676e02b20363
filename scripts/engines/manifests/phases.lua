-- The order of a rollout. Phases are numbers, ten apart, so that a release can put its own between them.
local entries = require("engines.manifests.entries")

local phases = {}

local ORDER = {
  { "namespaces", "Namespace" },
  { "policies", "NetworkPolicy.networking.k8s.io PodDisruptionBudget.policy PriorityClass.scheduling.k8s.io" },
  { "identity", "ServiceAccount" },
  { "configuration", "Secret ConfigMap" },
  { "storage", "PersistentVolume PersistentVolumeClaim StorageClass.storage.k8s.io" },
  { "crds", "CustomResourceDefinition.apiextensions.k8s.io" },
  { "roles", "ClusterRole.rbac.authorization.k8s.io Role.rbac.authorization.k8s.io" },
  { "bindings", "ClusterRoleBinding.rbac.authorization.k8s.io RoleBinding.rbac.authorization.k8s.io" },
  { "infrastructure", "Service Issuer.cert-manager.io Certificate.cert-manager.io" },
  { "deploy", "" }, -- every kind that is not listed
  { "scaling", "VerticalPodAutoscaler.autoscaling.k8s.io" },
  {
    "publish",
    [[Ingress.networking.k8s.io Route.route.openshift.io PrometheusRule.monitoring.coreos.com
      ServiceMonitor.monitoring.coreos.com PodMonitor.monitoring.coreos.com ConsoleYAMLSample.console.openshift.io
      ConsoleQuickStart.console.openshift.io ConsoleCLIDownload.console.openshift.io ConsoleLink.console.openshift.io
      ConsolePlugin.console.openshift.io]],
  },
  {
    "admission",
    [[ValidatingWebhookConfiguration.admissionregistration.k8s.io
      MutatingWebhookConfiguration.admissionregistration.k8s.io]],
  },
}

local BY_NAME, BY_KIND, NAMES = {}, {}, {}
for index, phase in ipairs(ORDER) do
  BY_NAME[phase[1]], NAMES[index] = index * 10, phase[1]
  for kind in phase[2]:gmatch("%S+") do
    BY_KIND[kind] = index * 10
  end
end

phases.RULE = ("a number from 0 to 999, or one of %s"):format(table.concat(NAMES, ", "))

---@param ref ObjectRef|Object
---@return integer
function phases.of_kind(ref)
  return BY_KIND[entries.group_kind(ref)] or BY_NAME.deploy
end

---@param word string
---@return integer? phase
function phases.parse(word)
  return BY_NAME[word] or (word:find("^%d%d?%d?$") and math.tointeger(tonumber(word)) or nil)
end

---@param phase integer
---@return string
function phases.name(phase)
  return NAMES[phase / 10] or tostring(phase)
end

---@param list InventoryEntry[] in order
---@param phase integer
---@return string title such as "Phase 2 of 5 (crds)"
function phases.title(list, phase)
  local count, position = 0, 0
  for index, entry in ipairs(list) do
    if index == 1 or entry.phase ~= list[index - 1].phase then
      count = count + 1
      position = entry.phase == phase and count or position
    end
  end
  return ("Phase %d of %d (%s)"):format(position, count, phases.name(phase))
end

return phases
