-- Writes an object in which a list gives a key twice, such as an `env` name or a port with two names. kubectl takes
-- that, and server-side apply does not. Dropping one would break a `$(NAME)` or a `targetPort`, so both are stored.
local inventory = require("engines.manifests.inventory")
local step = require("lib.step")
local tables = require("lib.tables")
local need, optional, check = step.need, step.optional, step.check

local duplicates = {}

---The field manager of these writes. Before the next rollout, its fields go to the one that applies.
duplicates.MANAGER = "itz-deployer-update"

---@param item any
---@return string? key by which the API server merges the item into its list
local function key_of(item)
  local port = tables.dig(item, "containerPort") or tables.dig(item, "port")
  if port then
    return ("%s/%s"):format(port, tables.dig(item, "protocol") or "TCP")
  end
  return tables.dig(item, "ip") or tables.dig(item, "name")
end

local MAY_REPEAT = tables.set("env ports hostAliases imagePullSecrets secrets")

---@param value any edited in place, so that only the last item of each key is left
local function drop_repeats(value)
  for field, member in pairs(type(value) == "table" and value or {}) do
    local seen = {}
    for index = MAY_REPEAT[field] and type(member) == "table" and #member or 0, 1, -1 do
      local key = key_of(member[index]) or index
      if seen[key] then
        table.remove(member, index)
      end
      seen[key] = true
    end
    drop_repeats(member)
  end
end

---@param merged any what an apply without the repeats would store; edited in place
---@param wanted any
local function restore_repeats(merged, wanted)
  for field, member in pairs(type(merged) == "table" and type(wanted) == "table" and wanted or {}) do
    if MAY_REPEAT[field] and type(member) == "table" and member[2] then
      local list, count, stored = {}, {}, {}
      for _, item in ipairs(member) do
        count[key_of(item) or item] = (count[key_of(item) or item] or 0) + 1
      end
      for _, item in ipairs(merged[field] or {}) do
        stored[key_of(item) or item] = item
      end
      for index, item in ipairs(member) do -- one that is given once keeps the fields that others own
        list[index] = count[key_of(item)] == 1 and stored[key_of(item)] or item
      end
      for _, item in ipairs(merged[field] or {}) do
        list[#list + 1] = not count[key_of(item)] and item or nil -- another manager's
      end
      merged[field] = list
    else -- a container may be at another position, behind one that a webhook has added
      local name = math.type(field) and tables.dig(member, "name")
      restore_repeats(name and tables.find(merged, "name", name) or merged[field], member)
    end
  end
end

---The API server still does the merge, as a dry run without the repeats. Its result is written with them.
---@param rt Runtime
---@param kube Kube
---@param wanted Object
---@param options WriteOptions
---@param refusal Failure that of the apply
---@return Object written
function duplicates.write(rt, kube, wanted, options, refusal)
  check(not inventory.is_built_in(wanted) and refusal or nil) -- kubectl is refused too
  local write = { manager = duplicates.MANAGER, dry_run = options.dry_run, strict = options.strict }
  local live, single = optional(kube.get(wanted)), tables.copy(rt, wanted)
  if not live then
    check(wanted.metadata.uid and { kind = "Conflict", retryable = true, message = "it has just been deleted" })
    single.metadata.resourceVersion = nil
    return need(kube.create(single, write))
  end
  drop_repeats(single)
  local merged, failure = kube.apply(single, tables.merge(options, { dry_run = true }))
  if failure and failure.kind == "Invalid" and (wanted.kind == "Job" or wanted.kind == "Pod") then
    return need(kube.patch(wanted, wanted, write)) -- their lists cannot change, so even the dry run needs the repeats
  end
  merged = need(merged, failure)
  restore_repeats(merged, wanted)
  local patch = {}
  for _, field in ipairs({ "resourceVersion", "labels", "annotations" }) do
    table.insert(patch, { op = "add", path = "/metadata/" .. field, value = merged.metadata[field] or {} })
  end
  for _, field in ipairs(tables.sorted_keys(tables.merge(live, merged))) do
    if field ~= "metadata" and field ~= "status" then
      table.insert(
        patch,
        { op = merged[field] == nil and "remove" or "add", path = "/" .. field, value = merged[field] }
      )
    end
  end
  return need(kube.patch(wanted, patch, write))
end

return duplicates
