-- A project's sync: the Project follows it, and what needs its files waits for it.
local failures = require("lib.failures")
local statuses = require("services.awx.statuses")
local tables = require("lib.tables")

local sync = {}

local SHORTEST_RETRY = 60

---@param project table
---@param seconds number
---@return Failure
local function syncing(project, seconds)
  return failures.waiting(('Waiting for the project "%s" to sync'):format(project.name), seconds, "ProjectSyncing")
end

---Only a write that names a file has to wait, so a later sync disturbs nothing that is in place.
---@param pass TowerPass
---@param wanted table
---@param object? table
---@return Failure?
function sync.holds_up(pass, wanted, object)
  for name, project in pairs(pass.found) do
    local is_needed = pass.entry.fields[name].synced
      and not (object and object[name] == project.id and (wanted.playbook or object.playbook) == object.playbook)
    if is_needed and project.allow_override ~= true then
      if statuses.ACTIVE[project.status] then
        return syncing(project, 2)
      elseif project.status == "never updated" or (statuses.FAILED[project.status] and project.scm_revision == "") then
        local failure = syncing(project, 0)
        return tables.merge(failure, { message = ("%s; its status is %s"):format(failure.message, project.status) })
      end
    end
  end
end

---@param pass TowerPass
---@param project table
---@return boolean
local function is_due(pass, project)
  local last, now = pass.status.sync or {}, pass.rt.time.now()
  local is_edited = last.generation ~= nil and last.generation ~= pass.resource.metadata.generation
  if statuses.FAILED[project.status] and pass.config.wait ~= false then
    local failed_at = pass.rt.time.parse(last.failedAt or "")
    return is_edited or (failed_at ~= nil and now >= failed_at + math.max(pass.period or 0, SHORTEST_RETRY))
  end
  return project.status == "never updated" or (is_edited and pass.config.update_project == true)
end

---@param pass TowerPass
---@param project table
---@return Failure?
function sync.apply(pass, project)
  if (tables.dig(project, "scm_type") or "") == "" then
    return nil
  end
  local last = pass.status.sync or {}
  local is_under_way = statuses.ACTIVE[project.status]
  if not is_under_way and is_due(pass, project) then
    local _, failure = pass.awx:post(("projects/%d/update/"):format(project.id))
    if failure then
      return failure
    end
    table.insert(pass.writes, "started a sync")
    is_under_way = true
  end
  local has_failed = not is_under_way and statuses.FAILED[project.status]
  pass.status.sync = {
    generation = pass.resource.metadata.generation,
    failedAt = has_failed and (last.failedAt or pass.rt.time.format(pass.rt.time.now())) or nil,
  }
  if pass.config.wait == false then
    return nil
  elseif has_failed then
    local message = ('The last sync of the project "%s" ended as %s; AWX has its output'):format(
      project.name,
      project.status
    )
    return { kind = "ProjectSyncFailed", retryable = true, message = message }
  elseif is_under_way and (not pass.was_ready or pass.writes[1]) then -- not one that a job has started
    return syncing(project, math.max(pass.config.interval or 1, 1))
  end
end

return sync
