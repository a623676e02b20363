#!/usr/bin/env lua5.4
-- Writes the tables in docs/reference from their sources: the CRDs, --help and the metrics' definitions. It replaces
-- what follows MARKER in each page. With --check it fails if a page is out of date. It needs `make binaries`.
package.cpath = "build/lua/?.so;" .. package.cpath
local yaml = require("deployer.native").rt.yaml

local MARKER = "<!-- tools/manual.lua writes the rest of this page. -->\n"

---@param path string
---@return string
local function read(path)
  local file = assert(io.open(path))
  local content = file:read("a")
  file:close()
  return content
end

---@param command string
---@return string
local function output_of(command)
  local pipe = assert(io.popen(command))
  local output = pipe:read("a")
  assert(pipe:close())
  return output
end

---@param map table<string, any>
---@return string[]
local function sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    table.insert(keys, key)
  end
  table.sort(keys)
  return keys
end

---@param heading string[]
---@param rows string[][] the first cell of each is set as code
---@return string
local function markdown_table(heading, rows)
  local lines = { "| " .. table.concat(heading, " | ") .. " |", ("| --- "):rep(#heading) .. "|" }
  for _, row in ipairs(rows) do
    local cells = { "`" .. row[1] .. "`" }
    for index = 2, #row do
      cells[index] = row[index]:gsub("[|<*~\n]", function(character)
        return character == "\n" and "<br>" or "\\" .. character
      end)
    end
    table.insert(lines, "| " .. table.concat(cells, " | ") .. " |")
  end
  return table.concat(lines, "\n") .. "\n"
end

---@param path string
---@return table schema
---@return string kind
local function schema_in(path)
  local crd = assert(yaml.decode(read(path)))[1]
  return crd.spec.versions[1].schema.openAPIV3Schema, crd.spec.names.kind
end

---@param field table
---@return string
local function type_of(field)
  local name = field.format == "date-time" and "time" or field.type
  if field.maxItems then
    return ("list, up to %d"):format(field.maxItems)
  elseif field.maximum then
    return ("%d to %d"):format(field.minimum, field.maximum)
  end
  return field.enum and table.concat(field.enum, ", ") or name == "array" and "list" or name
end

---Adds a row for each field, at any depth.
---@param rows string[][]
---@param schema table
---@param prefix string
---@return string[][] rows
local function add_fields(rows, schema, prefix)
  local required = {}
  for _, name in ipairs(schema.required or {}) do
    required[name] = ", required"
  end
  for _, name in ipairs(sorted_keys(schema.properties or {})) do
    local field = schema.properties[name]
    local description = assert(field.description, prefix .. name .. " has no description")
    if name == "postDeployment" then -- it repeats the fields of the spec
      description = ("%s It takes %s."):format(description, table.concat(sorted_keys(field.properties), ", "))
      field = { type = field.type }
    end
    table.insert(rows, { prefix .. name, type_of(field) .. (required[name] or ""), description })
    add_fields(rows, field.items or field, prefix .. name .. (field.items and "[]." or "."))
  end
  return rows
end

---@return string
local function deployment()
  local schema, sections = schema_in("deploy/crds/techzone.techzone.ibm.com_deployments.yaml"), {}
  for index, name in ipairs({ "spec", "status" }) do
    local part = schema.properties[name]
    local fields = markdown_table({ "Field", "Type", "Meaning" }, add_fields({}, part, ""))
    sections[index] = ("## %s\n\n%s\n\n%s"):format(name:gsub("^.", string.upper), part.description, fields)
  end
  return table.concat(sections, "\n")
end

---@param schema table
---@return string
local function untyped_fields(schema)
  local rows = {}
  for index, name in ipairs(sorted_keys(schema.properties)) do
    rows[index] = { name, schema.properties[name].description }
  end
  return markdown_table({ "Field", "Meaning" }, rows)
end

---@return string
local function tower()
  local sections, status = {}, nil
  for path in output_of("LC_ALL=C ls deploy/crds/tower/tower.ansible.com_*.yaml"):gmatch("[^\n]+") do
    local schema, kind = schema_in(path)
    local spec = schema.properties.spec
    local fields = untyped_fields(spec.properties.config or spec)
    table.insert(sections, ("## %s\n\n%s\n\n%s"):format(kind, schema.description, fields))
    status = schema.properties.status -- the same for every kind
  end
  return table.concat(sections, "\n") .. "\n## Status\n\n" .. untyped_fields(status)
end

---@return string
local function commands()
  return "```\n" .. output_of("build/itz-deployer --help") .. "```\n"
end

---C defines a metric as a `struct metric`, and Lua as a table that starts with `name` and `help`.
---@return string
local function metrics()
  local help_by_name, rows = {}, {}
  local c = output_of("find runtime -name '*.c' -exec cat {} +")
  for name, help in c:gmatch('struct metric [%u_]+ =%s*{[^"}]*"([%l_]+)"[^"}]*"([^"]+)"') do
    help_by_name[name] = help
  end
  local lua = output_of("find scripts -name '*.lua' -exec cat {} +")
  for name, help in lua:gmatch('name = "(itz_[%l_]+)",%s*help = "([^"]+)"') do
    help_by_name[name] = help
  end
  for index, name in ipairs(sorted_keys(help_by_name)) do
    rows[index] = { name, help_by_name[name] }
  end
  return markdown_table({ "Metric", "Meaning" }, rows)
end

local PAGES = { commands = commands, deployment = deployment, metrics = metrics, tower = tower }

for _, name in ipairs(sorted_keys(PAGES)) do
  local path = ("docs/reference/%s.md"):format(name)
  local page = read(path)
  local _, marker_end = page:find(MARKER, 1, true)
  local wanted = page:sub(1, assert(marker_end, path .. " has no marker")) .. "\n" .. PAGES[name]()
  if arg[1] ~= "--check" then
    assert(assert(assert(io.open(path, "w")):write(wanted)):close())
  elseif page ~= wanted then
    io.stderr:write(path, " is out of date; run tools/manual.lua\n")
    os.exit(1)
  end
end
