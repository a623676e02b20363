local booleans = {}

local WORDS = { y = true, yes = true, on = true, ["1"] = true, ["true"] = true, t = true }
for word in ("n no off 0 false f"):gmatch("%S+") do
  WORDS[word] = false
end

---A boolean as Ansible reads one: `yes`, `"True"`, `0` and so on.
---@param value any
---@return boolean?
function booleans.parse(value)
  return WORDS[tostring(value):lower()]
end

return booleans
