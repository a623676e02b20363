-- The resources in an Organization's namespace that belong to it, and are deleted before it.
local address = require("services.awx.address")
local cascade = require("reconcile.tower.cascade")
local config = require("reconcile.tower.config")
local failures = require("lib.failures")
local interest = require("reconcile.tower.interest")
local neighbours = require("reconcile.tower.neighbours")
local ownership = require("reconcile.tower.ownership")
local passes = require("reconcile.tower.pass")
local references = require("reconcile.tower.references")
local tables = require("lib.tables")

local members = {}

---By what AWX said, or else by what the resource says.
---@param pass TowerPass
---@param other Object
---@return boolean
local function belongs(pass, other)
  local status = other.status
  if
    status.organizationId
    and (status.observedGeneration == other.metadata.generation or other.metadata.deletionTimestamp)
  then
    return address.is_same(status.host, pass.status.host) and status.organizationId == pass.status.id
  end
  local entry = config.entry(other)
  local written = entry and entry.handler == "object" and config.read(pass.rt, other, entry)
  local name = tables.dig(pass.config, "name") or pass.status.name
  return name ~= nil
    and tables.dig(written, "organization") == name
    and config.secret_name(other) == config.secret_name(pass.resource)
end

---None is deleted while the organization holds something that would outlast them, since it would then stay, but emptied.
---@param pass TowerPass
---@param organization table
---@param found Object[]
---@return Failure?
local function check_the_rest(pass, organization, found)
  local going = {}
  for _, member in ipairs(found) do
    if member.status.id and ownership.may_delete(passes.new(pass.rt, member), member.status) then
      going[references.key(member.status)] = true
    end
  end
  return cascade.check(pass, "organizations", organization, function(endpoint, object)
    return going[references.key(object)] or endpoint == "labels" -- a label goes with the last template that has it
  end)
end

---@param pass TowerPass of an Organization that is being deleted
---@param organization table
---@return Failure? failure a wait, while there are any
function members.delete(pass, organization)
  local namespace, found, remaining = pass.resource.metadata.namespace, {}, {}
  interest.listen(pass.resource, "namespace", namespace)
  local resources, failure = neighbours.list(pass, { namespace = namespace })
  for _, other in ipairs(resources or {}) do
    if belongs(pass, other) then
      table.insert(found, other)
      remaining[#remaining + 1] = not other.metadata.deletionTimestamp and other or nil
    end
  end
  failure = failure or (remaining[1] and check_the_rest(pass, organization, found))
  for _, member in ipairs(remaining) do
    failure = failure or failures.unless_absent(select(2, pass.rt.kube.delete(member)))
  end
  if failure or not found[1] then
    return failure
  end
  local message = ("Waiting for the resources in it to go, such as %s"):format(neighbours.title(found[1]))
  return failures.waiting(message, 5, "Deleting")
end

return members
