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

---Removes the kinds and all their objects.
---@param ... "tekton"|"openshift"|string
function M.remove(...)
  for _, set in ipairs({ ... }) do
    kubectl.run({ "delete", "--ignore-not-found", "--filename", source_of(set) })
  end
end

return M
