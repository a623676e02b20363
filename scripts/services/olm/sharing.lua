-- The other Deployments that share an installation. An annotation on it names them, so only an account that may write
-- to it can pin its version. What they want is read from their specs, so an edit or a deletion takes effect at once.
local KIND = require("lib.deployment_kind")
local blockers = require("services.olm.blockers")
local phases = require("lib.phases")
local refusals = require("lib.refusals")
local step = require("lib.step")
local tables = require("lib.tables")
local wanted = require("services.olm.wanted")

local check = step.check

---@class Sharer
---@field key string namespace/name of the Deployment
---@field operator WantedOperator
---@field is_pending boolean and not suspended
---@field is_foreign boolean in another namespace, so its spec is not to be quoted

local sharing = {}

local WANTED_BY = "techzone.ibm.com/wanted-by"

---@param install Install
---@return string
local function own_key(install)
  return install.attempt.namespace .. "/" .. install.attempt.name
end

---@param object Object
---@return string[]
local function keys_on(object)
  local keys = {}
  for key in (tables.dig(object, "metadata", "annotations", WANTED_BY) or ""):gmatch("[%w.-]+/[%w.-]+") do
    keys[#keys + 1] = key
  end
  return keys
end

---@param install Install
---@param object Object
---@return boolean
function sharing.has_claim(install, object)
  return tables.index_of(keys_on(object), own_key(install)) ~= nil
end

---Tells which of a Deployment's entries an object serves: the one for its package and namespace, else any for its
---package.
---@param object Object a Subscription or a ClusterExtension
---@return fun(operator: WantedOperator, all: WantedOperator[]): boolean
local function served_by(object)
  local package = object.spec.name or tables.dig(object, "spec", "source", "catalog", "packageName")
  local home = object.metadata.namespace or object.spec.namespace
  return function(operator, all)
    for _, other in ipairs(all) do
      if other.package == package and other.namespace == home then
        return other == operator
      end
    end
    return operator.package == package
  end
end

---@param install Install
---@param object Object
---@param is_served? fun(operator: WantedOperator, all: WantedOperator[]): boolean
---@return Sharer[] sharers in the order in which they came, without the entry that asks
function sharing.others(install, object, is_served)
  is_served = is_served or served_by(object)
  local sharers = {}
  for _, key in ipairs(keys_on(object)) do
    local namespace, name = key:match("(.*)/(.*)")
    local deployment, failure = install.rt.kube.cached(tables.merge(KIND, { namespace = namespace, name = name }))
    check(failure and failure.retryable and failure or nil)
    ---@cast deployment Deployment?
    local operators = deployment and not deployment.metadata.deletionTimestamp and wanted.of(deployment) or {}
    for index, operator in ipairs(operators) do
      if is_served(operator, operators) and not (key == own_key(install) and index == install.index) then
        sharers[#sharers + 1] = {
          key = key,
          operator = operator,
          is_pending = phases.of(assert(deployment).status) == "Pending" and not assert(deployment).spec.suspend,
          is_foreign = namespace ~= install.attempt.namespace,
        }
      end
    end
  end
  return sharers
end

---The annotation that names this Deployment and those that still share the installation.
---@param install Install
---@param others? Sharer[]
---@return table<string, string>
function sharing.claim(install, others)
  local keys, seen = {}, {}
  for _, sharer in ipairs(tables.concat(others, { { key = own_key(install) } })) do
    keys[#keys + 1] = not seen[sharer.key] and sharer.key or nil
    seen[sharer.key] = true
  end
  return { [WANTED_BY] = table.concat(keys, ",") }
end

---Adds this Deployment to the sharers, if it has a version or a config that they must respect. An account that may not
---write the annotation still uses the installation, with a warning.
---@param install Install
---@param object Object
---@param others Sharer[]
function sharing.join(install, object, others)
  local operator = install.operator
  if not (operator.pin or operator.config or operator.catalogImage) or sharing.has_claim(install, object) then
    return
  end
  local failure = step.failure_of(install.patch, install, object, sharing.claim(install, others))
  if refusals.is_forbidden(failure) then
    install:warn(("The account may not patch the %s, so other Deployments may change it."):format(object.kind))
    return
  end
  check(failure)
  blockers.wait("Joining", ("Sharing %s %s."):format(object.kind, object.metadata.name))
end

---Refuses the entry. A spec in another namespace is not quoted, since the account could put any name in the annotation.
---@param sharer Sharer
---@param theirs string
---@param ours string
function sharing.conflict(sharer, theirs, ours)
  local message = "Deployment %s shares it and wants %s, while this one wants %s."
  local hint = ("Make the two agree, or take the operator out of %s. Then rerun."):format(sharer.key)
  blockers.refuse("Conflict", message:format(sharer.key, sharer.is_foreign and "something else" or theirs, ours), hint)
end

---The bundles that every sharer accepts. The entry is refused if there are none.
---@param bundles Bundle[] at least one
---@param others Sharer[]
---@param ours string what the entry wants, for the message
---@return Bundle[]
function sharing.agreed(bundles, others, ours)
  for _, other in ipairs(others) do
    bundles = wanted.accepted(other.operator, bundles)
    if not bundles[1] then
      sharing.conflict(other, assert(other.operator.pin), ours)
    end
  end
  return bundles
end

---Refuses a channel or a catalog other than that of a sharer that is still installing: each would undo the other's.
---@param install Install
---@param others Sharer[]
function sharing.check_source(install, others)
  for _, other in ipairs(others) do
    for _, field in ipairs(other.is_pending and { "channel", "catalog", "catalogNamespace", "catalogImage" } or {}) do
      local theirs, ours = other.operator[field], install.operator[field]
      if theirs and ours and theirs ~= ours then
        sharing.conflict(other, field .. " " .. theirs, field .. " " .. ours)
      end
    end
  end
end

return sharing
