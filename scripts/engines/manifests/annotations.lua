-- The annotations by which a release steers its rollout.
local phases = require("engines.manifests.phases")
local tables = require("lib.tables")

local annotations = {
  PHASE = "techzone.ibm.com/phase",
  WAIT_FOR = "techzone.ibm.com/wait-for",
  REMOVAL = "techzone.ibm.com/removal",
  COLLISION_PROTECTION = "techzone.ibm.com/collision-protection",
}

---@param words string
---@return fun(value: string): boolean?
local function one_of(words)
  local allowed = tables.set(words)
  return function(value)
    return allowed[value]
  end
end

local RULES = {
  { annotations.PHASE, phases.parse, phases.RULE },
  { annotations.REMOVAL, one_of("Keep Delete"), "Keep or Delete" },
  { annotations.COLLISION_PROTECTION, one_of("Prevent IfNoController None"), "Prevent, IfNoController or None" },
  {
    annotations.WAIT_FOR,
    function(value)
      return #value <= 100 and value:find("^%a[%w./_-]*$")
    end,
    "the type of a condition, such as Ready, or None",
  },
}

---@param object Object?
---@param name string
---@return any
function annotations.get(object, name)
  return tables.dig(object, "metadata", "annotations", name)
end

---A slip in one of these would change the order, or delete what was meant to stay.
---@param object Object a phase that is written as a bare number becomes text
---@return string? problem
function annotations.check(object)
  if math.type(annotations.get(object, annotations.PHASE)) == "integer" then
    object.metadata.annotations[annotations.PHASE] = tostring(object.metadata.annotations[annotations.PHASE])
  end
  for _, rule in ipairs(RULES) do
    local value = annotations.get(object, rule[1])
    if value ~= nil and not (type(value) == "string" and rule[2](value)) then
      return ("the annotation %s must be %s"):format(rule[1], rule[3])
    end
  end
end

return annotations
