-- The marks by which people ask that an object outlive its release. A release is often written for another tool, so
-- that tool's mark counts too. Every mark stops both a prune and a deletion, since neither can be undone.
local tables = require("lib.tables")
local text = require("lib.text")

local keep = {}

-- `confirm` asks for an approval that only Argo CD could take.
local ARGO_OPTIONS = tables.set("prune=false delete=false prune=confirm delete=confirm")

---Each mark is a label or an annotation, with the values that ask to keep the object.
keep.MARKS = {
  { "annotations", "techzone.ibm.com/removal", tables.set("keep") },
  { "annotations", "helm.sh/resource-policy", tables.set("keep") },
  { "annotations", "argocd.argoproj.io/sync-options", ARGO_OPTIONS },
  { "annotations", "kustomize.toolkit.fluxcd.io/prune", tables.set("disabled") },
  { "labels", "kustomize.toolkit.fluxcd.io/prune", tables.set("disabled") },
}

---@param object Object
---@return string? mark such as "helm.sh/resource-policy: keep", if it has one
function keep.mark(object)
  for _, mark in ipairs(keep.MARKS) do
    local field, key, keeping = table.unpack(mark)
    for item in (text.given(tables.dig(object, "metadata", field, key)) or ""):gmatch("[^,]+") do
      if keeping[text.trim(item):lower()] then
        return ("%s: %s"):format(key, text.trim(item))
      end
    end
  end
end

return keep
