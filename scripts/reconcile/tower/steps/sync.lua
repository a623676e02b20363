-- A project's sync with its repository. The Project starts and follows it, and whatever needs its files waits for it.
local resources = require("reconcile.tower.resources")
local statuses = require("services.awx.statuses")
local step = require("lib.step")
local tables = require("lib.tables")

local sync = {}

local SHORTEST_RETRY = 60
local WAITING = 'Waiting for the project "%s" to sync'

---Only a write that changes the project or the playbook has to wait, so a later sync disturbs nothing that is in place.
---@param ctx TowerContext
---@param wanted table
---@param object? table
function sync.await_project(ctx, wanted, object)
  for _, name in ipairs(tables.sorted_keys(ctx.found)) do
    local project = ctx.found[name]
    local is_in_place = object
      and object[name] == project.id
      and (wanted.playbook or object.playbook) == object.playbook
    if ctx.kind.fields[name].synced and not is_in_place and project.allow_override ~= true then
      resources.wake_on(ctx, "projects", "name", project.name)
      if statuses.ACTIVE[project.status] then
        step.wait(WAITING:format(project.name), 2, "ProjectSyncing")
      elseif project.status == "never updated" or (statuses.FAILED[project.status] and project.scm_revision == "") then
        step.wait(WAITING:format(project.name) .. "; its status is " .. project.status, 0, "ProjectSyncing")
      end
    end
  end
end

---@param ctx TowerContext
---@param project table
---@return boolean
local function is_due(ctx, project)
  local last, now = ctx.status.sync or {}, ctx.rt.time.now()
  local is_edited = last.generation ~= nil and last.generation ~= ctx.resource.metadata.generation
  if statuses.FAILED[project.status] and ctx.config.wait ~= false then
    local failed_at = ctx.rt.time.parse(last.failedAt or "")
    return is_edited or (failed_at ~= nil and now >= failed_at + math.max(ctx.period or 0, SHORTEST_RETRY))
  end
  return project.status == "never updated" or (is_edited and ctx.config.update_project == true)
end

---@param ctx TowerContext
---@param project table
function sync.apply(ctx, project)
  if (tables.dig(project, "scm_type") or "") == "" then
    return
  end
  local is_running = statuses.ACTIVE[project.status]
  if not is_running and is_due(ctx, project) then
    step.need(ctx.awx:post(("projects/%d/update/"):format(project.id)))
    table.insert(ctx.writes, "started a sync")
    is_running = true
  end
  local has_failed = not is_running and statuses.FAILED[project.status]
  local failed_at = tables.dig(ctx.status, "sync", "failedAt") or ctx.rt.time.format(ctx.rt.time.now())
  ctx.status.sync = { generation = ctx.resource.metadata.generation, failedAt = has_failed and failed_at or nil }
  if ctx.config.wait == false then
    return
  elseif has_failed then
    local message = 'The last sync of the project "%s" ended as %s; AWX has its output'
    step.fail({ kind = "ProjectSyncFailed", retryable = true, message = message:format(project.name, project.status) })
  elseif is_running and (not ctx.was_ready or ctx.writes[1]) then
    -- A Project waits only for a sync that follows its own change. It stays Ready during one that a job has started.
    step.wait(WAITING:format(project.name), math.max(ctx.config.interval or 1, 1), "ProjectSyncing")
  end
end

return sync
