-- Helm's and Argo CD's hooks and sync waves, as an object's place in the rollout. What we cannot run is refused.
local annotations = require("engines.manifests.annotations")
local entries = require("engines.manifests.entries")
local keep = require("lib.keep")
local tables = require("lib.tables")
local text = require("lib.text")

---@class Hook
---@field renew? boolean each attempt deletes the one before, and makes it again
---@field succeeded? boolean it is deleted after the attempt, if it has succeeded
---@field failed? boolean or if it has failed
---@field once? boolean it is only for an install
---@field alone? boolean nothing else starts until it has ended

local hooks = {}

hooks.HINT = ("Mend the annotation, take the object out, or annotate it %s: Skip."):format(annotations.ARGO_HOOK)

local PRE, MAIN, POST = -1, 0, 1

-- For each hook, its stage in an install and in an upgrade. One with neither is not meant for a rollout.
local HELM = {
  ["pre-install"] = { install = PRE },
  ["post-install"] = { install = POST },
  ["pre-upgrade"] = { upgrade = PRE },
  ["post-upgrade"] = { upgrade = POST },
  ["pre-rollback"] = {},
  ["post-rollback"] = {},
  ["test"] = {},
  ["test-success"] = {},
  ["test-failure"] = {},
}
local ARGO = {
  presync = { install = PRE, upgrade = PRE },
  sync = { install = MAIN, upgrade = MAIN },
  postsync = { install = POST, upgrade = POST },
  skip = {},
}
local DELETE_POLICIES = { beforehookcreation = "renew", hooksucceeded = "succeeded", hookfailed = "failed" }

-- Deleting one of these takes along what no release lists.
local HOLDS_DATA =
  tables.set("Namespace CustomResourceDefinition.apiextensions.k8s.io PersistentVolume PersistentVolumeClaim")

---Whether it does its work once and ends, as a Job, a PipelineRun or a Workflow does.
---@param entry InventoryEntry
---@return boolean
function hooks.is_run(entry)
  local kind = entry.kind
  if entries.is_built_in(entry) then
    return kind == "Job" or kind == "Pod"
  end
  return (kind:find("Job$") or kind:find("Run$") or kind:find("Workflow$")) ~= nil
end

---@param object Object
---@param annotation string
---@return string[]
local function items(object, annotation)
  local found = {}
  for item in (annotations.get(object, annotation) or ""):gmatch("[^,]+") do
    found[#found + 1] = text.given(text.trim(item))
  end
  return found
end

---As in Argo CD, its own annotation wins, and Helm 2's crd-install is an object like any other.
---@param object Object
---@return string[] names
---@return string annotation
local function hooks_of(object)
  local argo, helm = items(object, annotations.ARGO_HOOK), items(object, annotations.HELM_HOOK)
  if argo[1] then
    return argo, annotations.ARGO_HOOK
  end
  return (helm[1] == "crd-install" and not helm[2]) and {} or helm, annotations.HELM_HOOK
end

---@param object Object
---@return boolean
function hooks.is_hook(object)
  return text.given(annotations.get(object, annotations.ARGO_HOOK) or annotations.get(object, annotations.HELM_HOOK))
    ~= nil
end

---@param attempt Attempt
---@return "install"|"upgrade"
function hooks.event(attempt)
  return tables.dig(attempt.deployment, "status", "installedRelease") and "upgrade" or "install"
end

---Whether a hook's delete policy may remove it.
---@param entry InventoryEntry
---@param live? Object
---@return boolean
function hooks.may_delete(entry, live)
  local is_kept = HOLDS_DATA[entries.group_kind(entry)] or entry.keep or (live and keep.mark(live))
  return hooks.is_run(entry) or not is_kept
end

---@param object Object
---@return Hook? hook
---@return string? problem
local function delete_policy(object)
  local hook = {}
  for _, annotation in ipairs({ annotations.ARGO_DELETE_POLICY, annotations.HELM_DELETE_POLICY }) do
    for _, name in ipairs(items(object, annotation)) do
      local field = DELETE_POLICIES[name:lower():gsub("-", "")]
      if not field then
        return nil, ("%s: %s is not a delete policy"):format(annotation, name)
      end
      hook[field] = true
    end
  end
  return hook
end

---Fills in the entry's `wave`, and for a hook its `stage` and `hook`, or `idle`.
---@param entry InventoryEntry
---@param object Object
---@param event "install"|"upgrade"
---@return string? problem
function hooks.place(entry, object, event)
  local names, annotation = hooks_of(object)
  local known, runs = annotation == annotations.ARGO_HOOK and ARGO or HELM, hooks.is_run(entry)
  local recurs = false
  local weight = names[1] and annotations.get(object, annotations.HELM_WEIGHT)
  entry.wave = math.tointeger(tonumber(annotations.get(object, annotations.SYNC_WAVE) or weight or ""))
  for _, name in ipairs(names) do
    local stages = known[name:lower()]
    local stage = stages and stages[event]
    if not stages then
      return ("%s: %s is a hook that the manifests engine does not run"):format(annotation, name)
    elseif stage and stage ~= (entry.stage or stage) and runs then
      return ("%s: %s would run it twice in one %s"):format(annotation, table.concat(names, ","), event)
    end
    entry.stage = stage and math.min(stage, entry.stage or stage) or entry.stage
    recurs = recurs or stages.upgrade ~= nil
  end
  if not entry.stage then
    local other = known[(names[1] or ""):lower()] or {} -- what another attempt left is removed in that one's order
    entry.idle, entry.stage = names[1] and table.concat(names, ","), other.install or other.upgrade
    return nil
  end
  local hook, problem = delete_policy(object)
  if hook then -- anything but a run may hold data, so it is made anew only where its author asks that of each upgrade
    hook.renew, hook.alone = runs or (recurs and hook.renew) or nil, known == HELM and runs or nil
    hook.once = not recurs or nil
  end
  entry.hook = hook
  return problem
end

---Names what a hook's author might expect, and does not happen.
---@param list InventoryEntry[]
---@param event "install"|"upgrade"
---@return Warning[]
function hooks.warnings(list, event)
  local idle, staying, warnings = {}, {}, {}
  for _, entry in ipairs(list) do
    local is_to_go = entry.hook and (entry.hook.succeeded or entry.hook.failed)
    idle[#idle + 1] = entry.idle and ("%s (%s)"):format(entries.title(entry), entry.idle)
    staying[#staying + 1] = is_to_go and not hooks.may_delete(entry) and entries.title(entry) or nil
  end
  if idle[1] then
    local message = ("These hooks are not for an %s, and do not run: %s."):format(event, text.listing(idle, 10))
    table.insert(warnings, { reason = "HookNotRun", message = message })
  end
  if staying[1] then
    local message = "These hooks stay despite their delete policy, since they hold data or are marked to be kept: %s."
    table.insert(warnings, { reason = "HookKept", message = message:format(text.listing(staying, 10)) })
  end
  return warnings
end

return hooks
