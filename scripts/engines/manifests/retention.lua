-- Which of a Deployment's revisions still matter, and when the others go.
local revisions = require("engines.manifests.revisions")
local tables = require("lib.tables")

local retention = {}

local KEPT = 5

---False where status shows that the revision never got past its check, or that a later one has pruned.
---@param attempt Attempt
---@param head RevisionHead
---@return boolean
function retention.may_have_objects(attempt, head)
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
  local heads, failure = revisions.heads(rt, attempt)
  local kept, newer = { current }, {}
  for _, head in ipairs(heads or {}) do
    local is_needed = retention.may_have_objects(attempt, head) and not newer[head.digest]
    newer[head.digest] = newer[head.digest] or is_needed
    if head.name ~= current and #kept < KEPT then
      table.insert(kept, head.name)
    elseif head.name ~= current and not is_needed then
      failure = failure or revisions.delete(rt, head.name)
    end
  end
  return failure or revisions.delete_parts(rt, attempt, kept)
end

---@param rt Runtime
---@param attempt Attempt
---@param heads RevisionHead[]
---@return Failure?
function retention.delete_all(rt, attempt, heads)
  local failure = revisions.delete_parts(rt, attempt, {})
  for _, head in ipairs(heads) do
    failure = failure or revisions.delete(rt, head.name)
  end
  return failure
end

return retention
