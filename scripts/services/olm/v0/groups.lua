-- A namespace's one OperatorGroup, which says what its operators watch.
local hindrances = require("services.olm.hindrances")
local kinds = require("services.olm.v0.kinds")
local tables = require("lib.tables")

---The namespaces that an operator watches. An empty list means all.
---@alias Targets string[]

local groups = {}

---From the spec where it says, because status is filled in later.
---@param group Object
---@return Targets?
function groups.targets(group)
  local named, selector =
    tables.dig(group, "spec", "targetNamespaces") or {}, tables.dig(group, "spec", "selector") or {}
  if named[1] or not (next(selector.matchLabels or {}) or tables.dig(selector, "matchExpressions", 1)) then
    return named
  end
  local selected = tables.dig(group, "status", "namespaces") or {}
  return selected[1] and (selected[1] == "" and {} or selected)
end

---Whether two operators watch a namespace in common. Targets that are not known yet may be any.
---@param a Targets?
---@param b Targets?
---@return boolean
function groups.overlap(a, b)
  for _, namespace in ipairs(a or {}) do
    if tables.index_of(b, namespace) then
      return true
    end
  end
  return not (a and a[1] and b and b[1])
end

---@param targets Targets
---@return string
function groups.describe(targets)
  local sorted = tables.concat(targets)
  table.sort(sorted)
  return targets[1] and "only " .. hindrances.list(sorted --[[@as table[] ]], tostring) or "all namespaces"
end

---@param operator WantedOperator
---@return Object
function groups.object(operator)
  return tables.merge(kinds.GROUP, {
    -- Two who race for a namespace pick the same name, so it never gets two groups.
    metadata = { namespace = operator.namespace, name = operator.namespace },
    spec = { targetNamespaces = operator.mode == "self" and { operator.namespace } or nil },
  })
end

---@param install Install
---@return Failure?
function groups.create(install)
  local _, failure = install:create(groups.object(install.operator))
  if failure and failure.kind == "NotFound" then -- found out this way, it takes no right to read namespaces
    return install:create_namespace() or select(2, install:create(groups.object(install.operator)))
  end
  return failure
end

---@param install Install
---@return { targets: Targets, exists: boolean }? group the one that fits the mode, or is to be created
---@return Failure? failure
function groups.check(install)
  local operator = install.operator
  local namespace = operator.namespace
  local found, failure = install:list(kinds.GROUP, { namespace = namespace })
  if not found then
    return nil, failure
  elseif not found[1] then
    return { targets = { operator.mode == "self" and namespace or nil }, exists = false }
  elseif found[2] then
    local message = ("Namespace %s has several OperatorGroups: %s."):format(namespace, hindrances.list(found))
    return nil,
      hindrances.refuse("TooManyOperatorGroups", message, "OLM needs exactly one. Delete the others, then rerun.")
  end
  local targets, name = groups.targets(found[1]), namespace .. "/" .. found[1].metadata.name
  if not targets then
    local message = ("OperatorGroup %s has selected no namespace yet."):format(name)
    return nil, hindrances.doubt("OperatorGroupPending", message, "Check its selector.")
  elseif
    operator.mode == "self" and not tables.index_of(targets, namespace) or operator.mode == "all" and targets[1]
  then
    local message = "OperatorGroup %s targets %s, which does not fit mode %s."
    local hint = "Change mode, or give the operator another namespace. Then rerun."
    return nil, hindrances.refuse("WrongMode", message:format(name, groups.describe(targets), operator.mode), hint)
  end
  return { targets = targets, exists = true }
end

---A catalog tells only of its head's install modes, so `force` may try an older version.
---@param install Install
---@param offer Offer
---@param targets Targets which fit the mode
---@return Hindrance?
function groups.check_support(install, offer, targets)
  if not offer.modes or (install.operator.force and offer.fitting[1].name ~= offer.head) then
    return nil
  end
  local supported = {}
  for _, mode in ipairs(offer.modes) do
    supported[#supported + 1] = mode.supported and { name = mode.type } or nil
  end
  for _, needed in ipairs({ targets[1] and "OwnNamespace" or "AllNamespaces", targets[2] and "MultiNamespace" }) do
    if not tables.find(supported, "name", needed) then
      local message = "%s does not support the install mode %s. It supports: %s."
      local hint = "mode all needs AllNamespaces, and mode self OwnNamespace. Change it, then rerun."
      return hindrances.refuse("UnsupportedMode", message:format(offer.head, needed, hindrances.list(supported)), hint)
    end
  end
end

return groups
