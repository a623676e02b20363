-- Reads a release and stores nothing: for `render`, and to learn what another Deployment will apply. An unfinished
-- draft waits in a memo. If that is lost, the release is read again from the top.
local Attempt = require("services.attempt")
local Draft = require("engines.manifests.draft")
local failures = require("lib.failures")
local inventory = require("engines.manifests.inventory")
local ownership = require("engines.manifests.ownership")
local phases = require("engines.manifests.phases")
local site_hooks = require("services.hooks")
local step = require("lib.step")
local tables = require("lib.tables")

local preview = {}

local GOOD_FOR = 60 -- seconds, since a branch may move

---Only a Deployment's own attempt starts a Job. So outside `render`, a kustomization is a release that cannot be read.
---@type Build
local function build_locally(rt, _, folder)
  ---@cast rt StageRuntime
  if not rt.kustomize then
    step.fail(failures.config(("%s has a kustomization, which only an attempt or `render` builds"):format(folder)))
  end
  local output = step.need(rt.kustomize(folder))
  return function()
    return output
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param entry InventoryEntry
---@param json string
---@return Object
local function as_shown(rt, attempt, entry, json)
  local object = ownership.mark(rt, attempt, entry, assert(rt.json.decode(json)))
  for key, value in pairs(inventory.group_kind(entry) == "Secret" and tables.dig(object, "data") or {}) do
    object.data[key] = rt.secret.wrap(tostring(value))
  end
  return object
end

---The objects in the order of the rollout. Each stays JSON until it is printed, since a whole release as tables could
---take more memory than policy has.
---@param rt Runtime
---@param attempt Attempt
---@return Shown[] objects
---@return nil failure
---@return table<Shown, string> headings one at each phase
function preview.objects(rt, attempt)
  local memo = "manifests/render/" .. ownership.name_of(attempt)
  local work = rt.memo.get(memo) or { draft = Draft.open(rt, attempt, nil, build_locally), texts = {} }
  rt.memo.set(memo, nil)
  local is_complete = work.draft:read(rt, attempt, function(entry, json)
    work.texts[entry] = json
  end)
  if not is_complete then
    rt.memo.set(memo, work, GOOD_FOR)
    step.fail({ kind = "InProgress", retryable = true, message = "reading the manifests" })
  end
  for _, warning in ipairs(work.draft:warnings()) do
    attempt:warn(warning.reason, warning.message)
  end
  local entries, objects, headings = inventory.active(work.draft.entries), {}, {}
  local title = phases.titles(entries)
  for index, entry in ipairs(entries) do
    objects[index] = function()
      return as_shown(rt, attempt, entry, work.texts[entry])
    end
    if index == 1 or title(index) ~= title(index - 1) then
      headings[objects[index]] = title(index)
    end
  end
  return objects, nil, headings
end

---Which objects another Deployment will apply once it starts, which may be hours from now. Its release is read with its
---own credentials and values.
---@param rt Runtime
---@param current Settings
---@param sibling Deployment
---@param budget Budget shared by all that one reconcile reads
---@return Listing? listing nil while it is being read; it has no keys if the release cannot be read
function preview.forecast(rt, current, sibling, budget)
  local memo = ("manifests/forecast/%s/%d"):format(sibling.metadata.uid, sibling.metadata.generation)
  local known = rt.memo.get(memo) or {}
  if known.listing or budget:is_spent() then
    return known.listing
  end
  budget:spend()
  rt.memo.set(memo, nil)
  local progress, failure = site_hooks.guard(rt, function()
    local attempt = Attempt.new(rt, sibling, current)
    local draft = known.draft or Draft.open(rt, attempt, nil, build_locally)
    local is_complete = draft:read(rt, attempt, function(entry)
      budget:spend(entry.size)
    end)
    return is_complete and { listing = { keys = inventory.keys(draft.entries), account = attempt:account() } }
      or { draft = draft }
  end)
  local is_unreadable = failure
    and failure.kind ~= "InProgress"
    and (not failure.retryable or failure.kind == "NotFound")
  progress = progress or { listing = is_unreadable and {} or nil }
  rt.memo.set(memo, progress, GOOD_FOR)
  return progress.listing
end

return preview
