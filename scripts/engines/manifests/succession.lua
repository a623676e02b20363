-- What becomes of the revisions that earlier Deployments of the same namespace and name have left. One that is restored
-- from a backup inherits them, and with them their objects. One that only reuses the name has applied none of that.
local Anchor = require("services.anchor")
local conditions = require("lib.conditions")
local revisions = require("engines.manifests.revisions")
local tables = require("lib.tables")

local succession = {}

---Some backup tools bring the status back themselves. Then it names a revision that another UID has stored.
---@param attempt Attempt
---@return table<string, true>
local function runs_in_status(attempt)
  local status, runs = attempt.deployment.status or {}, {}
  for _, entry in ipairs(tables.concat(status.history, { status })) do
    if entry.engine == "manifests" and tables.dig(entry, "run", "name") then
      runs[entry.run.name] = true
    end
  end
  return runs
end

---@param rt Runtime
---@param attempt Attempt
---@return Failure?
local function inherit_or_discard(rt, attempt)
  local is_restored, runs = conditions.find(attempt.deployment, "Restored") ~= nil, runs_in_status(attempt)
  local own, failure = revisions.lineage(rt, attempt)
  if not own or next(own.inherited) then
    return failure
  end
  local earlier
  earlier, failure = revisions.of_namesakes(rt, attempt, is_restored or (next(runs) ~= nil and not own.heads[1]))
  if not earlier or not next(earlier.inherited) then
    return failure
  end
  for _, head in ipairs(earlier.heads) do
    is_restored = is_restored or runs[head.name] == true
  end
  local uids = tables.sorted_keys(earlier.inherited)
  for _, uid in ipairs(uids) do
    failure = failure or Anchor.of(rt, attempt, "manifests", uid):remove()
  end
  return failure or (is_restored and revisions.inherit or revisions.delete_all)(rt, attempt, uids)
end

---A backup's revisions may come back later than the Deployment, so a restored one looks until its next attempt.
---@param rt Runtime
---@param attempt Attempt
---@return Failure?
function succession.catch_up(rt, attempt)
  return conditions.find(attempt.deployment, "Restored") and inherit_or_discard(rt, attempt) or nil
end

---A missing anchor is the sign that this UID has yet to settle what it inherits, so the anchor is made last.
---@param rt Runtime
---@param attempt Attempt
---@return Failure? failure
---@return boolean? is_about_the_anchor
function succession.settle(rt, attempt)
  local anchor = Anchor.of(rt, attempt, "manifests")
  local is_in_place, failure = anchor:is_in_place()
  failure = failure or (is_in_place and succession.catch_up or inherit_or_discard)(rt, attempt)
  if is_in_place or failure then
    return failure
  end
  return anchor:ensure(), true
end

return succession
