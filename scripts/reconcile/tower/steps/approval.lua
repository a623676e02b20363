-- The approval that a workflow's node waits for in place of running a template.
local config = require("reconcile.tower.config")
local tables = require("lib.tables")
local text = require("lib.text")

local approval = {}

---@param pass TowerPass
---@param node table
---@return Failure?
function approval.apply(pass, node)
  local written = pass.config.approval_node
  if not written then
    return nil
  end
  local wanted = {
    name = text.given(written.name),
    description = tables.dig(written, "description"),
    timeout = tables.dig(written, "timeout") and math.tointeger(tonumber(written.timeout) or 0.5),
  }
  if not wanted.name or (tables.dig(written, "timeout") and not wanted.timeout) then
    return select(2, config.invalid("approval_node needs a name, and its timeout must be a whole number"))
  end
  local path, stored, failure = nil, nil, nil
  if tables.dig(node, "summary_fields", "unified_job_template", "unified_job_type") == "workflow_approval" then
    path = ("workflow_approval_templates/%d/"):format(node.unified_job_template)
    stored, failure = pass.awx:get(path)
  end
  wanted.description = wanted.description and text.trim(tostring(wanted.description))
  if failure or (stored and tables.equal(stored, tables.merge(stored, wanted))) then
    return failure
  end
  path = path or ("workflow_job_template_nodes/%d/create_approval_template/"):format(node.id)
  failure = select(2, pass.awx:call(stored and "PATCH" or "POST", path, { json = wanted }))
  pass.writes[#pass.writes + 1] = not failure and "set approval_node" or nil
  return failure
end

return approval
