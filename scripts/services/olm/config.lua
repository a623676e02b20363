-- An operator's `config`: whether it must and may be written, and whether the cluster has kept it. An annotation has
-- the hash of what was asked for, because `mutate` or the API server's pruning may make what is stored differ for good.
local Install = require("services.olm.install")
local blockers = require("services.olm.blockers")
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

---Fails the entry, since an operator that runs without its config is not what the spec asked for.
---@param message string
---@param remedy string
function config.refuse(message, remedy)
  blockers.refuse("ConfigNotApplied", message, remedy .. ", or take config out of the entry. Then rerun.")
end

---@class ConfigChange
---@field annotations table
---@field value any for a merge patch

---@param install Install
---@param object Object a Subscription or a ClusterExtension
---@param stored table? the config in it
---@param others Sharer[]
---@return ConfigChange? change nothing if there is nothing to write
function config.change(install, object, stored, others)
  local rt, asked = install.rt, install.operator.config
  local digest, written = digest_of(install, asked), tables.dig(object, "metadata", "annotations", DIGEST)
  local missing = dropped(asked or {}, stored, "config")
  local was_written = digest == written or (asked and tables.equal(asked, stored))
  if was_written and not missing[1] then
    return nil
  elseif was_written and install.before then -- a new attempt writes it once more, since OLM may have been upgraded
    local cause = object.kind == "ClusterExtension" and not stored and " Only its experimental CRD has config." or ""
    local message = ("The cluster dropped %s from the %s.%s"):format(table.concat(missing, ", "), object.kind, cause)
    config.refuse(message, "Use an OLM that knows those fields")
  end

  for _, other in ipairs(others) do
    if other.operator.config and not asked then
      return nil
    elseif other.operator.config and not tables.equal(other.operator.config, asked) then
      sharing.conflict(other, "one config", "a different config")
    end
  end
  local objection = (not Install.is_managed(object) and "no Deployment created the %s")
    or (dropped(stored or {}, nil, "config")[1] and "the %s has one that no Deployment gave it")
  local is_barred = objection and not (written or install.operator.force)
  if not asked and (is_barred or not sharing.has_claim(install, object)) then
    return nil
  elseif objection and is_barred then
    config.refuse(
      ("config is not applied, as %s."):format(objection:format(object.kind)),
      "Set force: true to apply it"
    )
  end
  local annotations = tables.merge(sharing.claim(install, others), { [DIGEST] = digest or rt.json.null })
  return { annotations = annotations, value = replacement(rt, stored, asked) }
end

return config
