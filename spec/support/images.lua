---The operator's image, on the throwaway cluster's node.
local shell = require("spec.support.shell")

local M = { OPERATOR = "localhost/itz-deployer:test" }

---Builds it unless it is in the cache, and imports it.
---@return string archive
function M.load_operator()
  local archive = shell.run({ "tools/test-image", "operator" }, { timeout = 600 })
  local as_root = shell.run({ "id", "-u" }) == "0" and {} or { "sudo", "env", "PATH=" .. os.getenv("PATH") }
  shell.run(shell.words(as_root, { "tools/cluster", "load", os.getenv("DEPLOYER_CLUSTER"), archive }))
  return archive
end

return M
