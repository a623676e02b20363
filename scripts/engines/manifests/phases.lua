-- The order of a rollout. Phases are numbers, ten apart, so that a release can put its own between them.
-- They are gone through once for each sync wave, and the waves once for each stage of hooks.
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

phases.WAVES = 1000000000 -- on either side of 0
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

---@param entry InventoryEntry
---@return string key of its stage and wave, which sorts in their order
function phases.wave(entry)
  return ("%d %010d"):format((entry.stage or 0) + 1, (entry.wave or 0) + phases.WAVES)
end

---@param entry InventoryEntry
---@return string name "" unless it is a hook that runs by itself
function phases.turn(entry)
  return entry.hook and entry.hook.alone and entry.name or ""
end

---@param entry InventoryEntry
---@return string|integer key the same for entries that are applied together
function phases.group(entry)
  local is_plain = (entry.stage or 0) == 0 and (entry.wave or 0) == 0
  return is_plain and entry.phase or ("%s %d %s"):format(phases.wave(entry), entry.phase, phases.turn(entry))
end

local STAGES = { [-1] = "pre-hooks, ", [1] = "post-hooks, " }

---@param entry InventoryEntry
---@return string name such as "crds" or "pre-hooks, wave 2, deploy"
function phases.name(entry)
  local wave = (entry.wave or 0) ~= 0 and ("wave %d, "):format(entry.wave) or ""
  return (STAGES[entry.stage] or "") .. wave .. (NAMES[entry.phase / 10] or entry.phase)
end

---@param list InventoryEntry[] in order
---@return fun(position: integer): string title such as "Phase 2 of 5 (crds)"
function phases.titles(list)
  local numbers, count, last = {}, 0, nil
  for position, entry in ipairs(list) do
    local group = phases.group(entry)
    count, last = count + (group == last and 0 or 1), group
    numbers[position] = count
  end
  return function(position)
    return ("Phase %d of %d (%s)"):format(numbers[position], count, phases.name(list[position]))
  end
end

return phases
