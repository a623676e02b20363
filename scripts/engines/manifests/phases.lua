-- The order in which objects are applied and removed: by the stage of hooks, then by sync wave, then by phase. Phases
-- are numbers, ten apart, so that a release can put its own between them.
local inventory = require("engines.manifests.inventory")
local tables = require("lib.tables")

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

local STAGE_NAMES = { [-1] = "pre-hooks, ", [1] = "post-hooks, " }
-- These groups run workloads, so their kinds are removed with the built-in ones.
local INSTALLERS = tables.set("operators.coreos.com olm.operatorframework.io apps.openshift.io")

---@param ref ObjectRef|Object
---@return integer
function phases.of_kind(ref)
  return BY_KIND[inventory.group_kind(ref)] or BY_NAME.deploy
end

---@param word string
---@return integer? phase
function phases.parse(word)
  return BY_NAME[word] or (word:find("^%d%d?%d?$") and math.tointeger(tonumber(word)) or nil)
end

---@param entry InventoryEntry
---@return string key of its stage and wave, which sorts in their order
local function wave_key(entry)
  return ("%d %010d"):format((entry.stage or 0) + 1, (entry.wave or 0) + phases.WAVES)
end

---Helm runs the hooks of one weight one at a time, in the order of their names.
---@param entry InventoryEntry
---@return string name "" unless it is such a hook
local function hook_key(entry)
  return entry.hook and entry.hook.alone and entry.name or ""
end

---@param entry InventoryEntry
---@return string|integer key the same for entries that are applied together
function phases.batch(entry)
  local is_plain = (entry.stage or 0) == 0 and (entry.wave or 0) == 0
  return is_plain and entry.phase or ("%s %d %s"):format(wave_key(entry), entry.phase, hook_key(entry))
end

---As in Argo CD, a Namespace or a CRD moves forward to the first wave that has an object which needs it.
---@param entries InventoryEntry[]
---@param crds table<string, Definition>
local function bring_forward(entries, crds)
  local namespaces = {}
  for _, entry in ipairs(entries) do
    if inventory.group_kind(entry) == "Namespace" then
      namespaces[entry.name] = entry
    end
  end
  for _, entry in ipairs(entries) do
    local crd = tables.dig(crds, inventory.group_kind(entry), "entry")
    for _, needed in ipairs(tables.concat({ crd }, { namespaces[entry.namespace] })) do
      if wave_key(entry) < wave_key(needed) then
        needed.stage, needed.wave = entry.stage, entry.wave
      end
    end
  end
end

---Within a phase, built-in kinds come first, because a workload may be the webhook or the installer of the others.
---Kinds that nothing defines yet come last.
---@param entries InventoryEntry[] sorted in place
---@param crds table<string, Definition> the release's own, by the kind that each defines
---@param undefined table<InventoryEntry, boolean>
function phases.sort(entries, crds, undefined)
  bring_forward(inventory.active(entries), crds)
  local ranks = {}
  for _, entry in ipairs(entries) do
    local tier = inventory.is_built_in(entry) and 0 or undefined[entry] and 2 or 1
    local batch = ("%s %03d %s"):format(wave_key(entry), entry.phase, hook_key(entry))
    ranks[entry] = ("%s %d %03d %05d"):format(batch, tier, phases.of_kind(entry), entry.slot)
  end
  table.sort(entries, function(a, b)
    return ranks[a] < ranks[b]
  end)
end

---Within a phase, custom resources go first, while the operator that clears their finalizers still runs. Volumes go
---after their claims.
---@param entry InventoryEntry
---@return string key the same for entries that are removed together; the highest goes first
function phases.removal_batch(entry)
  local is_custom = not (inventory.is_built_in(entry) or INSTALLERS[inventory.group(entry)])
  local tier = is_custom and 2 or inventory.group_kind(entry) == "PersistentVolume" and 0 or 1
  return ("%s %03d %d"):format(wave_key(entry), entry.phase, tier)
end

---@param entries InventoryEntry[] sorted in place
function phases.sort_for_removal(entries)
  local ranks = {}
  for position, entry in ipairs(entries) do
    ranks[entry] = ("%s %07d"):format(phases.removal_batch(entry), position)
  end
  table.sort(entries, function(a, b)
    return ranks[a] > ranks[b]
  end)
end

---@param entry InventoryEntry
---@return string name such as "crds" or "pre-hooks, wave 2, deploy"
function phases.name(entry)
  local wave = (entry.wave or 0) ~= 0 and ("wave %d, "):format(entry.wave) or ""
  return (STAGE_NAMES[entry.stage] or "") .. wave .. (NAMES[entry.phase / 10] or entry.phase)
end

---@param entries InventoryEntry[] in order
---@return fun(position: integer): string title such as "Phase 2 of 5 (crds)"
function phases.titles(entries)
  local numbers, count, last = {}, 0, nil
  for position, entry in ipairs(entries) do
    local batch = phases.batch(entry)
    count, last = count + (batch == last and 0 or 1), batch
    numbers[position] = count
  end
  return function(position)
    return ("Phase %d of %d (%s)"):format(numbers[position], count, phases.name(entries[position]))
  end
end

return phases
