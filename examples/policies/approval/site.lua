-- A commit runs only once an administrator has approved it. The approval names the commit, so it lets no later one of
-- the same branch through:
--   kubectl -n itz-deployer create configmap approved-commits --from-literal=COMMIT=reason
local failures = require("lib.failures")
local tables = require("lib.tables")

local APPROVALS = { apiVersion = "v1", kind = "ConfigMap", name = "approved-commits" }

---@type Site
return {
  admit = function(rt, _, attempt)
    local release, failure = attempt:release()
    if not release then
      return nil, failure
    end
    local approvals
    approvals, failure = rt.kube.get(tables.merge(APPROVALS, { namespace = rt.namespace }))
    if failures.unless_absent(failure) then
      return nil, failure
    elseif not tables.dig(approvals, "data", release.commit) then
      return { wait = ("commit %s has yet to be approved"):format(release.commit) }
    end
  end,
}
