-- Decides which differences from the release are drift, and which of those may be put back. It goes by who wrote them:
--
--   A controller          It is that controller's now, as replicas are an autoscaler's. That is no drift.
--   A person, or nobody   That is drift, unless a dry run shows that an apply would leave it as it is.
--   A generic client      The same, but it is put back only once. If it changes again, a controller may be at work.
--   Anything else         That is drift. It may be a controller's, so it is never put back.
local annotations = require("engines.manifests.annotations")
local differences = require("engines.manifests.differences")
local names = require("lib.names")
local tables = require("lib.tables")

local compare = {}

-- Digests of the fields that were put back after a generic client. The next rollout's apply drops it.
local PUT_BACK = "techzone.ibm.com/put-back"

---@param rt Runtime
---@param wanted Object edited in place into the correction, which leaves alone what is not to be put back
---@param live Object with its managedFields
---@param applied? Object the result of a dry run
---@return string[] changed the paths of the fields to put back, with no value in them
---@return string[] contested those of the fields that are only reported
function compare.changed_fields(rt, wanted, live, applied)
  local changed, contested, put_back = {}, {}, tables.set(annotations.get(live, PUT_BACK) or "")
  if annotations.get(wanted, PUT_BACK) then
    wanted.metadata.annotations[PUT_BACK] = nil
  end
  for _, difference in ipairs(differences.find(rt, wanted, live, applied)) do
    local digest = difference.by == "client" and names.digest(rt, difference.id)
    if difference.by == "controller" then
      difference.leave()
    elseif difference.by == "unknown" or put_back[digest] then
      difference.leave()
      table.insert(contested, difference.path)
    elseif not (applied and difference.is_normalised) then
      table.insert(changed, difference.path)
      put_back = tables.merge(put_back, digest and { [digest] = true } or nil)
    end
  end
  if next(put_back) then
    tables.ensure(wanted.metadata, "annotations")[PUT_BACK] = table.concat(tables.sorted_keys(put_back), " ")
  end
  return changed, contested
end

return compare
