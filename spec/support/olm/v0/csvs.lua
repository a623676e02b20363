---The life of a CSV, after transitionCSVState in OLM's olm/operator.go.
local catalog = require("spec.support.olm.v0.catalog")
local json = require("spec.support.json")
local tables = require("scripts.lib.tables")

local csvs = {}

local PROPERTIES = "operatorframework.io/properties"
local SUCCEEDED = { phase = "Succeeded", reason = "InstallSucceeded" }
local CONFLICT = {
  phase = "Failed",
  reason = "InterOperatorGroupOwnerConflict",
  message = "intersecting operatorgroups provide the same apis",
}

local function lacks_account(csv, state, message)
  local account = { group = "", version = "v1", kind = "ServiceAccount", status = state, message = message }
  account.name = csv.metadata.name:match("^[^.]+")
  return {
    phase = "Pending",
    reason = "RequirementsNotMet",
    message = "one or more requirements couldn't be found",
    requirementStatus = { account },
  }
end

---@param metadata table
---@param version string
---@param replaces? string
---@return table
function csvs.object(metadata, version, replaces)
  local spec = { displayName = metadata.name, version = version, replaces = replaces }
  return { metadata = metadata, spec = tables.merge(spec, { install = { strategy = "deployment" } }) }
end

---@param space spec.OlmSpace
---@param bundle spec.OlmBundle
---@param replaces? string
function csvs.create(space, bundle, replaces)
  local label = "operators.coreos.com/" .. (bundle.package.name .. "." .. space.name):sub(1, 63):gsub("%W+$", "")
  local annotations = {
    ["olm.targetNamespaces"] = space:targets(),
    [PROPERTIES] = json.encode({ properties = catalog.properties(bundle) }),
  }
  local metadata = { name = bundle.name, labels = { [label] = "" }, annotations = annotations }
  return space:create("ClusterServiceVersion", csvs.object(metadata, bundle.version, replaces), { phase = "Pending" })
end

---@param kind string such as olm.package
---@return table? value
function csvs.property(csv, kind)
  local written = tables.dig(csv, "metadata", "annotations", PROPERTIES)
  return written and tables.dig(tables.find(json.decode(written).properties, "type", kind), "value")
end

function csvs.package_of(csv)
  return tables.dig(csvs.property(csv, "olm.package"), "packageName")
end

---The CSV that came first keeps an API.
local function has_rival(spaces, space, csv)
  local api = csvs.property(csv, "olm.gvk")
  for _, other in ipairs(api and csv.status.phase ~= "Succeeded" and spaces or {}) do
    local ours, theirs = space:targets(), other:targets()
    local overlaps = other ~= space and (ours == "" or theirs == "" or ours == theirs)
    for _, rival in ipairs(overlaps and other.ClusterServiceVersion or {}) do
      if rival.status.phase == "Succeeded" and tables.equal(csvs.property(rival, "olm.gvk"), api) then
        return true
      end
    end
  end
  return false
end

local function next_status(spaces, space, csv)
  local olm, groups = space.olm, space.OperatorGroup
  local previous = space:find("ClusterServiceVersion", csv.spec.replaces)
  if #groups ~= 1 then
    return { phase = "Failed", reason = groups[1] and "TooManyOperatorGroups" or "NoOperatorGroup" }
  elseif has_rival(spaces, space, csv) then
    return CONFLICT
  elseif previous and previous.status.phase ~= "Replacing" then
    if not (previous.status.phase == "Succeeded" or previous.status.phase == "Failed" and space:fails_forward()) then
      return lacks_account(csv, "PresentNotSatisfied", "Service account is owned by another ClusterServiceVersion")
    end
    local message = "being replaced by csv: " .. csv.metadata.name
    space:set_status(previous, { phase = "Replacing", reason = "BeingReplaced", message = message })
  end
  return olm.stuck[csv.metadata.name]
    or (olm.unfinished[csv.metadata.uid] and lacks_account(csv, "NotPresent", "Service account does not exist"))
    or (csv.status.phase == "Failed" and { phase = "Pending", reason = "NeedsReinstall" })
    or SUCCEEDED
end

local function is_replaced(space, csv)
  for _, other in ipairs(space.ClusterServiceVersion) do
    if other.spec.replaces == csv.metadata.name then
      return other.status.phase == "Succeeded" or is_replaced(space, other)
    end
  end
  return false
end

local function copy(space, csv)
  local store, name = space.olm.store, csv.metadata.name
  for _, namespace in ipairs(space:targets() == "" and space.olm.copy_to or {}) do
    local present
    for _, other in ipairs(store.list("ClusterServiceVersion", namespace)) do
      present = other.metadata.name == name and other or present
    end
    if not present then
      store.namespace(namespace)
      local metadata = { namespace = namespace, name = name, labels = { ["olm.copiedFrom"] = space.name } }
      metadata.annotations = { [PROPERTIES] = csv.metadata.annotations[PROPERTIES] }
      present = store.create("ClusterServiceVersion", csvs.object(metadata, csv.spec.version))
    end
    if tables.dig(present, "metadata", "labels", "olm.copiedFrom") == space.name then
      store.status(present, { phase = csv.status.phase, reason = "Copied" })
    end
  end
end

---@param spaces spec.OlmSpace[]
---@param space spec.OlmSpace
function csvs.advance(spaces, space)
  for _, csv in ipairs(tables.concat(space.ClusterServiceVersion)) do
    if csv.status.phase == "Replacing" and is_replaced(space, csv) then
      space:delete(csv)
    end
  end
  for _, csv in ipairs(space.ClusterServiceVersion) do
    if csv.status.phase ~= "Replacing" then
      space:set_status(csv, tables.merge({ reason = "", message = "" }, next_status(spaces, space, csv)))
      copy(space, csv)
    end
  end
  for _, copied in ipairs(space.copies) do
    local home = tables.find(spaces, "name", copied.metadata.labels["olm.copiedFrom"])
    if home and home.InstallPlan[1] and not home:find("ClusterServiceVersion", copied.metadata.name) then
      space.olm.store.delete(copied)
    end
  end
end

return csvs
