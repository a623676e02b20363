-- One entry of spec.operators during one poll. It reaches the cluster as the Deployment's service account.
local blockers = require("services.olm.blockers")
local conditions = require("lib.conditions")
local hooks = require("services.hooks")
local kinds = require("services.olm.v0.kinds")
local names = require("lib.names")
local refusals = require("lib.refusals")
local step = require("lib.step")
local tables = require("lib.tables")

local check, need = step.check, step.need

---@class Install
---@field rt Runtime
---@field kube Kube
---@field attempt Attempt
---@field operator WantedOperator
---@field index integer in spec.operators
---@field digest string of the entry as it is written
---@field before? OperatorStatus what the last poll of this attempt found, unless the entry has been edited since
---@field blocker? Blocker why it is not ready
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
      self:warn(("%s%s."):format(name, blockers.cause({ message = condition.message })))
    end
  end
end

---Lists once in a reconcile. A query that is repeated gets the same answer.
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

---Lists in all namespaces, or only in the operator's if the account may not.
---@param kind table
---@param query? table
---@return Object[] objects
---@return boolean is_partial
function Install:list_widely(kind, query)
  local objects, failure = self:list(kind, query)
  if refusals.is_forbidden(failure) then
    return need(self:list(kind, tables.merge(query, { namespace = self.operator.namespace }))), true
  end
  return need(objects, failure), false
end

---Labels a new object and lets the site's `mutate` edit it. It gets no owner, so it outlives the Deployment.
---@param object Object
---@return Object
function Install:prepare(object)
  local metadata = object.metadata
  metadata.labels, metadata.annotations = tables.merge(metadata.labels), tables.merge(metadata.annotations)
  check(hooks.mutate(self.rt, self.attempt.deployment, object))
  metadata = object.metadata
  metadata.labels = tables.merge(metadata.labels, { [names.MANAGED_BY] = names.OPERATOR })
  metadata.annotations = next(metadata.annotations or {}) and metadata.annotations
  return object
end

---@param object Object
---@param options? WriteOptions
---@return Object? created
---@return Failure? failure
function Install:create(object, options)
  return self.kube.create(self:prepare(object), options)
end

---@return Object
function Install:namespace_object()
  return { apiVersion = "v1", kind = "Namespace", metadata = { name = self.operator.namespace } }
end

---Creates the operator's namespace. It is no failure if another Deployment created it a moment ago.
function Install:create_namespace()
  local _, failure = self:create(self:namespace_object())
  check(failure and failure.kind ~= "AlreadyExists" and failure or nil)
end

---It is a Conflict if the object has changed, so no decision rests on a stale read.
---@param object Object
---@param annotations? table
---@param spec? table
function Install:patch(object, annotations, spec)
  local metadata = { resourceVersion = object.metadata.resourceVersion, annotations = annotations }
  need(self.kube.patch(object, { metadata = metadata, spec = spec }))
end

---Like `patch`, it is a Conflict if the object has changed.
---@param object Object
function Install:delete(object)
  need(self.kube.delete(object, { resource_version = object.metadata.resourceVersion }))
end

---The Subscriptions in the operator's namespace, for a caller that can do without them.
---@return Object[] subscriptions none if they cannot be listed
function Install:visible_subscriptions()
  return self:list(kinds.SUBSCRIPTION, { namespace = self.home or self.operator.namespace }) or {}
end

return Install
