-- Which of a Deployment's revisions still matter, and when the others go.
local entries = require("engines.manifests.entries")
local revisions = require("engines.manifests.revisions")
local tables = require("lib.tables")

local retention = {}

local KEPT = 5

---False where status shows that the revision never got past its check, or that a later one has pruned. Status
---knows nothing of an inherited one, which is deleted once it has been pruned.
---@param attempt Attempt
---@param head RevisionHead
---@return boolean
function retention.may_have_objects(attempt, head)
  if head.is_inherited then
    return true
  end
  local status = attempt.deployment.status or {}
  for _, entry in ipairs(tables.concat(status.history, { { attempt = status.attempt or 1, run = status.run } })) do
    local run = entry.run or {}
    local has_not_begun = entry.attempt == head.attempt and (run.name ~= head.name or run.step == "check")
    if has_not_begun or (entry.attempt > head.attempt and entry.engine == "manifests" and run.pruned) then
      return false
    end
  end
  return true
end

---Deletes all but the latest revisions, and the parts of any that was never finished. An inventory stays for as long as
---only it knows of objects that may exist.
---@param rt Runtime
---@param attempt Attempt
---@param current? string a revision that stays, finished or not
---@return Failure?
function retention.sweep(rt, attempt, current)
  local lineage, failure = revisions.lineage(rt, attempt)
  local kept, newer = { current }, {}
  for _, head in ipairs(lineage and lineage.heads or {}) do
    local is_needed = head.is_inherited or (retention.may_have_objects(attempt, head) and not newer[head.digest])
    newer[head.digest] = newer[head.digest] or is_needed
    if head.name ~= current and #kept < KEPT then
      table.insert(kept, head.name)
    elseif head.name ~= current and not is_needed then
      failure = failure or revisions.delete(rt, head.name)
    end
  end
  return failure or revisions.delete_parts(rt, attempt, kept)
end

---Every object that some revision may have left in the cluster, as the newest such revision lists it.
---@param rt Runtime
---@param attempt Attempt
---@param heads RevisionHead[]
---@param staying? { name: string, entries: InventoryEntry[] } its objects are left out
---@return InventoryEntry[]? entries
---@return Failure? failure
function retention.left_behind(rt, attempt, heads, staying)
  local list, seen = {}, entries.keys(staying and staying.entries or {})
  local digests = { [staying and tables.dig(tables.find(heads, "name", staying.name), "digest") or ""] = true }
  for _, head in ipairs(heads) do
    if retention.may_have_objects(attempt, head) and not digests[head.digest] then
      local revision, failure = revisions.load(rt, attempt, head.name)
      if not revision then
        return nil, failure
      end
      digests[head.digest] = true
      for _, entry in ipairs(revision.entries) do
        local key = entries.key(entry)
        list[#list + 1], seen[key] = not seen[key] and entry or nil, true
      end
    end
  end
  return list
end

return retention
