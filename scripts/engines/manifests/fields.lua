-- Who owns the fields of a live object. Server-side apply removes only what its own manager alone has set, so on its
-- own it keeps keys that have left the YAML and refuses edits that `kubectl apply` makes. We therefore take over from
-- the tool that installed the object, and from the API server's defaults. `taken` spares a controller's.
local duplicates = require("engines.manifests.duplicates")
local step = require("lib.step")
local tables = require("lib.tables")
local need = step.need

local fields = {}

local MANAGER = "itz-deployer"
-- These applied an earlier form of the YAML. So what they set and the release lacks has left it, and goes.
local APPLIERS = tables.set("kubectl-client-side-apply kubectl-last-applied helm")
-- What these set may never have been in any YAML, so it stays. They only stop keeping a field that leaves the release.
local CREATORS = tables.set("kubectl-create kubectl-replace before-first-apply")
local GITOPS = tables.set("argocd-controller argocd-application-controller kustomize-controller helm-controller")
-- Besides kubectl's own verbs. Lens goes by node-fetch, and a web console by the name of the browser.
local HAND_TOOLS = tables.set("oc k9s curl dashboard headlamp node-fetch Mozilla")
-- Parts of names, in lower case. The Python client, and so Ansible, goes by OpenAPI-Generator.
local CLIENT_WORDS = { "openapi", "swagger", "python", "client", "terraform", "hashicorp", "pulumi", "rancher" }
local CONTROLLER_WORDS = { "controller", "operator", "manager", "scaler", "injector", "webhook", "pilot-discovery" }

---A client is a library or an installer, through which a person or a controller may write.
---@alias Writer "us"|"person"|"client"|"controller"|"unknown"

---An item of `metadata.managedFields`.
---@alias FieldManager { manager: string, operation: string, apiVersion: string, subresource: string?, fieldsV1: table? }

---@param entry FieldManager
---@return boolean
local function is_ours(entry)
  return entry.manager == MANAGER and entry.operation == "Apply" and not entry.subresource
end

---@param entry FieldManager
---@return boolean
local function is_applier(entry)
  return not entry.subresource
    and (APPLIERS[entry.manager] or (entry.manager == "kubectl" and entry.operation == "Apply"))
end

---@param name string
---@param words string[]
---@return boolean
local function has_any(name, words)
  for _, word in ipairs(words) do
    if name:lower():find(word, 1, true) then
      return true
    end
  end
  return false
end

---A manager counts as a controller only on evidence: its name says so, it scales, or it writes the object's status.
---@param live Object with its managedFields
---@param entry FieldManager
---@return Writer
function fields.writer(live, entry)
  local name = entry.manager or ""
  if name:find("^itz%-deployer") then
    return "us"
  elseif name:find("^kubectl") or HAND_TOOLS[name] or APPLIERS[name] or CREATORS[name] then
    return "person"
  elseif GITOPS[name] then
    return "client"
  end
  local is_client, is_controller = has_any(name, CLIENT_WORDS), has_any(name, CONTROLLER_WORDS)
  for _, other in ipairs(live.metadata.managedFields) do
    local subresource = other.manager == name and other.subresource
    is_controller = is_controller or subresource == "status" or (subresource == "scale" and not is_client)
  end
  return is_controller and "controller" or is_client and "client" or "unknown"
end

---The other managers that own a field, or something below it.
---@param live Object with its managedFields
---@param path string[] in the form of `fieldsV1`
---@return FieldManager[]
local function owners_of(live, path)
  local owners = {}
  for _, entry in ipairs(live.metadata.managedFields or {}) do
    local is_other = not is_ours(entry) and entry.manager ~= duplicates.MANAGER
    owners[#owners + 1] = is_other and tables.dig(entry.fieldsV1, table.unpack(path)) and entry or nil
  end
  return owners
end

---@param set table edited in place
---@param more table
local function add_all(set, more)
  for key, below in pairs(more) do
    add_all(tables.ensure(set, key), below)
  end
end

---A parent that is left empty goes too, since that would be a claim on the parent itself.
---@param set table edited in place
---@param key string
---@param ... string the rest of the path
---@return boolean has_emptied
local function disown(set, key, ...)
  if set[key] and (not ... or disown(set[key], ...)) then
    set[key] = nil
    return not next(set)
  end
  return false
end

---@param entry FieldManager
---@return FieldManager ours with no fields, for the same version of the kind
local function new_entry(entry)
  local set = { fieldsType = "FieldsV1", fieldsV1 = {} }
  return tables.merge(set, { manager = MANAGER, operation = "Apply", apiVersion = entry.apiVersion })
end

---The managers that the object must have before it is applied. An applier's fields become ours only at the adoption:
---what somebody applies to the object after that is theirs.
---@param rt Runtime
---@param live Object with its managedFields
---@return FieldManager[]? managers nothing if they are right as they are
function fields.after_takeover(rt, live)
  local ours, staying, leaving = nil, {}, {}
  for _, entry in ipairs(tables.copy(rt, live.metadata.managedFields or {})) do
    if is_ours(entry) then
      ours = entry
    elseif
      is_applier(entry)
      or entry.manager == duplicates.MANAGER
      or CREATORS[entry.manager]
      or GITOPS[entry.manager]
    then
      table.insert(entry.subresource and staying or leaving, entry)
    else
      table.insert(staying, entry)
    end
  end
  local is_adoption = not (ours or tables.find(leaving, "manager", duplicates.MANAGER))
  for _, entry in ipairs(leaving) do
    if entry.manager == duplicates.MANAGER or (is_adoption and is_applier(entry)) then
      ours = ours or new_entry(entry)
      add_all(tables.ensure(ours, "fieldsV1"), entry.apiVersion == ours.apiVersion and entry.fieldsV1 or {})
    end
  end
  return ours and leaving[1] and tables.concat({ ours }, staying) or nil
end

---The fields that a refusal forbids, which the release does not set and no controller owns. They are defaults of an
---earlier spec, as `rollingUpdate` is once the strategy is Recreate.
---@param wanted Object
---@param live Object with its managedFields
---@param refusal Failure
---@return string[][] paths
local function leftovers(wanted, live, refusal)
  local paths = {}
  for dotted in refusal.message:gmatch("%f[%w.](spec%.[%w.]+): [FI]") do -- "Forbidden" or "Invalid value"
    local keys, path = {}, {}
    for key in dotted:gmatch("%w+") do
      table.insert(keys, key)
      table.insert(path, "f:" .. key)
    end
    local is_left = tables.dig(live, table.unpack(keys)) ~= nil and tables.dig(wanted, table.unpack(keys)) == nil
    for _, owner in ipairs(owners_of(live, path)) do
      local writer = fields.writer(live, owner)
      is_left = is_left and (writer == "person" or writer == "client")
    end
    paths[#paths + 1] = is_left and path or nil
  end
  return paths
end

---The managers with which the next apply removes some fields or list items, since they are ours alone.
---@param rt Runtime
---@param wanted Object
---@param before FieldManager[]
---@param paths string[][] in the form of `fieldsV1`
---@return FieldManager[]? managers nothing if they are right as they are
function fields.after_claiming(rt, wanted, before, paths)
  local managers, ours = tables.copy(rt, before), nil
  for _, entry in ipairs(managers) do
    ours = is_ours(entry) and entry or ours
  end
  for _, path in ipairs(paths) do
    if not ours then
      ours = new_entry(wanted)
      table.insert(managers, ours)
    end
    for _, entry in ipairs(managers) do
      disown(entry.fieldsV1 or {}, table.unpack(path))
    end
    tables.ensure(ours, "fieldsV1", table.unpack(path))
  end
  return not tables.equal(managers, before) and managers or nil
end

---The same for the leftovers that an apply was refused for.
---@param rt Runtime
---@param wanted Object
---@param live Object with its managedFields
---@param refusal Failure
---@return FieldManager[]? managers nothing if that would not help
function fields.after_claiming_leftovers(rt, wanted, live, refusal)
  local paths = refusal.kind == "Invalid" and leftovers(wanted, live, refusal) or {}
  return fields.after_claiming(rt, wanted, live.metadata.managedFields or {}, paths)
end

---Whether we would take fields before applying it again, which may be what it was refused for.
---@param rt Runtime
---@param wanted Object
---@param live Object with its managedFields
---@param refusal Failure
---@return boolean
function fields.would_claim(rt, wanted, live, refusal)
  return (fields.after_takeover(rt, live) or fields.after_claiming_leftovers(rt, wanted, live, refusal)) ~= nil
end

---Changes who owns the fields, and none of their values.
---@param kube Kube
---@param live Object
---@param managers FieldManager[]
---@return Object live with those managers
function fields.set_managers(kube, live, managers)
  local metadata = { resourceVersion = live.metadata.resourceVersion, managedFields = managers }
  local patched = need(kube.patch(live, { metadata = metadata }))
  patched.metadata.managedFields = managers
  return patched
end

---Server-side apply, by force, which also takes a list that gives a key twice.
---@param rt Runtime
---@param kube Kube
---@param wanted Object
---@param options? WriteOptions
---@return Object? applied
---@return Failure? failure
function fields.apply(rt, kube, wanted, options)
  options = tables.merge(options, { force = true })
  local applied, failure = kube.apply(wanted, options)
  if failure and failure.message:find("duplicate entries for key", 1, true) then
    return step.try(duplicates.write, rt, kube, wanted, options, failure)
  end
  return applied, failure
end

return fields
