-- Refuses a key that nobody knows. AWX would drop it in silence, and without a misspelt `organization` a config would
-- mean another object.
local config = require("reconcile.tower.config")
local tables = require("lib.tables")
local text = require("lib.text")

local spelling = {}

-- The old operator's modules took these, and today's AWX ignores them.
local RETIRED = tables.set("custom_virtualenv insights_credential source_script update_on_project_update")

---@param what string such as "a Project"
---@param keys string[]
---@return Failure?
function spelling.refuse(what, keys)
  return keys[1] and select(2, config.invalid(("%s has no key %s"):format(what, text.listing(keys, 10)))) or nil
end

---A key that the table of kinds lacks may be a field of this AWX, which is asked only then.
---@param pass TowerPass
---@return Failure?
function spelling.check(pass)
  local entry, unknown, actions = pass.entry, {}, nil
  for _, key in ipairs(tables.sorted_keys(pass.config)) do
    if not (entry.fields[key] or RETIRED[key]) then
      if not actions and entry.handler == "object" then
        local reply, failure = pass.awx:call("OPTIONS", entry.endpoint .. "/")
        if not reply then
          return failure
        end
        actions = tables.dig(reply, "actions") or {}
      end
      local is_known = tables.dig(actions, "GET", key) or tables.dig(actions, "POST", key)
      unknown[#unknown + 1] = not is_known and key or nil
    end
  end
  return spelling.refuse("the kind " .. entry.kind, unknown)
end

return spelling
