---Specs that need something that may be absent. They are reported as pending, with the reason.
local busted = require("busted")

local M = {}

---@alias spec.Need "cluster"|"node"|"shared"|"gitea"|"vault"|"chroot"

local NEEDS = {
  cluster = { variable = "DEPLOYER_CLUSTER", reason = "no cluster; run under tools/with-cluster" },
  node = { variable = "DEPLOYER_NODE", reason = "no node to run pods on" },
  shared = { variable = "DEPLOYER_SHARED", reason = "DEPLOYER_SHARED is not set" },
  gitea = { command = "command -v gitea", reason = "gitea is not on PATH" },
  vault = { command = "command -v vault", reason = "vault is not on PATH" },
  chroot = { command = "unshare --map-root-user --mount true", reason = "user namespaces are not allowed" },
}

local function is_set(variable)
  local value = os.getenv(variable) or ""
  return value ~= "" and value ~= "0"
end

local function is_present(need)
  if need.command then
    return os.execute(need.command .. " >/dev/null 2>&1")
  end
  return is_set(need.variable)
end

---@param needs spec.Need|spec.Need[]
---@return string? reason nil if all are present
function M.missing(needs)
  for _, name in ipairs(type(needs) == "table" and needs or { needs }) do
    local need = NEEDS[name] or error("unknown need: " .. tostring(name), 2)
    if not is_present(need) then
      return need.reason
    end
  end
end

local function guarded(block)
  ---@param needs spec.Need|spec.Need[]
  ---@param name string
  ---@param body function
  return function(needs, name, body)
    local reason, listed = M.missing(needs), table.concat(type(needs) == "table" and needs or { needs }, " ")
    if listed:find("cluster") or listed:find("node") then -- tools/test runs the others beside the cluster
      name = name .. " #cluster"
    end
    if not reason then
      return busted[block](name, body)
    elseif is_set("DEPLOYER_NO_SKIP") then
      return busted.it(name, function()
        error("DEPLOYER_NO_SKIP forbids skipping this: " .. reason, 0)
      end)
    end
    return busted.pending(("%s (skipped: %s)"):format(name, reason))
  end
end

M.describe = guarded("describe")
M.it = guarded("it")

return M
