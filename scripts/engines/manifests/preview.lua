-- What `render` shows: the objects in the order of the rollout, with a heading at each phase.
local Draft = require("engines.manifests.draft")
local entries = require("engines.manifests.entries")
local ownership = require("engines.manifests.ownership")
local phases = require("engines.manifests.phases")
local tables = require("lib.tables")

---Objects wait as JSON, since a whole release as tables could take more memory than policy has.
---@alias Preview { draft: Draft, texts: table<InventoryEntry, string> }

---@type Preview?
local unfinished

---@param rt Runtime
---@param attempt Attempt
---@param entry InventoryEntry
---@param json string
---@return Object
local function as_shown(rt, attempt, entry, json)
  local object = ownership.mark(rt, attempt, entry, assert(rt.json.decode(json)))
  for key, value in pairs(entries.group_kind(entry) == "Secret" and tables.dig(object, "data") or {}) do
    object.data[key] = rt.secret.wrap(tostring(value))
  end
  return object
end

---@param rt Runtime
---@param attempt Attempt
---@param work Preview
---@return Shown[] objects
---@return table<Shown, string> headings
local function in_order(rt, attempt, work)
  local list, objects, headings = entries.active(work.draft.entries), {}, {}
  local title = phases.titles(list)
  for index, entry in ipairs(list) do
    objects[index] = function()
      return as_shown(rt, attempt, entry, work.texts[entry])
    end
    if index == 1 or phases.group(entry) ~= phases.group(list[index - 1]) then
      headings[objects[index]] = title(index)
    end
  end
  return objects, headings
end

---@param rt Runtime
---@param attempt Attempt
---@return Shown[]? objects
---@return Failure? failure InProgress asks for another call
---@return table<Shown, string>? headings
return function(rt, attempt)
  local work, release, failure = unfinished, attempt:release()
  unfinished = nil
  if release and not work then
    local draft
    draft, failure = Draft.open(rt, attempt, release)
    work = draft and { draft = draft, texts = {} }
  end
  if not (release and work) then
    return nil, failure
  end
  local is_complete, problem = work.draft:read_on(rt, attempt, release, function(entry, json)
    work.texts[entry] = json
  end)
  if not is_complete and not problem then
    unfinished = work
    return nil, { kind = "InProgress", retryable = true, message = "reading the manifests" }
  end
  problem = problem or work.draft:arrange(rt, attempt)
  if problem then
    return nil, problem
  end
  for _, warning in ipairs(work.draft:warnings()) do
    attempt:warn(warning.reason, warning.message)
  end
  local objects, headings = in_order(rt, attempt, work)
  return objects, nil, headings
end
