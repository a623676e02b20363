-- The order in which objects are applied and removed: by the stage of hooks, then by sync wave, then by phase. Phases
-- are numbers, ten apart, so that a release can put its own between them.
--
-- A batch is applied whole, and must be healthy before the next begins. A kind says nothing of what an object waits
-- for: a Job may patch a webhook configuration, and a claim may need a workload as its provisioner. So phases run
-- together in one batch, as with kubectl and Helm, except around those that the release itself has asked for.
local inventory = require("engines.manifests.inventory")
local tables = require("lib.tables")

local phases = {}

local ORDER = {
  { "namespaces", "Namespace" },
  {
    "policies",
    [[NetworkPolicy.networking.k8s.io PodDisruptionBudget.policy PriorityClass.scheduling.k8s.io ResourceQuota
      LimitRange RuntimeClass.node.k8s.io SecurityContextConstraints.security.openshift.io]],
  },
  { "identity", "ServiceAccount" },
  { "configuration", "Secret ConfigMap" },
  { "storage", "PersistentVolume PersistentVolumeClaim StorageClass.storage.k8s.io CSIDriver.storage.k8s.io" },
  { "crds", "CustomResourceDefinition.apiextensions.k8s.io" },
  { "roles", "ClusterRole.rbac.authorization.k8s.io Role.rbac.authorization.k8s.io" },
  { "bindings", "ClusterRoleBinding.rbac.authorization.k8s.io RoleBinding.rbac.authorization.k8s.io" },
  {
    "infrastructure",
    [[Service IngressClass.networking.k8s.io Issuer.cert-manager.io ClusterIssuer.cert-manager.io
      Certificate.cert-manager.io]],
  },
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
-- These name others of their phase.
local LAST_IN_PHASE = tables.set("PersistentVolumeClaim Certificate.cert-manager.io")
-- Later objects cannot exist without these, which get healthy with no help. So a batch ends with each.
local AWAITED = { [BY_NAME.namespaces] = true, [BY_NAME.crds] = true }
local MAKES_PODS = tables.set("* */* pods replicasets controllerrevisions")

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
---@param phase integer
---@return string|integer
local function key_at(entry, phase)
  local is_plain = (entry.stage or 0) == 0 and (entry.wave or 0) == 0
  return is_plain and phase or ("%s %d %s"):format(wave_key(entry), phase, hook_key(entry))
end

---@param entry InventoryEntry
---@return string|integer key the same for entries that are applied together
function phases.batch(entry)
  return key_at(entry, entry.batch or entry.phase)
end

---Objects of one phase may be sent side by side, unless their kinds have an order. Hooks and runs may not, since each
---starts work, nor may claims, which take the first volume that fits.
---@param entry InventoryEntry
---@return string|false key the same for those that may
function phases.group(entry)
  local kind = inventory.group_kind(entry)
  if entry.hook or inventory.is_run(entry) or kind == "PersistentVolumeClaim" then
    return false
  end
  return ("%d %s"):format(entry.phase, inventory.is_built_in(entry) and phases.of_kind(entry) or kind)
end

---Whether an object may be passed over while the API server cannot take it yet. What a pod needs may not.
---@param entry InventoryEntry
---@return boolean
function phases.may_come_late(entry)
  return not inventory.is_built_in(entry) or phases.of_kind(entry) >= BY_NAME.deploy
end

---@param list any
---@return any[]
local function items(list)
  return type(list) == "table" and list or {}
end

---Whether it is a webhook configuration that stops every pod while its server is down, and so that server's own.
---@param object Object
---@return boolean
function phases.stops_pods(object)
  for _, webhook in ipairs(phases.of_kind(object) == BY_NAME.admission and items(object.webhooks) or {}) do
    local is_selective = false
    for _, field in ipairs({ "namespaceSelector", "objectSelector", "matchConditions" }) do
      is_selective = is_selective or next(items(tables.dig(webhook, field))) ~= nil
    end
    local lets_pass = is_selective or tables.dig(webhook, "failurePolicy") == "Ignore"
    for _, rule in ipairs(items(not lets_pass and tables.dig(webhook, "rules"))) do
      for _, resource in ipairs(items(tables.dig(rule, "resources"))) do
        if MAKES_PODS[resource] then
          return true
        end
      end
    end
  end
  return false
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

---A claim may bind only once a workload runs, so it moves behind the wait for its wave's CRDs. It stays if the release
---has put something between the two, which may mount it.
---@param entries InventoryEntry[]
local function move_claims_behind_crds(entries)
  local has_crds, has_pinned = {}, {}
  for _, entry in ipairs(entries) do
    if entry.phase >= BY_NAME.storage and entry.phase < BY_NAME.infrastructure then
      local wave = wave_key(entry)
      has_crds[wave], has_pinned[wave] = has_crds[wave] or entry.phase == BY_NAME.crds, has_pinned[wave] or entry.pinned
    end
  end
  for _, entry in ipairs(entries) do
    local wave = inventory.group_kind(entry) == "PersistentVolumeClaim" and not entry.pinned and wave_key(entry)
    entry.phase = has_crds[wave] and not has_pinned[wave] and BY_NAME.infrastructure or entry.phase
  end
end

---Gives `batch` to each entry whose phase joins the one before.
---@param entries InventoryEntry[] in order
local function join_phases(entries)
  local stands_alone = {}
  for _, entry in ipairs(entries) do
    local key = key_at(entry, entry.phase)
    stands_alone[key] = stands_alone[key] or entry.pinned or hook_key(entry) ~= ""
  end
  for position = 2, #entries do
    local before, entry = entries[position - 1], entries[position]
    local key_before, key = key_at(before, before.phase), key_at(entry, entry.phase)
    if key == key_before then
      entry.batch = before.batch
    elseif not (stands_alone[key] or stands_alone[key_before] or AWAITED[before.phase]) then
      entry.batch = wave_key(entry) == wave_key(before) and (before.batch or before.phase) or nil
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
  move_claims_behind_crds(inventory.active(entries))
  local ranks = {}
  for _, entry in ipairs(entries) do
    local tier = inventory.is_built_in(entry) and 0 or undefined[entry] and 2 or 1
    local batch = ("%s %03d %s"):format(wave_key(entry), entry.phase, hook_key(entry))
    local of_kind = phases.of_kind(entry) + (LAST_IN_PHASE[inventory.group_kind(entry)] and 1 or 0)
    ranks[entry] = ("%s %d %03d %05d"):format(batch, tier, of_kind, entry.slot)
  end
  table.sort(entries, function(a, b)
    return ranks[a] < ranks[b]
  end)
  join_phases(inventory.active(entries))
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
    local key = key_at(entry, entry.phase)
    count, last = count + (key == last and 0 or 1), key
    numbers[position] = count
  end
  return function(position)
    return ("Phase %d of %d (%s)"):format(numbers[position], count, phases.name(entries[position]))
  end
end

return phases
