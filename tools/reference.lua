#!/usr/bin/env lua5.4
-- Writes docs/reference.md from the LuaCATS definitions. With --check it fails if that page is out of date.

local PAGE = "docs/reference.md"
local INTRODUCTION = [[
# Policy reference

Every primitive, hook and type that policy meets. [The policy guide](guides/policy.md) shows how they are used.

This page is made by `tools/reference.lua` from the definitions that the editor reads. Change those, and run it again.
]]
local CHAPTERS = {
  { "Hooks, controllers and engines", "scripts/types/policy.lua" },
  { "The Deployment", "scripts/types/deployment.lua" },
  { "The runtime", "scripts/types/runtime.lua" },
  { "Kubernetes", "scripts/types/kube.lua" },
  { "HTTP and Git", "scripts/types/outside.lua" },
  {
    "For engines",
    "scripts/services/attempt.lua",
    "scripts/services/release.lua",
    "scripts/engines/common/job.lua",
    "scripts/engines/common/held_run.lua",
    "scripts/services/settings.lua",
  },
  { "The mock kit", "kit/deployer/mock/init.lua" },
}
-- How a function's table is reached. Functions of other tables are not public.
local PREFIXES = {
  rt = "rt.",
  mock = "mock.",
  job = "job.",
  held_run = "held_run.",
  Attempt = "attempt:",
  Release = "release:",
  World = "world:",
}
for name in ("backoff git http json kube secret yaml"):gmatch("%S+") do
  PREFIXES[name] = "rt." .. name .. "."
end
local PRIVATE = { ["attempt:new"] = true, ["release:open"] = true, SettingType = true }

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

---@param name string
---@param type_name string
---@param words string
---@return string
local function row(name, type_name, words)
  return ("| %s | `%s` | %s |"):format(name, type_name:gsub("|", "\\|"), (words:gsub("|", "\\|")))
end

---@class Block
---@field words string[]
---@field rows string[]
---@field title? string
---@field private? boolean

---@param block Block
---@param tag string
---@param text string
local function read_tag(block, tag, text)
  local name, rest = text:match("^(%S+) ?(.*)$")
  if tag == "class" then
    local class, parent = text:match("^(%w+):? ?(%w*)")
    block.title = class
    block.words[#block.words + 1] = parent ~= "" and ("It has the fields of %s too."):format(parent) or nil
  elseif tag == "alias" then
    block.title, block.words[#block.words + 1] = name, ("One of `%s`."):format(rest:gsub("|", "`, `"))
  elseif (tag == "field" and name ~= "private" and name ~= "package") or tag == "param" then
    table.insert(block.rows, row("`" .. name .. "`", split_type(rest)))
  elseif tag == "return" then
    table.insert(block.rows, row("returns", split_type(text)))
  end
  block.private = block.private or tag == "private" or tag == "package"
end

---@param line string
---@return string?
local function signature(line)
  local owner, name, parameters = line:match("^function ([%w_]+)[.:]([%w_]+)(%b())")
  if owner then
    return PREFIXES[owner] and PREFIXES[owner] .. name .. parameters
  end
  return line:match("^function ([%w_]+%b())")
end

---@param path string
---@param lines string[] added to
local function document(path, lines)
  local block = { words = {}, rows = {} }
  for line in (assert(io.open(path)):read("a") .. "\n"):gmatch("(.-)\n") do -- a last, empty line ends the last block
    local tag, text = line:match("^%-%-%-@(%a+) ?(.*)$")
    if tag then
      read_tag(block, tag, text == "" and "-" or text)
    elseif line:find("^%-%-%-") then
      table.insert(block.words, line:sub(4))
    else
      local called = signature(line)
      local title = called or block.title
      if title and not block.private and not PRIVATE[title:match("^[^(]*")] then
        table.insert(lines, ("%s `%s`\n"):format(called and "####" or "###", title))
        lines[#lines + 1] = block.words[1] and table.concat(block.words, " ") .. "\n"
        lines[#lines + 1] = block.rows[1]
          and "| | Type | |\n| --- | --- | --- |\n" .. table.concat(block.rows, "\n") .. "\n"
      end
      block = { words = {}, rows = {} }
    end
  end
end

local lines = { INTRODUCTION }
for _, chapter in ipairs(CHAPTERS) do
  table.insert(lines, "## " .. chapter[1] .. "\n")
  for index = 2, #chapter do
    document(chapter[index], lines)
  end
end
local page = table.concat(lines, "\n")

if arg[1] ~= "--check" then
  assert(assert(io.open(PAGE, "w")):write(page)):close()
elseif assert(io.open(PAGE)):read("a") ~= page then
  io.stderr:write(PAGE, " is out of date: run tools/reference.lua\n")
  os.exit(1)
end
