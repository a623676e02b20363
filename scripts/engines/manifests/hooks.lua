-- Reads Helm's and Argo CD's hooks and sync waves into an object's entry. A hook that we cannot run is refused.
local annotations = require("engines.manifests.annotations")
local cascade = require("engines.manifests.cascade")
local failures = require("lib.failures")
local inventory = require("engines.manifests.inventory")
local keep = require("lib.keep")
local phases = require("engines.manifests.phases")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

---@class Hook
---@field renew? boolean each attempt deletes the earlier attempt's object, and creates it again
---@field succeeded? boolean it is deleted after the attempt, if it has succeeded
---@field failed? boolean it is deleted after the attempt, if it has failed
---@field once? boolean it is only for an install
---@field alone? boolean nothing else starts until it has ended

local hooks = {}

local HINT = ("Fix the annotation, take the object out, or annotate it %s: Skip."):format(annotations.ARGO_HOOK)
local PRE, MAIN, POST = -1, 0, 1

-- For each hook, its stage in an install, an upgrade and a rollback. One with none is not meant for a rollout.
local HELM = {
  ["pre-install"] = { install = PRE },
  ["post-install"] = { install = POST },
  ["pre-upgrade"] = { upgrade = PRE },
  ["post-upgrade"] = { upgrade = POST },
  ["pre-rollback"] = { rollback = PRE },
  ["post-rollback"] = { rollback = POST },
  ["test"] = {},
  ["test-success"] = {},
  ["test-failure"] = {},
}
local ARGO = {
  presync = { install = PRE, upgrade = PRE, rollback = PRE },
  sync = { install = MAIN, upgrade = MAIN, rollback = MAIN },
  postsync = { install = POST, upgrade = POST, rollback = POST },
  skip = {},
}
local DELETE_POLICIES = { beforehookcreation = "renew", hooksucceeded = "succeeded", hookfailed = "failed" }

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

---As in Argo CD, Argo's annotation wins over Helm's, and Helm 2's crd-install is no hook.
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

---Whether it may have `generateName` in place of a name. Each attempt then makes its own, so it must hold no state.
---@param object Object as it was written
---@return boolean
function hooks.may_generate_name(object)
  return hooks.is_hook(object)
    or (type(object.apiVersion) == "string" and type(object.kind) == "string" and inventory.is_run(object))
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
  return not (cascade.holds_data(entry) or entry.keep or (live and keep.mark(live)))
end

---@param title string
---@param annotation string
---@param problem string
local function refuse(title, annotation, problem)
  step.fail(failures.config(("%s: %s: %s"):format(title, annotation, problem), HINT))
end

---@param object Object
---@param title string
---@return Hook
local function delete_policy(object, title)
  local hook = {}
  for _, annotation in ipairs({ annotations.ARGO_DELETE_POLICY, annotations.HELM_DELETE_POLICY }) do
    for _, name in ipairs(items(object, annotation)) do
      local field = DELETE_POLICIES[name:lower():gsub("-", "")]
      if not field then
        refuse(title, annotation, name .. " is not a delete policy")
      end
      hook[field] = true
    end
  end
  return hook
end

---Fills in the entry's `wave` and `pinned`, and for a hook either `stage` and `hook`, or `idle`.
---@param entry InventoryEntry
---@param object Object
---@param event "install"|"upgrade"|"rollback"
---@param title string of the object, for a failure
function hooks.schedule(entry, object, event, title)
  local names, annotation = hooks_of(object)
  local known, is_run = annotation == annotations.ARGO_HOOK and ARGO or HELM, inventory.is_run(entry)
  local weight = names[1] and annotations.get(object, annotations.HELM_WEIGHT)
  entry.wave = math.tointeger(tonumber(annotations.get(object, annotations.SYNC_WAVE) or weight or ""))
  entry.pinned = annotations.get(object, annotations.PHASE) ~= nil or phases.stops_pods(object) or nil
  local recurs = false
  for _, name in ipairs(names) do
    local stages = known[name:lower()]
    local stage = stages and stages[event]
    if not stages then
      refuse(title, annotation, name .. " is a hook that the manifests engine does not run")
    elseif stage and stage ~= (entry.stage or stage) and is_run then
      refuse(title, annotation, ("%s would run it twice in one %s"):format(table.concat(names, ","), event))
    end
    entry.stage = stage and math.min(stage, entry.stage or stage) or entry.stage
    recurs = recurs or (stages.upgrade or stages.rollback) ~= nil
  end
  if entry.stage then
    local hook = delete_policy(object, title)
    -- Anything but a run may hold data, so it is recreated only if its author asks for that at each upgrade.
    hook.renew = is_run or (recurs and hook.renew) or nil
    hook.alone, hook.once = known == HELM and is_run or nil, not recurs or nil
    entry.hook = hook
  elseif names[1] then
    -- An earlier attempt may have run it, so it keeps that stage for the order of removal.
    local stages = known[names[1]:lower()]
    entry.idle, entry.stage = table.concat(names, ","), stages.install or stages.upgrade or stages.rollback
  end
end

---Names the hooks that do not run, and those that stay despite their delete policy.
---@param list InventoryEntry[]
---@param event "install"|"upgrade"|"rollback"
---@return Warning[]
function hooks.warnings(list, event)
  local idle, staying, warnings = {}, {}, {}
  for _, entry in ipairs(list) do
    local is_to_go = entry.hook and (entry.hook.succeeded or entry.hook.failed)
    idle[#idle + 1] = entry.idle and ("%s (%s)"):format(inventory.title(entry), entry.idle)
    staying[#staying + 1] = is_to_go and not hooks.may_delete(entry) and inventory.title(entry) or nil
  end
  if idle[1] then
    local occasion = (event == "rollback" and "a " or "an ") .. event
    local message = ("These hooks are not for %s, and do not run: %s."):format(occasion, text.listing(idle, 10))
    table.insert(warnings, { reason = "HookNotRun", message = message })
  end
  if staying[1] then
    local message = "These hooks stay despite their delete policy, since they hold data or are marked to be kept: %s."
    table.insert(warnings, { reason = "HookKept", message = message:format(text.listing(staying, 10)) })
  end
  return warnings
end

return hooks
