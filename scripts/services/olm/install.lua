-- One look at one entry of spec.operators. It reaches the cluster as the Deployment's service account.
local conditions = require("lib.conditions")
local hindrances = require("services.olm.hindrances")
local hooks = require("services.hooks")
local names = require("lib.names")
local refusals = require("lib.refusals")
local tables = require("lib.tables")

---@class Install
---@field rt Runtime
---@field kube Kube
---@field attempt Attempt
---@field operator WantedOperator
---@field index integer in spec.operators
---@field before? OperatorStatus what the last look of this attempt found for this very entry
---@field olm? "v0"|"v1" the one that has it, or is to install it
---@field home? string the namespace that it was found in
---@field bundle? Bundle what is installed
---@field warnings string[]
---@field lists table<string, table> what this reconcile has listed, for all the operators
---@field coming table<string, Installation[]> by package: the dependencies that the other operators' plans bring
local Install = {}
Install.__index = Install

local DEPRECATIONS = { "PackageDeprecated", "ChannelDeprecated", "BundleDeprecated" }

---@param rt Runtime
---@param attempt Attempt
---@param operators WantedOperator[]
---@return Install[]
function Install.each(rt, attempt, operators)
  local installs, lists, coming = {}, {}, {}
  for index, operator in ipairs(operators) do
    installs[index] = setmetatable({
      rt = rt,
      kube = rt.kube.as(attempt.namespace, attempt:account()),
      attempt = attempt,
      operator = operator,
      index = index,
      warnings = {},
      lists = lists,
      coming = coming,
    }, Install)
  end
  return installs
end

---Whether a Deployment created it.
---@param object Object
---@return boolean
function Install.is_managed(object)
  return tables.dig(object, "metadata", "labels", names.MANAGED_BY) == names.OPERATOR
end

---Whether the entry may move an installation to another version or channel.
---@param object Object a Subscription or a ClusterExtension
---@return boolean
function Install:may_upgrade(object)
  return Install.is_managed(object) or self.operator.force == true
end

---@param message string
function Install:warn(message)
  table.insert(self.warnings, message)
end

---@param object Object a Subscription or a ClusterExtension
function Install:warn_of_deprecation(object)
  for _, name in ipairs(DEPRECATIONS) do
    local condition = conditions.holding(object, name)
    if condition then
      self:warn(("%s%s."):format(name, hindrances.cause({ message = condition.message })))
    end
  end
end

---@param kind table
---@param query? table
---@return Object[]? objects
---@return Failure? failure
function Install:list(kind, query)
  query = tables.merge(kind, query)
  local key = self.rt.json.encode(query)
  self.lists[key] = self.lists[key] or { self.kube.list(query) }
  return self.lists[key][1], self.lists[key][2]
end

---Everywhere, or else in the operator's namespace.
---@param kind table
---@param query? table
---@return Object[]? objects
---@return Failure? failure
---@return boolean is_partial
function Install:list_widely(kind, query)
  local objects, failure = self:list(kind, query)
  if not refusals.is_forbidden(failure) then
    return objects, failure, false
  end
  objects, failure = self:list(kind, tables.merge(query, { namespace = self.operator.namespace }))
  return objects, failure, true
end

---Labels a new object and lets the site's `mutate` edit it. It gets no owner, so it outlives the Deployment.
---@param object Object
---@return Object? object
---@return Failure? failure
function Install:prepare(object)
  local metadata = object.metadata
  metadata.labels, metadata.annotations = tables.merge(metadata.labels), tables.merge(metadata.annotations)
  local failure = hooks.mutate(self.rt, self.attempt.deployment, object)
  metadata = object.metadata
  metadata.labels = tables.merge(metadata.labels, { [names.MANAGED_BY] = names.OPERATOR })
  metadata.annotations = next(metadata.annotations or {}) and metadata.annotations
  return not failure and object or nil, failure
end

---@param object Object
---@param options? WriteOptions
---@return Object? created
---@return Failure? failure
function Install:create(object, options)
  local prepared, failure = self:prepare(object)
  if not prepared then
    return nil, failure
  end
  local created, refusal = self.kube.create(prepared, options)
  return created, refusal
end

---@return Object
function Install:namespace_object()
  return { apiVersion = "v1", kind = "Namespace", metadata = { name = self.operator.namespace } }
end

---@return Failure?
function Install:create_namespace()
  local _, failure = self:create(self:namespace_object())
  return failure and failure.kind ~= "AlreadyExists" and failure or nil
end

---It is a Conflict if the object has changed, so no decision rests on an old reading.
---@param object Object
---@param annotations? table
---@param spec? table
---@return Failure?
function Install:patch(object, annotations, spec)
  local metadata = { resourceVersion = object.metadata.resourceVersion, annotations = annotations }
  return (select(2, self.kube.patch(object, { metadata = metadata, spec = spec })))
end

return Install
