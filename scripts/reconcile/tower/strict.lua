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
for name in ("host endpoint id created nodes organizationId observedGeneration conditions"):gmatch("%S+") do
  table.insert(KEEP, "status." .. name)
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

---With its date, an object is known under whichever name a Secret gives its AWX.
---@param endpoint string
---@param object table
---@return string
local function identity(endpoint, object)
  return ("%s %s %s"):format(endpoint, object.id, object.created)
end

---@param pass TowerPass
---@param live boolean
---@return table<string, true>? described by identity
---@return Failure? failure while any resource that may concern the organization is not Ready
local function described_objects(pass, live)
  local resources, failure = neighbours.list(pass, { keep = KEEP, live = live })
  local described = {}
  for _, other in ipairs(resources or {}) do
    local status, ready = other.status, conditions.find(other, "Ready") or {}
    local is_elsewhere = (status.host and status.host ~= pass.status.host)
      or (status.organizationId and status.organizationId ~= pass.status.id)
    local concerns = other.metadata.namespace == pass.resource.metadata.namespace or not is_elsewhere
    if concerns and (ready.status ~= "True" or status.observedGeneration ~= other.metadata.generation) then
      return nil, { kind = "Waiting", message = neighbours.title(other) .. " is not Ready" }
    elseif status.id then
      described[identity(status.endpoint, status)] = true
      for _, node in pairs(status.nodes or {}) do
        described[identity("workflow_job_template_nodes", node)] = true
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
        created = object.created,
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

---What is inside a stray goes with it, so an object that holds a described one is no stray. Nor are hosts and groups
---that AWX may have imported or derived.
---@param pass TowerPass
---@param described table<string, true>
---@return table[]? strays
---@return Failure? failure
local function search(pass, described)
  local strays, parents, stray_above = {}, { organizations = { pass.status.id } }, {}
  for endpoint in SEARCHED:gmatch("%S+") do
    local entry = kinds.by_endpoint[endpoint]
    local above = assert(entry.fields[entry.parent].endpoint)
    local found, failure = children(pass, entry, parents[above] or {})
    if not found then
      return nil, failure
    end
    for _, object in ipairs(found) do
      local stray, is_described = tables.dig(stray_above, above, object.parent), described[identity(endpoint, object)]
      local fed = endpoint == "inventory_sources" and not stray and tables.index_of(parents.inventories, object.parent)
      if fed then
        table.remove(parents.inventories, fed)
      end
      if stray and is_described then
        stray.is_needed = true
      elseif not (stray or is_described or object.is_exempt) then
        stray = { endpoint = endpoint, id = object.id, created = object.created, name = object.name }
        table.insert(strays, stray)
      end
      if not (object.is_exempt or object.is_derived) then
        for _, list in ipairs({ endpoint, entry.unified and "unified_job_templates" or nil }) do
          table.insert(tables.ensure(parents, list), object.id)
          tables.ensure(stray_above, list)[object.id] = stray
        end
      end
    end
  end
  local unneeded = {}
  for _, stray in ipairs(strays) do
    unneeded[#unneeded + 1] = not stray.is_needed and stray or nil
  end
  return unneeded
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
      local is_described = described[identity(stray.endpoint, stray)]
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
    known[identity(stray.endpoint, stray)] = stray.since
  end
  local described, failure = described_objects(pass, false)
  local strays
  if described then
    strays, failure = search(pass, described)
  end
  local count = #(strays or {})
  pass.status.strays = table.move(strays or {}, 1, math.min(count, MOST_LISTED), 1, {})
  for _, stray in ipairs(pass.status.strays) do
    stray.since = known[identity(stray.endpoint, stray)] or pass.rt.time.format(pass.rt.time.now())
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
