---Runs the rehearsing commands of the binary that belongs to the interpreter's build.
local files = require("spec.support.files")
local rt = require("deployer.native").rt
local shell = require("spec.support.shell")

local M = {}

---@param arguments string[]
---@param kubeconfig? string by default there is no cluster
---@return { status: integer, stdout: string, stderr: string }
function M.run(arguments, kubeconfig)
  local binary = os.getenv("DEPLOYER_BINARY") or arg[-1]:gsub("spec%-host$", "itz-deployer")
  return shell.try(shell.words({ binary }, arguments), { env = { KUBECONFIG = kubeconfig or "/nonexistent" } })
end

---@param site string the text of site.lua
---@return string folder
function M.policy(site)
  return files.temp_dir({ ["site.lua"] = site })
end

---@param name string
---@param spec? table
---@param fields? table such as `metadata` and `status`
---@return string yaml
function M.deployment(name, spec, fields)
  local merge = require("scripts.lib.tables").merge
  local object = merge({ apiVersion = "techzone.techzone.ibm.com/v1alpha1", kind = "Deployment" }, fields)
  object.metadata = merge({ name = name, namespace = "shop" }, object.metadata)
  object.spec = merge({ repoName = "app", release = "v1" }, spec)
  return "---\n" .. rt.yaml.encode(object)
end

return M
