-- The approval that a workflow's node waits for in place of running a template.
local config = require("reconcile.tower.config")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local approval = {}

---@param ctx TowerContext
---@param node table
function approval.apply(ctx, node)
  local written = ctx.config.approval_node
  if not written then
    return
  end
  local description, timeout = tables.dig(written, "description"), tables.dig(written, "timeout")
  local wanted = {
    name = text.given(written.name),
    description = description and text.trim(tostring(description)),
    timeout = timeout and math.tointeger(tonumber(timeout) or 0.5),
  }
  if not wanted.name or (timeout and not wanted.timeout) then
    config.invalid("approval_node needs a name, and its timeout must be a whole number")
  end
  if tables.dig(node, "summary_fields", "unified_job_template", "unified_job_type") == "workflow_approval" then
    local path = ("workflow_approval_templates/%d/"):format(node.unified_job_template)
    local stored = step.need(ctx.awx:get(path))
    if tables.equal(stored, tables.merge(stored, wanted)) then
      return
    end
    step.need(ctx.awx:patch(path, wanted))
  else
    step.need(ctx.awx:post(("workflow_job_template_nodes/%d/create_approval_template/"):format(node.id), wanted))
  end
  table.insert(ctx.writes, "set approval_node")
end

return approval
