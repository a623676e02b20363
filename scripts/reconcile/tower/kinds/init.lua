-- The table of kinds, which the reconciler reads and from which tools/tower-crds.lua makes the CRDs.
local fields = require("reconcile.tower.kinds.fields")
local tables = require("lib.tables")

local kinds = {
  GROUP = "tower.ansible.com",
  API_VERSION = "tower.ansible.com/v1alpha1",
  ---@type TowerKind[]
  all = {},
  ---@type table<string, TowerKind>
  by_name = {},
  ---@type table<string, TowerKind>
  by_module = {},
  ---@type table<string, TowerKind>
  by_endpoint = {},
}

local WRITTEN = tables.concat(
  require("reconcile.tower.kinds.access"),
  require("reconcile.tower.kinds.inventories"),
  require("reconcile.tower.kinds.jobs"),
  require("reconcile.tower.kinds.system")
)

for index, written in ipairs(WRITTEN) do
  local key = written.key or {}
  local entry = tables.merge({
    plural = written.kind:lower() .. "s",
    modules = { (written.kind:gsub("(%l)(%u)", "%1_%2"):lower()) },
    handler = "object",
    key = key,
    name = key[1],
    states = { "present", "absent", "exists" },
    aliases = {},
    steps = {},
  }, written, { required = tables.concat({ key[1] }, written.required) })
  local state = fields.text(("One of %s."):format(table.concat(entry.states, ", ")), fields.STEERS)
  entry.fields = tables.merge(entry.fields, { state = state })
  kinds.all[index], kinds.by_name[entry.kind] = entry, entry
  for _, module in ipairs(entry.modules) do
    kinds.by_module[module] = entry
  end
  if entry.endpoint then
    kinds.by_endpoint[entry.endpoint] = kinds.by_endpoint[entry.endpoint] or entry
  end
end

---Whether a resource of that kind may describe something at that endpoint.
---@param entry TowerKind
---@param endpoint string
---@return boolean
function kinds.provides(entry, endpoint)
  return entry.kind == "Module"
    or entry.endpoint == endpoint
    or (entry.unified == true and endpoint == "unified_job_templates")
    or (entry.fields.workflow_nodes ~= nil and endpoint == "workflow_job_template_nodes")
end

return kinds
