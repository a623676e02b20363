-- itz-deployer list
local KIND = require("lib.deployment_kind")
local columns = require("commands.columns")
local conditions = require("lib.conditions")
local phases = require("lib.phases")
local step = require("lib.step")
local tables = require("lib.tables")
local verb = require("commands.verb")

local HEADINGS = { "NAMESPACE", "NAME", "PHASE", "INSTALLED", "PROGRESS", "DRIFT", "AGE", "REASON" }
local SHOWN = { "status.phase", "status.installedRelease", "status.progress", "status.conditions" }
local DRIFT_BY_STATUS = { True = "Drifted", Unknown = "Unknown" }

---@param rt Runtime
---@param deployment Object
---@return table<integer, any>
local function row_of(rt, deployment)
  local metadata, status = deployment.metadata, deployment.status or {}
  local phase, ready = phases.of(status), conditions.find(deployment, "Ready") or {}
  return {
    metadata.namespace,
    metadata.name,
    metadata.deletionTimestamp and "Deleting" or phase,
    status.installedRelease,
    status.progress,
    DRIFT_BY_STATUS[tables.dig(conditions.find(deployment, "Drifted"), "status")],
    columns.age(rt, metadata.creationTimestamp),
    ready.status ~= "True" and ready.reason ~= phase and ready.reason or nil,
  }
end

---A page in each call, since a call's processor time is limited.
return verb(function(rt, console)
  local is_json, everywhere = columns.wants_json(console), console.options["all-namespaces"]
  local listing = rt.memo.get("list") or { items = {} }
  local page, failure, token = rt.kube.page(
    tables.merge(KIND, {
      namespace = not everywhere and rt.namespace or nil,
      labelSelector = console.options.selector,
      fieldSelector = console.options["field-selector"],
      keep = not is_json and SHOWN or nil,
    }),
    listing.token
  )
  local first_column = everywhere and 1 or 2
  for _, deployment in ipairs(step.need(page, failure)) do
    local item = is_json and rt.json.encode(deployment)
      or table.move(row_of(rt, deployment), first_column, #HEADINGS, 1, {})
    table.insert(listing.items, item)
  end
  listing.token = token
  rt.memo.set("list", token and listing, 600)
  if token then
    return 0
  elseif is_json then
    console.print(('{"apiVersion":"v1","kind":"List","items":[%s]}\n'):format(table.concat(listing.items, ",")))
  elseif listing.items[1] then
    console.print(columns.draw({ table.unpack(HEADINGS, first_column) }, listing.items))
  else
    console.report(everywhere and "No Deployments found." or ("No Deployments found in %s."):format(rt.namespace))
  end
  return true
end)
