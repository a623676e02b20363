---An account with only the rights that deploy/ gives the operator.
local files = require("spec.support.files")
local kubectl = require("spec.support.kubectl")
local rt = require("deployer.native").rt

local rights = {}

---@param namespace string the operator's; it also makes the names unique
---@return string token
function rights.token(namespace)
  local objects = assert(rt.yaml.objects(files.read("deploy/operator/rbac.yaml")))
  local function rename(named)
    named.name = named.name .. "-" .. namespace
  end
  for _, object in ipairs(objects) do
    rename(object.metadata)
    if not object.kind:find("^Cluster") then
      object.metadata.namespace = object.metadata.namespace or namespace
    end
    if object.roleRef then
      rename(object.roleRef)
      rename(object.subjects[1])
      object.subjects[1].namespace = namespace
    end
  end
  kubectl.apply(rt.json.encode({ apiVersion = "v1", kind = "List", items = objects }))
  return kubectl.run({ "create", "token", "itz-deployer-" .. namespace, "-n", namespace })
end

return rights
