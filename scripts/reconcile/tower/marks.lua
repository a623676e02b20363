-- The marks by which status remembers what was sent, without telling what it was.
local tables = require("lib.tables")

local marks = {}

---@param pass TowerPass
---@param ... string|Secret
---@return string
function marks.digest(pass, ...)
  local joined = pass.resource.metadata.uid
  for _, part in ipairs({ ... }) do
    joined = joined .. ("\n%d:"):format(#part) .. part
  end
  return pass.rt.hash.sha256(joined):sub(1, 16)
end

---Marks a value from a Secret. Nobody can test a guess without the Secret's uid and the AWX token. The first half
---outlasts a new token, and the second an edit to another key.
---@param pass TowerPass
---@param value Secret
---@param secret Object
---@param key string
function marks.note(pass, value, secret, key)
  local uid = secret.metadata.uid
  pass.marks[value] = marks.digest(pass, uid, key, secret.metadata.resourceVersion)
    .. "-"
    .. marks.digest(pass, uid, pass.awx.authorization, value)
end

---@param pass TowerPass
---@param value any
---@return string
function marks.of(pass, value)
  return pass.marks[value] or marks.digest(pass, tostring(value)) -- who can read status can read the spec
end

---@param pass TowerPass
---@param value any
---@param mark? string
---@return boolean
function marks.matches(pass, value, mark)
  local current = marks.of(pass, value)
  return mark ~= nil and (current:sub(1, 16) == mark:sub(1, 16) or current:sub(-16) == mark:sub(-16))
end

---What makes a digest that covers values from Secrets useless to those who cannot read them.
---@param pass TowerPass
---@return string|Secret
function marks.salt(pass)
  local salt = next(pass.secrets) and pass.awx.authorization or ""
  for _, name in ipairs(tables.sorted_keys(pass.secrets)) do
    salt = salt .. pass.secrets[name].metadata.uid
  end
  return salt
end

return marks
