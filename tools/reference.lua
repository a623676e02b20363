#!/usr/bin/env lua5.4
-- Writes docs/reference.md from the LuaCATS definitions. With --check it fails if that page is out of date. With
-- --surface it prints the public names and their types, of which spec/unit/public_surface.txt is the snapshot.
local public = dofile("scripts/lib/public.lua")

local PAGE = "docs/reference.md"
local INTRODUCTION = [[
# Policy reference

What is on this page is public: a release that changes it has an upgrade step in the changelog. Everything else in `scripts/` is internal, and any release may rename or change it. [The policy guide](guides/policy.md) shows how the parts are used.

| Public | Names |
| --- | --- |
| Hooks | %s |
| Engines, each an [Engine](#engine) | %s |
| Credential providers, each a [CredentialProvider](#credentialprovider) | %s |
| Modules | %s |
| Types and functions | [`rt`](#the-runtime), [health scripts](#health), [Controller](#controller), [Attempt](#attempt), [Release](#release), and [the mock kit](#the-mock-kit) |

`tools/reference.lua` makes this page from the definitions that an editor reads.
]]
local CHAPTERS = {
  { "Hooks, controllers and engines", "scripts/types/policy.lua" },
  { "The Deployment", "scripts/types/deployment.lua" },
  { "The runtime", "scripts/types/runtime.lua" },
  { "Kubernetes", "scripts/types/kube.lua" },
  { "HTTP and Git", "scripts/types/outside.lua" },
  { "Attempts and releases", "scripts/services/attempt.lua", "scripts/services/release.lua" },
}
for _, module in ipairs(public.MODULES) do
  local path = ("scripts/%s.lua"):format(module:gsub("%.", "/"))
  table.insert(CHAPTERS, { ("`%s`"):format(module), path, owner = module:match("[^.]+$") })
end
table.insert(CHAPTERS, { "The mock kit", "kit/deployer/mock/init.lua" })

-- How the members of a table are reached. Besides these, only a public module's own table is public.
local PREFIXES =
  { rt = "rt.", mock = "mock.", ["Attempt:"] = "attempt:", ["Release:"] = "release:", ["World:"] = "world:" }
for name in ("backoff git http json kube memo secret yaml"):gmatch("%S+") do
  PREFIXES[name] = "rt." .. name .. "."
end
local PRIVATE_CLASSES = { SettingType = true }
local HIDDEN_FIELDS = { private = true, package = true, protected = true }
local INTERNAL = "^%(internal%)" -- begins the words about a field that other bundled files use, and sites may not

---Splits "type words about it". A space belongs to the type inside brackets, and after a colon or a comma.
---@param text string
---@return string type
---@return string words
local function split_type(text)
  local depth = 0
  for position, character in text:gmatch("()(.)") do
    depth = depth + (character:find("[({<]") and 1 or character:find("[)}>]") and -1 or 0)
    if character == " " and depth == 0 and not text:sub(position - 1, position - 1):find("[:,]") then
      return text:sub(1, position - 1), text:sub(position + 1)
    end
  end
  return text, ""
end

---The definition of a class, an alias, a function or a constant.
---@class Definition
---@field title? string
---@field words string[]
---@field rows { name: string, type: string, words: string }[]
---@field is_type? boolean
---@field private? boolean

---@param definition Definition
---@param tag string
---@param text string
local function read_tag(definition, tag, text)
  local name, rest = text:match("^(%S+) ?(.*)$")
  if tag == "class" then
    local class, parent = text:match("^(%w+):? ?(%w*)")
    definition.title, definition.is_type, definition.private = class, true, PRIVATE_CLASSES[class]
    definition.words[#definition.words + 1] = parent ~= "" and ("It has the fields of %s too."):format(parent) or nil
  elseif tag == "alias" then
    definition.title, definition.is_type = name, true
    table.insert(definition.rows, { name = "is", type = rest, words = "" })
  elseif (tag == "field" and not HIDDEN_FIELDS[name]) or tag == "param" or tag == "return" then
    local type_name, words = split_type(tag == "return" and text or rest)
    local row = { name = tag == "return" and "returns" or "`" .. name .. "`", type = type_name, words = words }
    definition.rows[#definition.rows + 1] = not words:find(INTERNAL) and row or nil
  end
  definition.private = definition.private or HIDDEN_FIELDS[tag]
end

---How a site writes the function or the constant that a line defines, if that is public.
---@param line string
---@param module_table? string
---@return string?
local function public_name(line, module_table)
  local owner, separator, member = line:match("^function ([%w_]+)([.:])([%w_]+%b())")
  if not owner then
    local names, value
    owner, separator, names, value = line:match("^([%w_]+)(%.)(%a[%w_., ]-) =(.*)")
    member = names and names .. (value:match("^ step%.public%(function(%b())") or "")
  end
  if not owner then
    return line:match("^function ([%w_]+%b())")
  end
  local prefix = owner == module_table and owner .. "." or PREFIXES[separator == ":" and owner .. ":" or owner]
  return prefix and prefix .. member
end

---@param chapter table
---@return Definition[]
local function definitions_of(chapter)
  local definitions, definition = {}, { words = {}, rows = {} }
  for index = 2, #chapter do
    for line in (assert(io.open(chapter[index])):read("a") .. "\n"):gmatch("(.-)\n") do
      local tag, text = line:match("^%-%-%-@(%a+) ?(.*)$")
      if tag then
        read_tag(definition, tag, text == "" and "-" or text)
      elseif line:find("^%-%-%-") then
        table.insert(definition.words, line:sub(4))
      else
        definition.title = definition.title or public_name(line, chapter.owner)
        definitions[#definitions + 1] = definition.title and not definition.private and definition or nil
        definition = { words = {}, rows = {} }
      end
    end
  end
  return definitions
end

---The modules directly inside a folder of scripts/.
---@param folder string
---@return string[]
local function modules_in(folder)
  local names = {}
  for path in assert(io.popen(("ls scripts/%s/*.lua scripts/%s/*/init.lua 2>/dev/null"):format(folder, folder))):lines() do
    local name = path:match("([^/]+)/init%.lua$") or path:match("([^/]+)%.lua$")
    names[#names + 1] = name ~= folder and folder .. "." .. name or nil
  end
  table.sort(names)
  return names
end

---@return string[][] names the hooks, the engines, the providers and the other modules
local function entry_points()
  local hooks = {}
  for name in pairs(public.SITE_TYPES) do
    table.insert(hooks, name)
  end
  table.sort(hooks)
  return { hooks, modules_in("engines"), modules_in("credentials"), public.MODULES }
end

---@return string
local function page()
  local lists = entry_points()
  for index, names in ipairs(lists) do
    lists[index] = "`" .. table.concat(names, "`, `") .. "`"
  end
  local lines = { INTRODUCTION:format(table.unpack(lists)) }
  for _, chapter in ipairs(CHAPTERS) do
    table.insert(lines, "## " .. chapter[1] .. "\n")
    for _, definition in ipairs(definitions_of(chapter)) do
      assert(definition.words[1] or definition.rows[1], definition.title .. " is public, and has no description")
      table.insert(lines, ("%s `%s`\n"):format(definition.is_type and "###" or "####", definition.title))
      lines[#lines + 1] = definition.words[1] and table.concat(definition.words, " ") .. "\n"
      local rows = { "| | Type | |\n| --- | --- | --- |\n" }
      for _, row in ipairs(definition.rows) do
        table.insert(
          rows,
          ("| %s | `%s` | %s |\n"):format(row.name, row.type:gsub("|", "\\|"), (row.words:gsub("|", "\\|")))
        )
      end
      lines[#lines + 1] = rows[2] and table.concat(rows)
    end
  end
  return table.concat(lines, "\n")
end

---A line for each name and each field, with its types and no prose, sorted.
---@return string
local function surface()
  local lines = {}
  for index, names in ipairs(entry_points()) do
    for _, name in ipairs(names) do
      table.insert(lines, (index == 1 and "site.lua " or "module ") .. name)
    end
  end
  for _, chapter in ipairs(CHAPTERS) do
    for _, definition in ipairs(definitions_of(chapter)) do
      local parts = { definition.title }
      for _, row in ipairs(definition.rows) do
        local typed = ("%s: %s"):format(row.name:gsub("`", ""), row.type)
        table.insert(
          definition.is_type and lines or parts,
          definition.is_type and definition.title .. "." .. typed or typed
        )
      end
      table.insert(lines, table.concat(parts, "; "))
    end
  end
  table.sort(lines)
  return table.concat(lines, "\n") .. "\n"
end

if arg[1] == "--surface" then
  io.write(surface())
elseif arg[1] ~= "--check" then
  assert(assert(io.open(PAGE, "w")):write(page())):close()
elseif assert(io.open(PAGE)):read("a") ~= page() then
  io.stderr:write(PAGE, " is out of date: run tools/reference.lua\n")
  os.exit(1)
end
