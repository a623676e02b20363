-- Reads ClusterServiceVersions: their packages, their order in an upgrade, and their health.
local blockers = require("services.olm.blockers")
local kinds = require("services.olm.v0.kinds")
local tables = require("lib.tables")

local csvs = {}

local COPIED_FROM = "olm.copiedFrom"
local FIELDS =
  { "spec.version", "spec.replaces", "status.phase", "status.reason", "status.message", "status.requirementStatus" }
local BAD_GROUPS = tables.set("NoOperatorGroup TooManyOperatorGroups UnsupportedOperatorGroup")

csvs.ORIGINALS = tables.merge(kinds.CSV, { labelSelector = "!" .. COPIED_FROM, keep = FIELDS })
csvs.COPIES = tables.merge(kinds.CSV, { labelSelector = COPIED_FROM, keep = FIELDS })

---OLM copies a CSV into each namespace that its operator watches.
---@param csv Object?
---@return string? namespace that of the original, if this is a copy
function csvs.copied_from(csv)
  return tables.dig(csv, "metadata", "labels", COPIED_FROM)
end

---@param csv Object?
---@return string
function csvs.phase(csv)
  return tables.dig(csv, "status", "phase") or "Pending"
end

---What a bundle provides and requires.
---@param rt Runtime
---@param encoded string? as OLM writes it on a CSV and in a plan
---@return { type: string, value: any }[]
function csvs.decode_properties(rt, encoded)
  local properties = tables.dig(encoded and rt.json.decode(encoded), "properties")
  return type(properties) == "table" and properties or {}
end

---@param rt Runtime
---@param csv Object
---@return { type: string, value: any }[]
function csvs.properties(rt, csv)
  return csvs.decode_properties(rt, tables.dig(csv, "metadata", "annotations", "operatorframework.io/properties"))
end

---@param properties { type: string, value: any }[]
---@return string?
function csvs.package_in(properties)
  return tables.dig(tables.find(properties, "type", "olm.package"), "value", "packageName")
end

---Both the package label and the properties are tried: a new CSV and a copy lack the first, and an old OLM's the
---second.
---@param rt Runtime
---@param csv Object
---@param package string
---@return boolean
function csvs.is_of_package(rt, csv, package)
  local name, labels = (package .. "." .. csv.metadata.namespace):sub(1, 63), csv.metadata.labels or {}
  return (labels["operators.coreos.com/" .. name] or labels["operators.coreos.com/" .. name:gsub("%W+$", "")]) ~= nil
    or csvs.package_in(csvs.properties(rt, csv)) == package
end

---@param present Object[]
---@param name string?
---@return Object?
function csvs.named(present, name)
  for _, csv in ipairs(present) do
    if csv.metadata.name == name then
      return csv
    end
  end
end

---@param present Object[] those of its namespace
---@param csv Object
---@return Object? previous the CSV that it replaces, until OLM has removed that
function csvs.predecessor(present, csv)
  local previous = csvs.named(present, tables.dig(csv, "spec", "replaces"))
  return previous and previous.metadata.name ~= csv.metadata.name and previous or nil
end

---@param present Object[] those of its namespace
---@param csv Object
---@return Object?
function csvs.successor(present, csv)
  for _, other in ipairs(present) do
    if other ~= csv and tables.dig(other, "spec", "replaces") == csv.metadata.name then
      return other
    end
  end
end

---A CSV's phase and OLM's message, with the unmet requirements, which that message leaves out.
---@param csv Object
---@return string sentence with no full stop
function csvs.describe(csv)
  local unmet, is_short = {}, tables.dig(csv, "status", "reason") == "RequirementsNotMet"
  for _, requirement in ipairs(is_short and tables.dig(csv, "status", "requirementStatus") or {}) do
    local words = ("%s %s: %s"):format(requirement.kind, requirement.name, requirement.message)
    unmet[#unmet + 1] = requirement.status ~= "Present" and { name = words } or nil
  end
  return ("CSV %s/%s is %s%s%s"):format(
    csvs.copied_from(csv) or csv.metadata.namespace,
    csv.metadata.name,
    csvs.phase(csv),
    blockers.cause(csv.status),
    unmet[1] and (" (%s)"):format(blockers.list(unmet)) or ""
  )
end

---Returns if the CSV has Succeeded. Failed is not final: OLM takes a CSV back to Pending when the cause clears.
---@param csv Object
function csvs.check(csv)
  local name, namespace = csv.metadata.name, csvs.copied_from(csv) or csv.metadata.namespace
  if csv.metadata.deletionTimestamp then
    blockers.wait("Deleting", ("CSV %s/%s is being deleted."):format(namespace, name))
  elseif csvs.phase(csv) == "Succeeded" then
    return
  end
  local message, reason = csvs.describe(csv) .. ".", tables.dig(csv, "status", "reason") or ""
  local hint = ("See: kubectl describe csv %s -n %s, and the pods there."):format(name, namespace)
  if reason == "InterOperatorGroupOwnerConflict" then
    hint = "An operator in another namespace has the same APIs. Uninstall one of the two, then rerun."
    blockers.stuck_briefly(reason, message, hint)
  elseif BAD_GROUPS[reason] then
    blockers.stuck_briefly(reason, message, hint)
  elseif csvs.phase(csv) == "Failed" then
    blockers.stuck("CSVFailed", message, hint)
  end
  blockers.wait("Starting", message, { hint = hint })
end

return csvs
