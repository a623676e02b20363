-- Strict mode: reports or removes what is in an organization and no resource describes.
local booleans = require("lib.booleans")
local conditions = require("lib.conditions")
local config = require("reconcile.tower.config")
local kinds = require("reconcile.tower.kinds")
local neighbours = require("reconcile.tower.neighbours")
local objects = require("reconcile.tower.objects")
local references = require("reconcile.tower.references")
local tables = require("lib.tables")

local strict = {}

local MOST_LISTED, IDS_AT_ONCE = 50, 100
local DEFAULT_GRACE, LOOK_AGAIN = 300, 30
local MODES = { report = "Report", enforce = "Enforce", [true] = "Enforce", [false] = "Off" }
local KEEP = {}
for index, name in ipairs({ "host", "endpoint", "id", "nodes", "organizationId", "observedGeneration", "conditions" }) do
  KEEP[index] = "status." .. name
end

-- Parents come before what is in them. Users are in no one organization, so they are never removed.
local SEARCHED = [[teams credentials notification_templates projects inventories job_templates workflow_job_templates
  credential_input_sources inventory_sources groups hosts workflow_job_template_nodes schedules]]

---@param resource Object
---@return "Off"|"Report"|"Enforce"|nil mode
---@return Failure? failure
function strict.mode(resource)
  local written = resource.kind == "Organization" and tables.dig(resource, "spec", "strict") or false
  local mode = MODES[tostring(written):lower()] or MODES[booleans.parse(written)]
  if not mode then
    return config.invalid("spec.strict must be Off, Report or Enforce")
  end
  return mode
end

---@param pass TowerPass
---@param live boolean
---@return table<string, true>? described by path
---@return Failure? failure while any resource that may concern the organization is not Ready
local function described_objects(pass, live)
  local resources, failure = neighbours.list(pass, { keep = KEEP, live = live })
  local described = {}
  for _, other in ipairs(resources or {}) do
    local status, ready = other.status, conditions.find(other, "Ready") or {}
    local is_here = status.host == pass.status.host
    local concerns = other.metadata.namespace == pass.resource.metadata.namespace
      or (is_here and status.organizationId == pass.status.id)
    if concerns and (ready.status ~= "True" or status.observedGeneration ~= other.metadata.generation) then
      return nil, { kind = "Waiting", message = neighbours.title(other) .. " is not Ready" }
    elseif is_here and status.id then
      described[objects.path(status.endpoint, status.id)] = true
      for _, node in pairs(status.nodes or {}) do
        described[objects.path("workflow_job_template_nodes", node.id or 0)] = true
      end
    end
  end
  return resources and described, failure
end

---@param pass TowerPass
---@param entry TowerKind
---@param parents integer[]
---@return table[]? objects
---@return Failure? failure
local function children(pass, entry, parents)
  local found = {}
  for first = 1, #parents, IDS_AT_ONCE do
    local some = table.move(parents, first, math.min(first + IDS_AT_ONCE - 1, #parents), 1, {})
    local query = { [entry.parent .. "__in"] = table.concat(some, ",") }
    local listed, failure = pass.awx:list(entry.endpoint .. "/", query, function(object)
      local is_awx_own = object.managed == true or object.pending_deletion == true
      return {
        id = object.id,
        name = tostring(object[entry.name]),
        parent = object[entry.parent],
        is_exempt = is_awx_own or not tables.index_of(some, object[entry.parent]),
        is_derived = entry.endpoint == "inventories" and (tables.dig(object, "kind") or "") ~= "",
      }
    end)
    if not listed then
      return nil, failure
    end
    table.move(listed, 1, #listed, #found + 1, found)
  end
  return found
end

---What is inside a stray goes with it. Hosts and groups that AWX may have imported or derived are not strays.
---@param pass TowerPass
---@param described table<string, true>
---@return table[]? strays
---@return Failure? failure
local function search(pass, described)
  local strays, parents = {}, { organizations = { pass.status.id } }
  for endpoint in SEARCHED:gmatch("%S+") do
    local entry = kinds.by_endpoint[endpoint]
    local found, failure = children(pass, entry, parents[entry.fields[entry.parent].endpoint] or {})
    if not found then
      return nil, failure
    end
    for _, object in ipairs(found) do
      if not (described[objects.path(endpoint, object.id)] or object.is_exempt) then
        table.insert(strays, { endpoint = endpoint, id = object.id, name = object.name })
      elseif not (object.is_exempt or object.is_derived) then
        table.insert(tables.ensure(parents, endpoint), object.id)
        table.insert(entry.unified and tables.ensure(parents, "unified_job_templates") or {}, object.id)
      end
      local fed = endpoint == "inventory_sources" and tables.index_of(parents.inventories, object.parent)
      if fed then
        table.remove(parents.inventories, fed)
      end
    end
  end
  return strays
end

---Removes the listed strays that have been so for the whole grace.
---@param pass TowerPass
---@param grace number
---@return Failure? first
local function remove_due(pass, grace)
  local left, described, first = {}, nil, nil
  for _, stray in ipairs(pass.status.strays) do
    local is_gone = false
    if pass.rt.time.now() >= (pass.rt.time.parse(stray.since) or math.huge) + grace then
      if not described then -- the cache may be behind
        described, first = described_objects(pass, true)
        if not described then
          return first
        end
      end
      local is_described = described[objects.path(stray.endpoint, stray.id)]
      local failure = not is_described and objects.delete(pass, stray.endpoint, stray) or nil
      is_gone = not failure or failure.kind == "Waiting"
      first = first or (not is_gone and failure or nil)
      if is_gone and not is_described then
        local message = ('Removed the %s "%s", which no resource describes'):format(
          references.noun(stray.endpoint),
          stray.name
        )
        pass.rt.kube.event(pass.resource, { reason = "StrayRemoved", message = message, warning = true })
        pass.rt.log.info(message)
      end
    end
    left[#left + 1] = not is_gone and stray or nil
  end
  pass.status.strays = left
  return first
end

---A stray gets one resync period, in which the rest of a folder that is being applied may claim it.
---@param pass TowerPass of an Organization that is in place
---@param mode "Report"|"Enforce"
---@return Condition condition
---@return number? after seconds until it wants another look
function strict.apply(pass, mode)
  local known, grace = {}, pass.period or DEFAULT_GRACE
  for _, stray in ipairs(pass.status.strays or {}) do
    known[objects.path(stray.endpoint, stray.id)] = stray.since
  end
  local described, failure = described_objects(pass, false)
  local strays
  if described then
    strays, failure = search(pass, described)
  end
  local count = #(strays or {})
  pass.status.strays = table.move(strays or {}, 1, math.min(count, MOST_LISTED), 1, {})
  for _, stray in ipairs(pass.status.strays) do
    stray.since = known[objects.path(stray.endpoint, stray.id)] or pass.rt.time.format(pass.rt.time.now())
  end
  if strays and mode == "Enforce" then
    failure = remove_due(pass, grace)
    count = count - (math.min(count, MOST_LISTED) - #pass.status.strays)
  end
  pass.status.strays = pass.status.strays[1] and pass.status.strays or nil
  if failure then
    return { status = "Unknown", reason = "Held", message = "Removal waits: " .. failure.message }, LOOK_AGAIN
  elseif count == 0 then
    return { status = "True", reason = "NoStrays", message = "Resources describe everything in the organization" }
  end
  local fate = mode == "Enforce" and "they are removed after one resync period" or "nothing is removed"
  local message = ("Objects that no resource describes: %d. See status.strays; %s"):format(count, fate)
  return { status = "False", reason = "Strays", message = message }, mode == "Enforce" and grace or nil
end

return strict
