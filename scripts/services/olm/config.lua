-- An operator's `config`: whether it may and must be written, and whether the cluster has kept it. A digest records
-- what was asked for, because what is stored may differ from that for good, by `mutate` or by pruning.
local Install = require("services.olm.install")
local hindrances = require("services.olm.hindrances")
local names = require("lib.names")
local sharing = require("services.olm.sharing")
local tables = require("lib.tables")

local config = {}

local DIGEST = "techzone.ibm.com/config-digest"

---@param install Install
---@param value table?
---@return string?
local function digest_of(install, value)
  return value and names.digest(install.rt, install.rt.json.encode(value))
end

---@param install Install
---@return table<string, string>
function config.annotation(install)
  return { [DIGEST] = digest_of(install, install.operator.config) }
end

---A merge patch that leaves nothing of the old value.
---@param rt Runtime
---@param old any
---@param new any
---@return any
local function replacement(rt, old, new)
  if type(old) ~= "table" or not tables.is_map(rt, new) then
    return new == nil and rt.json.null or new
  end
  local patch = {}
  for key in pairs(tables.merge(old, new)) do
    patch[key] = replacement(rt, old[key], new[key])
  end
  return patch
end

---The paths that are missing from what is stored. OLM itself leaves out empty values when it writes.
---@param asked table
---@param stored any
---@param path string
---@return string[]
local function dropped(asked, stored, path)
  local paths = {}
  for key, value in pairs(asked) do
    local inner = (math.type(key) and ("%s[%d]"):format(path, key - 1) or path .. "." .. key)
    local kept, is_table = tables.dig(stored, key), type(value) == "table"
    if kept == nil and tables.dig(asked, key) and value ~= "" and value ~= 0 and not (is_table and not next(value)) then
      paths[#paths + 1] = inner
    elseif is_table then
      paths = tables.concat(paths, dropped(value, kept, inner))
    end
  end
  table.sort(paths)
  return paths
end

---An operator without its config is not the one that was asked for.
---@param message string
---@param remedy string
---@return Hindrance
function config.refusal(message, remedy)
  return hindrances.refuse("ConfigNotApplied", message, remedy .. ", or take config out of the entry. Then rerun.")
end

---@class ConfigChange
---@field annotations table
---@field value any for a merge patch

---@param install Install
---@param object Object a Subscription or a ClusterExtension
---@param stored table? the config in it
---@param others Sharer[]
---@return ConfigChange? change
---@return Hindrance? hindrance
function config.change(install, object, stored, others)
  local rt, asked = install.rt, install.operator.config
  local digest, written = digest_of(install, asked), tables.dig(object, "metadata", "annotations", DIGEST)
  local missing = dropped(asked or {}, stored, "config")
  local is_in_place = digest == written or (asked and tables.equal(asked, stored))
  if is_in_place and not (missing[1] and not install.before) then -- the cluster may keep it by now
    if missing[1] then
      local cause = object.kind == "ClusterExtension" and not stored and " Only its experimental CRD has config." or ""
      local message = ("The cluster dropped %s from the %s.%s"):format(table.concat(missing, ", "), object.kind, cause)
      return nil, config.refusal(message, "Use an OLM that knows those fields")
    end
    return nil
  end
  for _, other in ipairs(others) do
    if other.operator.config and not tables.equal(other.operator.config, asked) then
      return nil, asked and sharing.conflict(other, "one config", "a different config")
    end
  end
  local has_config = dropped(stored or {}, nil, "config")[1] ~= nil
  local objection = (not Install.is_managed(object) and "no Deployment created the %s")
    or (has_config and "the %s has one that no Deployment gave it")
  if not asked and not sharing.has_claim(install, object) then
    return nil
  elseif objection and not (written or install.operator.force) then
    local message = ("config is not applied, as %s."):format(objection:format(object.kind))
    return nil, asked and config.refusal(message, "Set force: true to apply it")
  end
  local annotations = tables.merge(sharing.claim(install, others), { [DIGEST] = digest or rt.json.null })
  return { annotations = annotations, value = replacement(rt, stored, asked) }
end

return config
