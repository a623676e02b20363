-- What an InstallPlan would install.
local csvs = require("services.olm.v0.csvs")
local tables = require("lib.tables")

---One bundle of a plan.
---@class PlanPart
---@field name string of its CSV
---@field public package? string a plan from a catalog without bundle images names only those of dependencies
---@field is_dependency? boolean the plan brings a Subscription along for it
---@field has_crds? boolean

---@param rt Runtime
---@param plan Object
---@return PlanPart[]
return function(rt, plan)
  local parts, by_name = {}, {}
  for index, name in ipairs(plan.spec.clusterServiceVersionNames) do
    parts[index] = { name = name }
    by_name[name] = parts[index]
  end
  for _, lookup in ipairs(tables.dig(plan, "status", "bundleLookups") or {}) do
    local part = by_name[lookup.identifier] or {}
    part.package = csvs.package_in(csvs.decode_properties(rt, lookup.properties))
  end
  for _, step in ipairs(tables.dig(plan, "status", "plan") or {}) do
    local part, resource = by_name[step.resolving] or {}, step.resource
    part.has_crds = part.has_crds or resource.kind == "CustomResourceDefinition"
    if resource.kind == "Subscription" then
      part.is_dependency = true
      part.package = part.package or tables.dig(rt.json.decode(resource.manifest or "{}"), "spec", "name")
    end
  end
  return parts
end
