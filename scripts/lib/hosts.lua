-- The settings that list hosts.
local text = require("lib.text")

local hosts = {}

---@param allowed string[] globs, each with or without a port
---@param name string in lower case
---@param port integer
---@return boolean
function hosts.allow(allowed, name, port)
  for _, entry in ipairs(allowed) do
    local glob, only_port = entry:match("^(.*):(%d+)$")
    if text.matches_glob(name, glob or entry) and (not only_port or tonumber(only_port) == port) then
      return true
    end
  end
  return false
end

return hosts
