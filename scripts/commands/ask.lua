-- What `rerun`, `cancel` and `rollback` share: each sets its annotation to a new value.
local KIND = require("lib.deployment_kind")
local attempts = require("reconcile.deployment.attempts")
local phases = require("lib.phases")
local rollback = require("reconcile.deployment.rollback")
local tables = require("lib.tables")

---@param request Request
---@param words table<Phase, string> what it means in each phase
---@return fun(rt: Runtime, console: Console): boolean
return function(request, words)
  return function(rt, console)
    local ref = tables.merge(KIND, { namespace = rt.namespace, name = console.argument })
    local now = rt.time.now()
    local value = ("%s-%06d"):format(rt.time.format(now), math.floor(now % 1 * 1e6))
    local deployment, failure =
      rt.kube.patch(ref, { metadata = { annotations = { [attempts.REQUESTS[request]] = value } } })
    if not deployment then
      console.report(assert(failure).message)
    elseif not tables.dig(deployment, "status", "specDigest") then
      console.report(
        console.argument .. ": the operator has not seen it yet, and will take this for the value at creation"
      )
      return false
    elseif request == "rollback" and not rollback.target(deployment.status) then
      console.report(console.argument .. ": no earlier attempt has succeeded, so there is nothing to return to")
      return false
    else
      local suspended = deployment.spec.suspend and request ~= "cancel" and ", once spec.suspend is off" or ""
      console.print(("%s: %s%s\n"):format(console.argument, words[phases.of(deployment.status)], suspended))
    end
    return deployment ~= nil
  end
end
