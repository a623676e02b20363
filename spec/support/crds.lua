---Installs CRDs: the real upstream ones under DEPLOYER_SHARED, else the schemaless ones in tools/standins/crds.
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")

local M = {}

local ONE_OF_SET = { tekton = "pipelineruns.tekton.dev", openshift = "consolenotifications.console.openshift.io" }

local function source_of(set)
  local shared = os.getenv("DEPLOYER_SHARED") or ""
  if not ONE_OF_SET[set] then
    return set
  end
  return shared ~= "" and shared .. "/crds/" .. set or "tools/standins/crds/" .. set .. ".yaml"
end

local function install(source)
  local names = kubectl.run({ "apply", "--server-side", "--force-conflicts", "--output=name", "--filename", source })
  for name in names:gmatch("customresourcedefinition[^/]*/(%S+)") do
    if name:find("%.tekton%.dev$") then -- Tekton's conversion webhook does not run here
      local patch = { spec = { conversion = { strategy = "None", webhook = json.null } } }
      kubectl.run({ "patch", "crd", name, "--type=merge", "--patch", json.encode(patch) })
    end
    eventually(name .. " to be served", function() -- a list can answer 429 after the CRD is Established
      return kubectl.run({ "get", name, "--all-namespaces", "--output=name" })
    end, 60)
  end
end

---Returns once the kinds can be listed. A named set that is already installed is left alone.
---@param ... "tekton"|"openshift"|string a set, or the path of a file or folder of CRDs
function M.install(...)
  for _, set in ipairs({ ... }) do
    local known = ONE_OF_SET[set]
    if not (known and kubectl.try({ "get", "crd", known, "--output=name" }).ok) then
      install(source_of(set))
    end
  end
end

local function await_checks(in_force)
  local probe = json.encode({
    apiVersion = "techzone.techzone.ibm.com/v1alpha1",
    kind = "Deployment",
    metadata = { name = "probe", namespace = "default" },
  })
  eventually("the schema to change", function()
    local result = kubectl.try({ "create", "--dry-run=server", "--validate=false", "--filename=-" }, { stdin = probe })
    return in_force and result.stderr:find("is required") or not in_force and result.ok, result.stderr
  end)
end

---Lets `store` create Deployments that our CRD would refuse, as the Go operator's did not.
---@param store fun()
function M.unchecked(store)
  local function open(properties)
    return { type = "object", ["x-kubernetes-preserve-unknown-fields"] = true, properties = properties }
  end
  local lax = open({ status = open({ phase = { type = "string" } }) }) -- a selectable field must be in the schema
  local patch = json.encode({ { op = "replace", path = "/spec/versions/0/schema/openAPIV3Schema", value = lax } })
  kubectl.run({ "patch", "crd", "deployments.techzone.techzone.ibm.com", "--type=json", "--patch", patch })
  await_checks(false)
  local stored, problem = pcall(store)
  install("deploy/crds")
  await_checks(true)
  assert(stored, problem)
end

---Removes the kinds and all their objects.
---@param ... "tekton"|"openshift"|string
function M.remove(...)
  for _, set in ipairs({ ... }) do
    kubectl.run({ "delete", "--ignore-not-found", "--filename", source_of(set) })
  end
end

return M
