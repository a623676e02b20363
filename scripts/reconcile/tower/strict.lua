-- Strict mode: reports or removes what is in an organization and no resource describes.
local address = require("services.awx.address")
local booleans = require("lib.booleans")
local cascade = require("reconcile.tower.cascade")
local config = require("reconcile.tower.config")
local failures = require("lib.failures")
local neighbours = require("reconcile.tower.neighbours")
local objects = require("reconcile.tower.objects")
local references = require("reconcile.tower.references")
local strays = require("reconcile.tower.strays")
local tables = require("lib.tables")

local strict = {}

local MOST_LISTED = 50
local DEFAULT_GRACE, LOOK_AGAIN = 300, 30
local MODES = { report = "Report", enforce = "Enforce", [true] = "Enforce", [false] = "Off" }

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

---What a resource leaves behind on purpose must not become a stray, so each strict Organization of it is told.
---@param pass TowerPass of a resource that is being deleted
---@return Failure?
function strict.spare(pass)
  local status, namespace = pass.status, pass.resource.metadata.namespace
  if not (status.id and status.organizationId) or status.endpoint == "users" then
    return nil
  end
  local path = ("%s/%d"):format(status.endpoint, status.id)
  local organizations, failure = neighbours.peers(pass, "organizations", { "spec.strict", "status.host", "status.id" })
  for _, other in ipairs(organizations or {}) do
    local spared = tables.dig(other.metadata, "annotations", strays.SPARED)
    local is_its_own = other.status.id == status.organizationId
      and (other.metadata.namespace == namespace or address.is_same(other.status.host, status.host))
    if not failure and is_its_own and strict.mode(other) ~= "Off" and not tables.set(spared or "")[path] then
      local annotations = { [strays.SPARED] = spared and spared .. " " .. path or path }
      local metadata = { annotations = annotations, resourceVersion = other.metadata.resourceVersion }
      failure = failures.unless_absent(select(2, pass.rt.kube.patch(other, { metadata = metadata })))
    end
  end
  return failure
end

---Without its source, what an inventory has imported would be the next strays.
---@param pass TowerPass
---@param source table a stray
---@return Failure?
local function check_imports(pass, source)
  local listing, failure = cascade.of(pass, "inventories", { id = source.inventory }, function(endpoint)
    return endpoint == "inventory_sources"
  end)
  local message = "Without %s, %s would be removed as strays"
  return listing and failures.waiting(message:format(references.title(source.endpoint, source), listing), 0, "Held")
    or failure
end

---@param pass TowerPass
---@param stray table
---@return Failure?
local function remove(pass, stray)
  local failure = stray.inventory and check_imports(pass, stray) or objects.delete(pass, stray.endpoint, stray)
  stray.held = failure and failure.reason == "Held" or nil
  if failure and failure.reason ~= "Deleting" then
    return failure
  end
  local message = ("Removed %s, which no resource describes"):format(references.title(stray.endpoint, stray))
  pass.rt.kube.event(pass.resource, { reason = "StrayRemoved", message = message, warning = true })
  pass.rt.log.info(message)
end

---Removes the listed strays that have been so for the whole grace.
---@param pass TowerPass
---@param grace number
---@return Failure? first
local function remove_due(pass, grace)
  local left, claims, first = {}, nil, nil
  for _, stray in ipairs(pass.status.strays) do
    local is_gone = false
    if pass.rt.time.now() >= (pass.rt.time.parse(stray.since) or math.huge) + grace then
      if not claims then -- the cache may be behind
        claims, first = strays.claims(pass, true)
        if not claims then
          return first
        end
      end
      local failure = not strays.is_claimed(claims, stray) and remove(pass, stray) or nil
      is_gone, first = not failure, first or failure
    end
    left[#left + 1] = not is_gone and stray or nil
  end
  pass.status.strays = left
  return first
end

---Those that were held come last, so that they do not keep others out of the list.
---@param pass TowerPass
---@param found table[]
---@return table[] listed
local function choose_listed(pass, found)
  local known, free, held = {}, {}, {}
  for _, stray in ipairs(pass.status.strays or {}) do
    known[references.key(stray)] = stray
  end
  for _, stray in ipairs(found) do
    local before = known[references.key(stray)] or {}
    stray.since, stray.held = before.since or pass.rt.time.format(pass.rt.time.now()), before.held
    table.insert(stray.held and held or free, stray)
  end
  return table.move(tables.concat(free, held), 1, MOST_LISTED, 1, {})
end

---A stray gets one resync period, in which the rest of a folder that is being applied may claim it.
---@param pass TowerPass of an Organization that is in place
---@param mode "Report"|"Enforce"
---@return Condition condition
---@return number? after seconds until it wants another look
function strict.apply(pass, mode)
  local grace, found = pass.period or DEFAULT_GRACE, nil
  local claims, failure = strays.claims(pass, false)
  if claims then
    found, failure = strays.search(pass, claims)
  end
  local count = #(found or {})
  pass.status.strays = choose_listed(pass, found or {})
  if found and mode == "Enforce" then
    failure = remove_due(pass, grace)
    count = count - (math.min(count, MOST_LISTED) - #pass.status.strays)
  end
  pass.status.strays = pass.status.strays[1] and pass.status.strays or nil
  if failure then
    local after = failure.reason == "Held" and grace or LOOK_AGAIN
    return { status = "Unknown", reason = "Held", message = "Removal waits: " .. failure.message }, after
  elseif count == 0 then
    return { status = "True", reason = "NoStrays", message = "Resources describe everything in the organization" }
  end
  local fate = mode == "Enforce" and "they are removed after one resync period" or "nothing is removed"
  local message = ("Objects that no resource describes: %d. See status.strays; %s"):format(count, fate)
  return { status = "False", reason = "Strays", message = message }, mode == "Enforce" and grace or nil
end

return strict
