-- Says which permission a service account lacks, in the words of an RBAC rule.
local tables = require("lib.tables")

local refusals = {}

---@param failure Failure?
---@return boolean
function refusals.is_forbidden(failure)
  return failure ~= nil and failure.kind == "Forbidden"
end

---@param message string the API server's
---@return string? permission such as "create deployments.apps in namespace web"
local function permission_in(message)
  local verb, resource, group = message:match('cannot (%l+) resource "([^"]+)" in API group "([^"]*)"')
  if not verb then
    return nil
  end
  local namespace = message:match('in API group "[^"]*" in the namespace "([^"]+)"')
  local scope = namespace and "in namespace " .. namespace or "at cluster scope"
  return ("%s %s%s %s"):format(verb, resource, group ~= "" and "." .. group or "", scope)
end

---Whether RBAC refused it, and not a quota or a webhook.
---@param failure Failure?
---@return boolean
function refusals.lacks_permission(failure)
  return failure ~= nil and failure.kind == "Forbidden" and permission_in(failure.message) ~= nil
end

---Rewords a refusal by RBAC to name the missing permission. Any other failure, such as that of a quota, comes back as
---it is.
---@param failure Failure
---@param namespace string the account's
---@param account string
---@return Failure
function refusals.explain(failure, namespace, account)
  local who = ("service account %s/%s"):format(namespace, account)
  local permission = refusals.is_forbidden(failure) and permission_in(failure.message)
  if permission then
    return tables.merge(failure, {
      message = ("%s may not %s"):format(who, permission),
      hint = ("Let %s %s, or name another in spec.serviceAccountName. Then rerun."):format(who, permission),
    })
  end
  local withheld = refusals.is_forbidden(failure) and failure.message:match("permissions not currently held:(.*)")
  return withheld
      and tables.merge(failure, {
        message = ("%s may not grant what it lacks itself:%s"):format(who, (withheld:gsub("%s+", " "))),
        hint = ("Give %s those rights, or `escalate` and `bind` on the role. Then rerun."):format(who),
      })
    or failure
end

return refusals
