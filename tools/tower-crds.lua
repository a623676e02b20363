#!/usr/bin/env lua5.4
-- Writes the CRDs in deploy/crds/tower, and their Kustomization, from the table of kinds. With --check it fails if
-- they are out of date. It needs `make binaries`.
package.path = "build/lua/?.lua;build/lua/?/init.lua;" .. package.path
package.cpath = "build/lua/?.so;" .. package.cpath

local native = require("deployer.native")
local bundled = native.sandbox("scripts")
local kinds, tables = native.call(bundled, "reconcile.tower.kinds"), native.call(bundled, "lib.tables")

local FOLDER = "deploy/crds/tower/"
local HEADER = "# Made by tools/tower-crds.lua from scripts/reconcile/tower/kinds.\n"
local TYPE_NOTES = {
  flag = "A boolean, or a word such as yes or off.",
  count = "A whole number.",
  vars = "A map, or one in JSON or YAML.",
  reference = "By name.",
  links = "A list of names.",
}
local STATUS = {
  conditions = "Ready, whose message says what is wrong or awaited; and Strict, on an Organization in strict mode.",
  observedGeneration = "The generation that the conditions speak of.",
  host = "The AWX that the rest of the status speaks of.",
  endpoint = "The endpoint of AWX's API that holds the object.",
  id = "The object's id in AWX.",
  created = "When AWX made the object.",
  creator = "This resource's uid, if it created the object. Otherwise the object is adopted, and outlives it.",
  uid = "The uid of the resource that this status was written for, by which a restore is noticed.",
  uses = "The ids and dates of the objects that it refers to, which strict mode spares.",
  name = "The object's name in AWX.",
  organizationId = "The id of the organization that it belongs to.",
  sent = "Digests of the values that AWX hides or rewrites, by which a change to them is noticed.",
}

---The old CRDs stored anything, so no field has a type, is required or is pruned. The operator reports what is wrong.
---@param description string
---@param properties? table
---@return table
local function anything(description, properties)
  return {
    description = description,
    nullable = true,
    properties = properties,
    ["x-kubernetes-preserve-unknown-fields"] = true,
  }
end

---@param entry TowerKind
---@return table
local function config_properties(entry)
  local properties = {}
  for name, field in pairs(entry.fields) do
    local sentences = { field.description, TYPE_NOTES[field.type] }
    sentences[#sentences + 1] = tables.index_of(entry.required, name) and "Required." or nil
    if field.secret then
      local subject = (field.type == "data" or field.type == "list") and "A value in it" or "It"
      subject = field.only_in and ("A value in `%s`"):format(field.only_in) or subject
      table.insert(sentences, subject .. " may be {secretKeyRef: {name, key}}.")
    end
    properties[name] = anything(table.concat(sentences, " "))
  end
  for alias, name in pairs(entry.aliases) do
    properties[alias] = anything(("Another name for `%s`."):format(name))
  end
  return properties
end

---@param entry TowerKind
---@return table
local function spec_properties(entry)
  local properties = {
    secret = anything("The Secret in this namespace with AWX's `host`, `token` and `verify_ssl`. Required."),
    collection = anything("Has no effect."),
  }
  if entry.kind == "Module" then
    properties.name = anything("The module, such as tower_organization or job_template. Required.")
    properties.parameters = anything("What the `config` of that module's kind would be. Required.")
  else
    local description =
      "What AWX should have. A key that is left out is left alone, and one that neither this list nor AWX knows is refused."
    properties.config = anything(description, config_properties(entry))
  end
  if entry.kind == "Organization" then
    properties.strict = anything("Off, Report or Enforce: what becomes of objects in it that no resource describes.")
  end
  return properties
end

---@param entry TowerKind
---@return table[]
local function columns(entry)
  local list = {}
  local function add(name, column_type, path, priority)
    table.insert(list, { name = name, type = column_type, jsonPath = path, priority = priority })
  end
  if entry.kind == "Module" then
    add("Module", "string", ".spec.name")
  end
  if entry.kind == "Role" then
    add("Role", "string", ".spec.config.role")
  elseif entry.handler == "object" then
    add("AWX name", "string", ".status.name")
    add("ID", "integer", ".status.id")
  end
  if entry.parent then
    add(entry.parent:match("%l+$"):gsub("^%l", string.upper), "string", ".spec.config." .. entry.parent)
  end
  add("Ready", "string", '.status.conditions[?(@.type=="Ready")].status')
  add("Message", "string", '.status.conditions[?(@.type=="Ready")].message')
  if entry.kind == "Organization" then
    add("Strict", "string", '.status.conditions[?(@.type=="Strict")].reason', 1)
  end
  add("Host", "string", ".status.host", 1)
  add("Age", "date", ".metadata.creationTimestamp")
  return list
end

---@param entry TowerKind
---@return table
local function definition(entry)
  local status = {}
  for name, description in pairs(STATUS) do
    status[name] = anything(description)
  end
  local schema = {
    type = "object",
    description = entry.description,
    properties = {
      apiVersion = { type = "string" },
      kind = { type = "string" },
      metadata = { type = "object" },
      spec = tables.merge(
        anything("The AWX to use, and what it should have.", spec_properties(entry)),
        { type = "object" }
      ),
      status = tables.merge(anything("What the operator last found.", status), { type = "object" }),
    },
  }
  return {
    apiVersion = "apiextensions.k8s.io/v1",
    kind = "CustomResourceDefinition",
    metadata = {
      name = entry.plural .. "." .. kinds.GROUP,
      labels = { ["app.kubernetes.io/part-of"] = "itz-deployer" },
    },
    spec = {
      group = kinds.GROUP,
      scope = "Namespaced",
      names = {
        kind = entry.kind,
        listKind = entry.kind .. "List",
        plural = entry.plural,
        singular = entry.kind:lower(),
        categories = { "tower" },
      },
      versions = {
        {
          name = kinds.API_VERSION:match("[^/]*$"),
          served = true,
          storage = true,
          subresources = { status = {} },
          additionalPrinterColumns = columns(entry),
          schema = { openAPIV3Schema = schema },
        },
      },
    },
  }
end

local contents, resources = {}, { "rbac.yaml" }
for _, entry in ipairs(kinds.all) do
  local name = ("%s_%s.yaml"):format(kinds.GROUP, entry.plural)
  contents[name] = HEADER .. native.rt.yaml.encode(definition(entry))
  table.insert(resources, name)
end
table.sort(resources)
contents.Kustomization = HEADER
  .. native.rt.yaml.encode({
    apiVersion = "kustomize.config.k8s.io/v1beta1",
    kind = "Kustomization",
    resources = resources,
  })

for name, content in pairs(contents) do
  local file = io.open(FOLDER .. name, arg[1] == "--check" and "r" or "w")
  if arg[1] ~= "--check" then
    assert(assert(assert(file):write(content)):close())
  elseif not file or file:read("a") ~= content then
    io.stderr:write(FOLDER, name, " is out of date; run tools/tower-crds.lua\n")
    os.exit(1)
  end
end
