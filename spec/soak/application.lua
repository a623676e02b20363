---What the cluster holds for one Deployment, read as the administrator: its objects, its backup, and what it has left.
local api = require("spec.support.api")
local content = require("spec.soak.content")
local rt = require("deployer.native").rt
local tables = require("scripts.lib.tables")

local application = {}

local GENERATED_HASH = "%-" .. ("%w"):rep(10) .. "$"
local DROPPED_BY_BACKUP =
  { "uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences", "managedFields" }

local function list(kind, namespace, selector)
  local objects = api.list(kind, namespace, "labelSelector=" .. selector)
  for _, object in ipairs(objects) do
    object.kind = kind
  end
  return objects
end

---@return table[] objects the ConfigMaps and Secrets that its releases have made
function application.objects(site, name)
  local selector = content.OF .. "=" .. name
  return tables.concat(list("ConfigMap", site.namespace, selector), list("Secret", site.namespace, selector))
end

---@return table[] secrets one for each revision of its Helm release
function application.helm_records(site, name)
  return list("Secret", site.namespace, "owner=helm,name=" .. name)
end

---@return table[] jobs those that the operator has made for it
function application.jobs(site, name)
  return list("Job", site.namespace, content.DEPLOYMENT_LABEL .. "=" .. name)
end

local function state(site, name)
  local selector = ("techzone.ibm.com/revision-of,%s=%s"):format(content.DEPLOYMENT_LABEL, name)
  local revisions = list("Secret", site.operator_namespace, selector)
  return tables.concat(application.objects(site, name), application.helm_records(site, name), revisions)
end

---Names each object without the Deployment's name and a generator's hash, and says what it holds.
---@return string
function application.describe(name, objects)
  local lines = {}
  for index, object in ipairs(objects) do
    local data, own_name = object.data or {}, object.metadata.name:sub(#name + 2):gsub(GENERATED_HASH, "")
    local password = data.password == rt.hash.base64(content.PASSWORD) and "the password" or "another password"
    local holds = object.kind == "Secret" and "with " .. password or "of " .. tostring(data.release)
    lines[index] = ("%s %s %s"):format(object.kind, own_name, holds)
  end
  table.sort(lines)
  return table.concat(lines, ", ")
end

---@return string[] titles of what is there, of all that has to go before the Deployment does
function application.remains(site, name)
  local titles = {}
  for index, object in ipairs(tables.concat(state(site, name), list("Job", site.namespace, content.OF .. "=" .. name))) do
    titles[index] = object.kind .. " " .. object.metadata.name
  end
  return titles
end

---What docs/guides/backup.md says to save, in the order in which it is restored.
---@return table[] objects
function application.back_up(site, name)
  local saved = tables.concat(state(site, name), { assert(site:get(name)) })
  for _, object in ipairs(saved) do
    object.status = nil
    for _, field in ipairs(DROPPED_BY_BACKUP) do
      object.metadata[field] = nil
    end
  end
  return saved
end

---Can be repeated after the API server was away.
function application.restore(saved)
  for _, object in ipairs(saved) do
    local metadata = object.metadata
    if not api.get(object.kind, metadata.name, metadata.namespace) then
      api.create(object.kind, metadata.name, object, metadata.namespace)
    end
  end
end

return application
