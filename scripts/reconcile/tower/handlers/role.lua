-- Roles. `status.grants` lists a Role's grants, so that an edit revokes exactly those that have left the spec.
-- Revocations come first. A grant that fails holds up no other: failures are collected, and the first is reported.
local conflicts = require("reconcile.tower.conflicts")
local grants = require("reconcile.tower.grants")
local resources = require("reconcile.tower.resources")
local step = require("lib.step")
local tables = require("lib.tables")

---What the other Roles say, by the key of a grant.
---@class TowerOtherRoles
---@field wanted table<string, boolean>
---@field created table<string, boolean> by a Role of the same namespace
---@field denied table<string, Object> the Role with `state: absent`

local handler = {}

---Runs a step, and adds its failure to a list.
---@param failed Failure[]
---@param call function
---@param ... any its arguments
---@return boolean succeeded
local function collect(failed, call, ...)
  local failure = step.failure_of(call, ...)
  failed[#failed + 1] = failure
  return not failure
end

---@param ctx TowerContext
---@param about TowerGrant[]
---@return TowerOtherRoles
local function other_roles(ctx, about)
  local others = { wanted = {}, created = {}, denied = {} }
  for _, role in ipairs(resources.describing(ctx, "roles", tables.sorted_keys(grants.by_key(about)))) do
    local is_near = role.metadata.namespace == ctx.resource.metadata.namespace
    for key, grant in pairs(grants.by_key(role.status.grants)) do
      -- Any tenant who can see a grant can list it in a Role. So a Role in another namespace keeps a grant from being
      -- revoked only if that Role created the grant.
      local has_created = grant.creator == role.metadata.uid
      others.wanted[key] = others.wanted[key] or is_near or has_created
      others.created[key] = others.created[key] or (is_near and has_created)
    end
    for key in pairs(grants.by_key(role.status.denied)) do
      others.denied[key] = role
    end
  end
  return others
end

---Drops from status the grants that `stays` does not keep, and revokes them unless another Role wants them.
---@param ctx TowerContext
---@param stays fun(grant: TowerGrant): any
---@param failed Failure[] a grant that could not be revoked stays in status
local function revoke_surplus(ctx, stays, failed)
  local left, others = {}, nil
  for _, grant in ipairs(ctx.status.grants or {}) do
    local is_left = stays(grant)
    if not is_left then
      others = others or other_roles(ctx, ctx.status.grants)
      is_left = not others.wanted[resources.grant_key(grant)] and not collect(failed, grants.revoke, ctx, grant)
    end
    left[#left + 1] = is_left and grant or nil
  end
  ctx.status.grants = left[1] and left or nil
end

---New grants are written to status first, so that a crash leaves no right that the Role would not take back.
---@param ctx TowerContext
---@param wanted TowerGrant[]
---@param failed Failure[]
local function grant_all(ctx, wanted, failed)
  local recorded, known, missing, others = grants.by_key(ctx.status.grants), #(ctx.status.grants or {}), {}, nil
  ---@param grant TowerGrant
  local function record(grant)
    local key, is_held = resources.grant_key(grant), grants.is_held(ctx, grant)
    if not (is_held and recorded[key]) then
      others = others or other_roles(ctx, wanted)
    end
    local denier = not is_held and tables.dig(others, "denied", key)
    if denier then
      conflicts.fail(ctx, denier, "has state: absent for one of its grants, which is not made")
    elseif not recorded[key] then
      recorded[key] = grant
      table.insert(tables.ensure(ctx.status, "grants"), grant)
    end
    missing[#missing + 1] = not is_held and recorded[key] or nil
    if not is_held or tables.dig(others, "created", key) then
      recorded[key].creator = ctx.resource.metadata.uid
    end
  end
  for _, grant in ipairs(wanted) do
    collect(failed, record, grant)
  end
  if missing[1] and #ctx.status.grants > known then
    ctx:save()
  end
  for _, grant in ipairs(missing) do
    collect(failed, grants.grant, ctx, grant)
  end
end

---@param ctx TowerContext
function handler.apply(ctx)
  local status, generation, failed = ctx.status, ctx.resource.metadata.generation, {}
  status.name = ctx.config.role
  local wanted, is_absent = grants.wanted(ctx), ctx.config.state == "absent"
  local problem, listed = wanted.problem, grants.by_key(tables.concat(wanted.sure, wanted.doubtful))
  -- If a name stops resolving though the spec is the same, it was renamed in AWX. That is no reason to revoke.
  local is_unedited = problem and status.grantsOf == generation
  collect(failed, revoke_surplus, ctx, function(grant)
    return not is_absent and (is_unedited or listed[resources.grant_key(grant)])
  end, failed)
  status.grantsOf = not failed[1] and generation or nil

  if is_absent and problem and problem.reason == "WaitingForReference" then
    -- A user, team or target that does not exist has no grant to revoke.
    table.insert(ctx.notes, (problem.message:gsub("^Waiting for", "AWX lacks")))
    problem = nil
  end
  status.denied = is_absent and wanted.sure[1] and wanted.sure or nil
  for _, grant in ipairs(status.denied or {}) do
    collect(failed, grants.revoke, ctx, grant)
  end
  failed[#failed + 1] = problem
  if not is_absent then
    grant_all(ctx, wanted.sure, failed)
  end
  step.check(failed[1])
end

---@param ctx TowerContext
---@return boolean
function handler.has_work(ctx)
  local has_work, adopted = false, nil
  for _, grant in ipairs(ctx.status.grants or {}) do
    has_work = has_work or ctx:may_delete(grant)
    adopted = adopted or (not ctx:may_delete(grant) and grant)
  end
  ctx.notes[#ctx.notes + 1] = adopted and ctx:refusal(grants.title(adopted)).message or nil
  return has_work
end

---@param ctx TowerContext
function handler.remove(ctx)
  local failed = {}
  revoke_surplus(ctx, function(grant)
    return not ctx:may_delete(grant)
  end, failed)
  step.check(failed[1])
end

return handler
