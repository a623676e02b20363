-- Strict mode reports or removes an organization's unmanaged objects: those that no resource describes or refers to.
-- `status.strays` lists them. One is removed only after a whole resync period, and only while every resource that may
-- concern the organization is Ready, so that a folder that is still being applied loses nothing.
local address = require("services.awx.address")
local booleans = require("lib.booleans")
local cascade = require("reconcile.tower.cascade")
local conditions = require("lib.conditions")
local kinds = require("reconcile.tower.kinds")
local objects = require("reconcile.tower.objects")
local references = require("reconcile.tower.references")
local resources = require("reconcile.tower.resources")
local step = require("lib.step")
local tables = require("lib.tables")

---@class TowerClaims
---@field described table<string, true> by key
---@field used table<string, true> by key: what a resource refers to
---@field spared table<string, true> by path, such as teams/7: what a deleted resource has left on purpose

local strict = {}

local SPARED = "tower.ansible.com/spared"
local MOST_LISTED, IDS_AT_ONCE = 50, 100
local DEFAULT_GRACE, RETRY = 300, 30
local MODES = { report = "Report", enforce = "Enforce", [true] = "Enforce", [false] = "Off" }
local KEEP = resources.status_paths("host id created nodes uses organizationId observedGeneration conditions")

-- Parents come before their children, and hosts before the groups whose deletion they would hold up. A user belongs to
-- no one organization, and is never removed.
local SEARCHED = [[teams credentials notification_templates projects inventories job_templates workflow_job_templates
  credential_input_sources inventory_sources hosts groups workflow_job_template_nodes schedules]]

---@param resource Object
---@return "Off"|"Report"|"Enforce"|nil mode nil if `spec.strict` is none of them
function strict.mode(resource)
  local written = resource.kind == "Organization" and tables.dig(resource, "spec", "strict") or false
  return MODES[tostring(written):lower()] or MODES[booleans.parse(written)]
end

---Annotates each strict Organization of an object that is orphaned on purpose, so that it is not removed as unmanaged.
---@param ctx TowerContext of a resource that is being deleted
function strict.spare(ctx)
  local status, namespace = ctx.status, ctx.resource.metadata.namespace
  if not (status.id and status.organizationId) or status.endpoint == "users" then
    return
  end
  local path = ("%s/%d"):format(status.endpoint, status.id)
  local query = { endpoint = "organizations", keep = { "spec.strict", "status.host", "status.id" } }
  for _, other in ipairs(resources.list(ctx, query)) do
    local spared = tables.dig(other.metadata, "annotations", SPARED)
    local is_its_organization = other.status.id == status.organizationId
      and not other.metadata.deletionTimestamp
      and resources.instance(other) == resources.instance(ctx.resource)
      and (other.metadata.namespace == namespace or address.is_same(other.status.host, status.host))
    if is_its_organization and strict.mode(other) ~= "Off" and not tables.set(spared or "")[path] then
      local annotations = { [SPARED] = spared and spared .. " " .. path or path }
      local metadata = { annotations = annotations, resourceVersion = other.metadata.resourceVersion }
      step.optional(ctx.rt.kube.patch(other, { metadata = metadata }))
    end
  end
end

---What the resources describe and refer to. It waits while one that may concern the organization is not Ready.
---@param ctx TowerContext
---@param live boolean
---@return TowerClaims
local function read_claims(ctx, live)
  local spared = tables.set(tables.dig(ctx.resource.metadata, "annotations", SPARED) or "")
  local claims = { described = {}, used = tables.merge(ctx.uses), spared = spared }
  for _, other in ipairs(resources.list(ctx, { keep = KEEP, live = live })) do
    local status = other.status
    local is_elsewhere = (status.host and not address.is_same(status.host, ctx.status.host))
      or (status.organizationId and status.organizationId ~= ctx.status.id)
    local is_ready = conditions.holding(other, "Ready") and status.observedGeneration == other.metadata.generation
    if not is_ready and (other.metadata.namespace == ctx.resource.metadata.namespace or not is_elsewhere) then
      step.wait(resources.title(other) .. " is not Ready")
    end
    claims.described[resources.key(status)] = true
    for _, node in pairs(status.nodes or {}) do
      claims.described[resources.key(node)] = true
    end
    for _, key in ipairs(status.uses or {}) do
      claims.used[key] = true
    end
  end
  return claims
end

---@param ctx TowerContext
---@param kind TowerKind
---@param parents integer[]
---@return table[] summaries of the objects of that kind under those parents
local function list_children(ctx, kind, parents)
  local found = {}
  for first = 1, #parents, IDS_AT_ONCE do
    local batch = table.move(parents, first, math.min(first + IDS_AT_ONCE - 1, #parents), 1, {})
    local query = { [kind.parent .. "__in"] = table.concat(batch, ",") }
    local listed = step.need(ctx.awx:list(kind.endpoint .. "/", query, function(object)
      local is_awx_own = object.managed == true or object.pending_deletion == true
      return {
        id = object.id,
        created = object.created,
        name = tostring(object[kind.name]),
        parent = object[kind.parent],
        is_exempt = is_awx_own or not tables.index_of(batch, object[kind.parent]),
        is_derived = kind.endpoint == "inventories" and (tables.dig(object, "kind") or "") ~= "",
      }
    end))
    table.move(listed, 1, #listed, #found + 1, found)
  end
  return found
end

---The topmost unmanaged objects. One that contains a claimed object is left out, and so are the hosts and groups that
---AWX may have imported or derived.
---@param ctx TowerContext
---@param claims TowerClaims
---@return table[]
local function find_unmanaged(ctx, claims)
  local candidates, needed = {}, {}
  local parents, candidate_of = { organizations = { ctx.status.id } }, {} -- both by endpoint
  for endpoint in SEARCHED:gmatch("%S+") do
    local kind = kinds.by_endpoint[endpoint]
    local above = assert(kind.fields[kind.parent].endpoint)
    for _, object in ipairs(list_children(ctx, kind, parents[above] or {})) do
      local key, candidate = resources.key(object), tables.dig(candidate_of, above, object.parent)
      local is_source, is_described = endpoint == "inventory_sources", claims.described[key]
      local importing = is_source and not candidate and tables.index_of(parents.inventories, object.parent)
      if importing then -- this inventory's hosts and groups are not searched
        table.remove(parents.inventories, importing)
      end
      if not (candidate or is_described or object.is_exempt) then
        candidate = { endpoint = endpoint, id = object.id, created = object.created, name = object.name }
        candidate.inventory = is_source and object.parent or nil
        table.insert(candidates, candidate)
      end
      if candidate and (is_described or claims.used[key] or claims.spared[("%s/%d"):format(endpoint, object.id)]) then
        needed[candidate] = true
      end
      if not (object.is_exempt or object.is_derived) then
        for _, list in ipairs({ endpoint, kind.unified and "unified_job_templates" or nil }) do
          table.insert(tables.ensure(parents, list), object.id)
          tables.ensure(candidate_of, list)[object.id] = candidate
        end
      end
    end
  end
  local unmanaged = {}
  for _, candidate in ipairs(candidates) do
    unmanaged[#unmanaged + 1] = not needed[candidate] and candidate or nil
  end
  return unmanaged
end

---The entries for status, each with the time since when it is listed. Those whose removal was held come last, so that
---they do not keep others out of the list.
---@param ctx TowerContext
---@param found table[]
---@return table[]
local function entries_for(ctx, found)
  local known, free, held = {}, {}, {}
  for _, entry in ipairs(ctx.status.strays or {}) do
    known[resources.key(entry)] = entry
  end
  for _, entry in ipairs(found) do
    local before = known[resources.key(entry)] or {}
    entry.since, entry.held = before.since or ctx.rt.time.format(ctx.rt.time.now()), before.held
    table.insert(entry.held and held or free, entry)
  end
  return table.move(tables.concat(free, held), 1, MOST_LISTED, 1, {})
end

---@param ctx TowerContext
---@param entry table
local function delete(ctx, entry)
  -- Without its source, what an inventory has imported would become unmanaged and be removed next.
  local imported = entry.inventory
    and cascade.of(ctx, "inventories", { id = entry.inventory }, function(endpoint)
      return endpoint == "inventory_sources"
    end)
  if imported then
    local message = "Without %s, %s would be removed as strays"
    step.wait(message:format(references.title(entry.endpoint, entry), imported), 0, "Held")
  end
  objects.delete(ctx, entry.endpoint, entry)
end

---@param ctx TowerContext
---@param entry table
local function remove(ctx, entry)
  local failure = step.failure_of(delete, ctx, entry)
  entry.held = failure and failure.reason == "Held" or nil
  step.check(failure and failure.reason ~= "Deleting" and failure or nil)
  local message = ("Removed %s, which no resource describes"):format(references.title(entry.endpoint, entry))
  ctx.rt.kube.event(ctx.resource, { reason = "StrayRemoved", message = message, warning = true })
  ctx.rt.log.info(message)
end

---Removes the objects that have been listed for the whole grace period. One that fails holds up no other.
---@param ctx TowerContext
---@param grace number
local function remove_due(ctx, grace)
  local left, claims, first = {}, nil, nil
  for _, entry in ipairs(ctx.status.strays) do
    local is_due, failure = ctx.rt.time.now() >= (ctx.rt.time.parse(entry.since) or math.huge) + grace, nil
    if is_due then
      claims = claims or read_claims(ctx, true) -- the cache may be behind
      local key = resources.key(entry)
      failure = not (claims.described[key] or claims.used[key]) and step.failure_of(remove, ctx, entry) or nil
    end
    left[#left + 1], first = (failure or not is_due) and entry or nil, first or failure
  end
  ctx.status.strays = left
  step.check(first)
end

---@param ctx TowerContext
---@param mode string
---@param grace number
---@return integer count of the unmanaged objects that are left
local function sweep(ctx, mode, grace)
  local found, failure = step.try(function()
    return find_unmanaged(ctx, read_claims(ctx, false))
  end)
  ctx.status.strays = entries_for(ctx, found or {}) -- after a failure, every grace period starts again
  local unlisted = #step.need(found, failure) - #ctx.status.strays
  if mode == "Enforce" then
    remove_due(ctx, grace)
  end
  return unlisted + #ctx.status.strays
end

---The outcome becomes the condition Strict, and never affects Ready.
---@param ctx TowerContext of an Organization that is in sync
---@param mode string Report or Enforce
function strict.apply(ctx, mode)
  local grace = ctx.period or DEFAULT_GRACE
  local count, failure = step.try(sweep, ctx, mode, grace)
  ctx.status.strays = ctx.status.strays[1] and ctx.status.strays or nil
  local condition, after
  if failure then
    condition = { status = "Unknown", reason = "Held", message = "Removal waits: " .. failure.message }
    after = failure.reason == "Held" and grace or RETRY
  elseif count == 0 then
    condition = { status = "True", reason = "NoStrays", message = "Resources describe everything in the organization" }
  else
    local fate = mode == "Enforce" and "they are removed after one resync period" or "nothing is removed"
    local message = ("Objects that no resource describes: %d. See status.strays; %s"):format(count, fate)
    condition, after = { status = "False", reason = "Strays", message = message }, mode == "Enforce" and grace or nil
  end
  ctx.strict = { condition = condition, after = after }
end

return strict
