-- A namespace may deploy only the repositories in its annotation, which its tenants cannot edit:
--   kubectl annotate namespace shop example.com/repositories="storefront, payments"
local tables = require("lib.tables")

local ANNOTATION = "example.com/repositories"

---@type Site
return {
  admit = function(rt, deployment)
    local name, wanted = deployment.metadata.namespace, deployment.spec.repoName
    local namespace, failure = rt.kube.get({ apiVersion = "v1", kind = "Namespace", name = name })
    if not namespace then
      return nil, failure -- the Deployment stays Pending, and this is asked again
    end
    local allowed = tables.dig(namespace, "metadata", "annotations", ANNOTATION) or ""
    for repository in allowed:gmatch("[^,%s]+") do
      if repository == wanted then
        return
      end
    end
    return { deny = ("namespace %s may not deploy %s"):format(name, wanted or "without a repository") }
  end,
}
