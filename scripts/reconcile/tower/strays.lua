-- Finds the objects in an organization that no resource describes or needs.
local address = require("services.awx.address")
local conditions = require("lib.conditions")
local kinds = require("reconcile.tower.kinds")
local neighbours = require("reconcile.tower.neighbours")
local references = require("reconcile.tower.references")
local tables = require("lib.tables")

---@class TowerClaims
---@field described table<string, true> by key
---@field used table<string, true> by key: what a resource refers to
---@field spared table<string, true> by path, such as teams/7

local strays = { SPARED = "tower.ansible.com/spared" }

local IDS_AT_ONCE = 100
local KEEP = neighbours.status_paths("host id created nodes uses organizationId observedGeneration conditions")

-- Parents come before what is in them, and hosts before the groups that they would hold up. Users are in no one
-- organization, so they are never removed.
local SEARCHED = [[teams credentials notification_templates projects inventories job_templates workflow_job_templates
  credential_input_sources inventory_sources hosts groups workflow_job_template_nodes schedules]]

---@param pass TowerPass
---@param live boolean
---@return TowerClaims? claims
---@return Failure? failure while any resource that may concern the organization is not Ready
function strays.claims(pass, live)
  local resources, failure = neighbours.list(pass, { keep = KEEP, live = live })
  local spared = tables.set(tables.dig(pass.resource.metadata, "annotations", strays.SPARED) or "")
  local claims = { described = {}, used = {}, spared = spared }
  for _, other in ipairs(resources or {}) do
    local status, ready = other.status, conditions.find(other, "Ready") or {}
    local is_elsewhere = (status.host and not address.is_same(status.host, pass.status.host))
      or (status.organizationId and status.organizationId ~= pass.status.id)
    local concerns = other.metadata.namespace == pass.resource.metadata.namespace or not is_elsewhere
    if concerns and (ready.status ~= "True" or status.observedGeneration ~= other.metadata.generation) then
      return nil, { kind = "Waiting", message = neighbours.title(other) .. " is not Ready" }
    end
    claims.described[references.key(status)] = true
    for _, node in pairs(status.nodes or {}) do
      claims.described[references.key(node)] = true
    end
    for _, key in ipairs(status.uses or {}) do
      claims.used[key] = true
    end
  end
  for _, key in ipairs(pass.status.uses or {}) do
    claims.used[key] = true
  end
  return resources and claims, failure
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

---What is inside a stray is not listed. An object that a resource refers to or has left behind is no stray, nor is one that
---holds a claimed one. Nor are hosts and groups that AWX may have imported or derived.
---@param pass TowerPass
---@param claims TowerClaims
---@return table[]? found
---@return Failure? failure
function strays.search(pass, claims)
  local all, parents, stray_above = {}, { organizations = { pass.status.id } }, {}
  for endpoint in SEARCHED:gmatch("%S+") do
    local entry = kinds.by_endpoint[endpoint]
    local above = assert(entry.fields[entry.parent].endpoint)
    local found, failure = children(pass, entry, parents[above] or {})
    if not found then
      return nil, failure
    end
    for _, object in ipairs(found) do
      local key, stray = references.key(object), tables.dig(stray_above, above, object.parent)
      local is_described = claims.described[key]
      local fed = endpoint == "inventory_sources" and not stray and tables.index_of(parents.inventories, object.parent)
      if fed then
        table.remove(parents.inventories, fed)
      end
      if not (stray or is_described or object.is_exempt) then
        stray = { endpoint = endpoint, id = object.id, created = object.created, name = object.name }
        stray.inventory = endpoint == "inventory_sources" and object.parent or nil
        table.insert(all, stray)
      end
      if stray and (is_described or claims.used[key] or claims.spared[("%s/%d"):format(endpoint, object.id)]) then
        stray.is_needed = true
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
  for _, stray in ipairs(all) do
    unneeded[#unneeded + 1] = not stray.is_needed and stray or nil
  end
  return unneeded
end

---@param claims TowerClaims
---@param stray table
---@return boolean
function strays.is_claimed(claims, stray)
  return claims.described[references.key(stray)] or claims.used[references.key(stray)] or false
end

return strays
