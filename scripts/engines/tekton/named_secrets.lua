-- The Secrets that a release's Tekton files name, as workspaces, volumes or variables. Their values are kept out of
-- status too, as far as the run's account can read them.
local names = require("lib.names")
local tables = require("lib.tables")

local named_secrets = {}

local NAMING = tables.set("secret secretKeyRef secretRef")
local MOST = 256 -- each takes a request whenever a task starts

---@param node table
---@param found table<string, SecretSource> filled in
local function collect(node, found)
  for field, value in pairs(node) do
    if type(value) == "table" then
      local name = NAMING[field] and (value.secretName or value.name)
      if names.is_valid(name) then -- else it is from a param
        local key = type(value.key) == "string" and not value.key:find("$(", 1, true) and value.key or nil
        found[("%s %s"):format(name, key)] = { name = name, key = key, if_readable = true }
      else
        collect(value, found)
      end
    end
  end
end

---@param attempt Attempt
---@param content TektonContent as the files have it
function named_secrets.note(attempt, content)
  local found = {}
  collect({ content.run, content.definitions }, found)
  for index, id in ipairs(tables.sorted_keys(found)) do
    if index <= MOST then
      attempt:use_secret(found[id])
    end
  end
end

return named_secrets
