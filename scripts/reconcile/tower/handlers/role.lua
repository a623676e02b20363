-- Grants. They are listed in `status.grants`, so that an edit revokes exactly those that have left the Role. Revocations
-- come first, and none waits for a grant or for another revocation.
local directory = require("reconcile.tower.directory")
local grants = require("reconcile.tower.grants")
local interest = require("reconcile.tower.interest")
local ownership = require("reconcile.tower.ownership")
local passes = require("reconcile.tower.pass")
local tables = require("lib.tables")
local twins = require("reconcile.tower.twins")

---What the other Roles say, by the key of a grant.
---@class TowerOtherRoles
---@field wanted table<string, true>
---@field made table<string, true> by a Role of the same namespace
---@field denied table<string, Object> the Role with `state: absent`

local handler = {}

---@param pass TowerPass
---@param about TowerGrant[]
---@return TowerOtherRoles? others
---@return Failure? failure
local function other_roles(pass, about)
  local roles, failure = directory.naming(pass, "roles", tables.sorted_keys(grants.by_key(about)))
  local others = { wanted = {}, made = {}, denied = {} }
  for _, role in ipairs(roles or {}) do
    local is_near = role.metadata.namespace == pass.resource.metadata.namespace
    for _, grant in ipairs(role.status.grants or {}) do
      local key, has_made = grants.key(grant), ownership.has_made(role, grant)
      -- Any tenant who can see a grant can list it. One who may also make it does so again after the revocation.
      others.wanted[key] = others.wanted[key] or is_near or has_made or nil
      others.made[key] = others.made[key] or (is_near and has_made)
    end
    for _, grant in ipairs(role.status.denied or {}) do
      others.denied[grants.key(grant)] = role
    end
  end
  return roles and others, failure
end

---Revokes those of the recorded grants that `stays` does not keep, unless another Role wants them.
---@param pass TowerPass
---@param stays fun(grant: TowerGrant): any
---@return Failure? first what could not be revoked is still in status
local function revoke_surplus(pass, stays)
  local left, others, first = {}, nil, nil
  for _, grant in ipairs(pass.status.grants or {}) do
    local failure
    if not stays(grant) then
      if not others then
        others, failure = other_roles(pass, pass.status.grants)
        if not others then
          return failure
        end
      end
      failure = not others.wanted[grants.key(grant)] and grants.revoke(pass, grant) or nil
    end
    left[#left + 1], first = (failure or stays(grant)) and grant or nil, first or failure
  end
  pass.status.grants = left[1] and left or nil
  return first
end

---Adds the wanted grants to status, and marks those that this Role is about to make.
---@param pass TowerPass
---@param wanted TowerGrant[]
---@return TowerGrant[] missing
---@return Failure? first
local function record(pass, wanted)
  local recorded, missing, others, first = grants.by_key(pass.status.grants), {}, nil, nil
  for _, grant in ipairs(wanted) do
    local key, is_held, failure = grants.key(grant), grants.is_held(pass, grant)
    if not (failure or others or (is_held and recorded[key])) then
      others, failure = other_roles(pass, wanted)
    end
    if not failure and not is_held and assert(others).denied[key] then
      failure = twins.conflict(assert(others).denied[key], "has state: absent for one of its grants, which is not made")
    elseif not failure then
      if not recorded[key] then
        recorded[key] = grant
        table.insert(tables.ensure(pass.status, "grants"), grant)
      end
      missing[#missing + 1] = not is_held and recorded[key] or nil
      if not is_held or tables.dig(others, "made", key) then
        recorded[key].creator = pass.resource.metadata.uid
      end
    end
    first = first or failure
  end
  return missing, first
end

---New grants are written to status first, so that a crash leaves no right that the Role would not take back.
---@param pass TowerPass
---@param wanted TowerGrant[]
---@return Failure? first
local function grant_all(pass, wanted)
  local known = #(pass.status.grants or {})
  local missing, first = record(pass, wanted)
  local unsaved = missing[1] and #pass.status.grants > known and passes.save(pass) or nil
  for _, grant in ipairs(unsaved and {} or missing) do
    local failure = grants.grant(pass, grant)
    if failure and (failure.unsent or not failure.retryable) then -- it has certainly not been made
      grant.creator = nil
    end
    first = first or failure
  end
  return unsaved or first
end

---@param pass TowerPass
---@param denied TowerGrant[]
---@return Failure? first
local function deny_all(pass, denied)
  local first
  for _, grant in ipairs(denied) do
    local failure = grants.revoke(pass, grant)
    first = first or failure
  end
  pass.status.denied = denied[1] and denied or nil
  return first
end

---@param pass TowerPass
---@return Failure?
function handler.apply(pass)
  local status, generation = pass.status, pass.resource.metadata.generation
  status.name = pass.config.role
  interest.listen(pass.resource, "endpoint", "roles") -- a role on a credential needs one in its organization first
  local wanted, problem = grants.wanted(pass)
  if not wanted then
    return problem
  end
  local is_absent, kept = pass.config.state == "absent", grants.by_key(tables.concat(wanted.sure, wanted.doubtful))
  local is_unedited = problem and status.grantsOf == generation -- then a name has changed in AWX, and nobody has left
  local failure = revoke_surplus(pass, function(grant)
    return not is_absent and (is_unedited or kept[grants.key(grant)])
  end)
  status.grantsOf = not failure and generation or nil
  if not is_absent then
    status.denied = nil
    local ungranted = grant_all(pass, wanted.is_too_large and {} or wanted.sure)
    return failure or problem or ungranted
  elseif problem and problem.reason == "WaitingForReference" then -- what does not exist holds no role
    table.insert(pass.notes, (problem.message:gsub("^Waiting for", "AWX lacks")))
    problem = nil
  end
  return deny_all(pass, wanted.is_too_large and {} or wanted.sure) or failure or problem
end

---@param pass TowerPass
---@return boolean
function handler.has_work(pass)
  local has_work, adopted = false, nil
  for _, grant in ipairs(pass.status.grants or {}) do
    has_work = has_work or ownership.may_delete(pass, grant)
    adopted = adopted or (not ownership.may_delete(pass, grant) and grant)
  end
  pass.notes[#pass.notes + 1] = adopted and ownership.refusal(pass, grants.title(adopted)).message or nil
  return has_work
end

---@param pass TowerPass
---@return Failure?
function handler.remove(pass)
  return revoke_surplus(pass, function(grant)
    return not ownership.may_delete(pass, grant)
  end)
end

return handler
