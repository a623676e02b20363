-- A namespace's one OperatorGroup, which says what its operators watch.
local blockers = require("services.olm.blockers")
local kinds = require("services.olm.v0.kinds")
local step = require("lib.step")
local tables = require("lib.tables")

local need, optional = step.need, step.optional

---The namespaces that an operator watches. An empty list means all.
---@alias Targets string[]

local groups = {}

---The namespaces that a group targets, or nothing while its selector has yet to be resolved into status.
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
  return targets[1] and "only " .. blockers.list(sorted --[[@as table[] ]], tostring) or "all namespaces"
end

---@param operator WantedOperator
---@return Object
function groups.object(operator)
  return tables.merge(kinds.GROUP, {
    -- Deployments that race for a namespace pick the same name, so it never gets two groups.
    metadata = { namespace = operator.namespace, name = operator.namespace },
    spec = { targetNamespaces = operator.mode == "self" and { operator.namespace } or nil },
  })
end

---The namespace is created only once it has turned out to be missing, so the account needs no right to read namespaces.
---@param install Install
function groups.create(install)
  if not optional(install:create(groups.object(install.operator))) then
    install:create_namespace()
    need(install:create(groups.object(install.operator)))
  end
end

---@param install Install
---@return { targets: Targets, exists: boolean } group the one that fits the mode, or is to be created
function groups.check(install)
  local mode, namespace = install.operator.mode, install.operator.namespace
  local found = need(install:list(kinds.GROUP, { namespace = namespace }))
  if not found[1] then
    return { targets = { mode == "self" and namespace or nil }, exists = false }
  elseif found[2] then
    local message = ("Namespace %s has several OperatorGroups: %s."):format(namespace, blockers.list(found))
    blockers.refuse("TooManyOperatorGroups", message, "OLM needs exactly one. Delete the others, then rerun.")
  end
  local targets, name = groups.targets(found[1]), namespace .. "/" .. found[1].metadata.name
  if not targets then
    local message = ("OperatorGroup %s has selected no namespace yet."):format(name)
    blockers.stuck_briefly("OperatorGroupPending", message, "Check its selector.")
  elseif (mode == "self" and not tables.index_of(targets, namespace)) or (mode == "all" and targets[1]) then
    local message = ("OperatorGroup %s targets %s, which does not fit mode %s."):format(
      name,
      groups.describe(targets),
      mode
    )
    blockers.refuse("WrongMode", message, "Change mode, or give the operator another namespace. Then rerun.")
  end
  return { targets = targets, exists = true }
end

---A catalog lists only the install modes of a channel's head, so with `force` an older version is tried regardless.
---@param install Install
---@param offer Offer
---@param targets Targets which fit the mode
function groups.check_support(install, offer, targets)
  if not offer.modes or (install.operator.force and offer.fitting[1].name ~= offer.head) then
    return
  end
  local supported = {}
  for _, mode in ipairs(offer.modes) do
    supported[#supported + 1] = mode.supported and { name = mode.type } or nil
  end
  for _, needed in ipairs({ targets[1] and "OwnNamespace" or "AllNamespaces", targets[2] and "MultiNamespace" }) do
    if not tables.find(supported, "name", needed) then
      local message = "%s does not support the install mode %s. It supports: %s."
      local hint = "mode all needs AllNamespaces, and mode self OwnNamespace. Change it, then rerun."
      blockers.refuse("UnsupportedMode", message:format(offer.head, needed, blockers.list(supported)), hint)
    end
  end
end

return groups
