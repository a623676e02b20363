-- The annotations by which a release steers its rollout.
local phases = require("engines.manifests.phases")
local tables = require("lib.tables")

local annotations = {
  PHASE = "techzone.ibm.com/phase",
  WAIT_FOR = "techzone.ibm.com/wait-for",
  REMOVAL = "techzone.ibm.com/removal",
  REPLACE = "techzone.ibm.com/replace",
  COLLISION_PROTECTION = "techzone.ibm.com/collision-protection",
  PLACEHOLDERS = "techzone.ibm.com/placeholders",
  HELM_HOOK = "helm.sh/hook",
  HELM_WEIGHT = "helm.sh/hook-weight",
  HELM_DELETE_POLICY = "helm.sh/hook-delete-policy",
  ARGO_HOOK = "argocd.argoproj.io/hook",
  ARGO_DELETE_POLICY = "argocd.argoproj.io/hook-delete-policy",
  SYNC_WAVE = "argocd.argoproj.io/sync-wave",
}

---@param words string
---@return fun(value: string): boolean?
local function one_of(words)
  local allowed = tables.set(words)
  return function(value)
    return allowed[value]
  end
end

---@param value string
---@return boolean
local function is_wave(value)
  return value == "" or (value:find("^[+-]?%d+$") ~= nil and math.abs(tonumber(value) or 0) < phases.WAVES)
end

---@param value string
---@return boolean
local function is_condition_type(value)
  return #value <= 100 and value:find("^%a[%w./_-]*$") ~= nil
end

local WAVE_RULE = "a whole number of at most nine digits"

---@type [string, function, string][] the name, what tests a value, and what a failure asks for
local RULES = {
  { annotations.PLACEHOLDERS, one_of("off"), '"off"' },
  { annotations.SYNC_WAVE, is_wave, WAVE_RULE },
  { annotations.HELM_WEIGHT, is_wave, WAVE_RULE },
  { annotations.HELM_HOOK, tostring, "text" },
  { annotations.HELM_DELETE_POLICY, tostring, "text" },
  { annotations.ARGO_HOOK, tostring, "text" },
  { annotations.ARGO_DELETE_POLICY, tostring, "text" },
  { annotations.PHASE, phases.parse, phases.RULE },
  { annotations.REMOVAL, one_of("Keep Delete"), "Keep or Delete" },
  { annotations.REPLACE, one_of("true false"), '"true" or "false"' },
  { annotations.COLLISION_PROTECTION, one_of("Prevent IfNoController None"), "Prevent, IfNoController or None" },
  { annotations.WAIT_FOR, is_condition_type, "the type of a condition, such as Ready, or None" },
}

---@param object Object?
---@param name string
---@return any
function annotations.get(object, name)
  return tables.dig(object, "metadata", "annotations", name)
end

---A typo in one of these would change the order, or delete what was meant to stay.
---@param object Object edited in place: a bare number or boolean becomes text, and so does `off`, which YAML reads as false
---@return string? problem
function annotations.check(object)
  for _, rule in ipairs(RULES) do
    local name, accepts, expected = rule[1], rule[2], rule[3]
    local value = annotations.get(object, name)
    local is_off = value == false and name == annotations.PLACEHOLDERS
    if math.type(value) == "integer" or is_off or (type(value) == "boolean" and name == annotations.REPLACE) then
      value = is_off and "off" or tostring(value)
      object.metadata.annotations[name] = value
    end
    if value ~= nil and not (type(value) == "string" and accepts(value)) then
      return ("the annotation %s must be %s"):format(name, expected)
    end
  end
end

return annotations
