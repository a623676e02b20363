-- What a Lua file does, told from its tokens without running it. Comments, and code inside strings, do not count.
local lua_source = {}

local READERS = { asset = true, require = true, script = true }

---@param source string
---@param at integer where a quote opens a string
---@return integer last where it closes
local function closing_quote(source, at)
  local stops = "[\\" .. source:sub(at, at) .. "]"
  local last = source:find(stops, at + 1)
  while last and source:sub(last, last) == "\\" do
    last = source:find(stops, last + 2)
  end
  return last or #source
end

---Names, strings and single signs. A string is given as a double quote and then its content.
---@param source string
---@return string[]
local function tokens_of(source)
  local tokens, at = {}, source:find("%S")
  while at do
    local is_comment = source:sub(at, at + 1) == "--"
    local level, first = source:match("^%[(=*)%[()", is_comment and at + 2 or at)
    local last
    if level then
      last = select(2, source:find("]" .. level .. "]", first, true)) or #source
      tokens[#tokens + 1] = not is_comment and '"' .. source:sub(first, last - #level - 2) or nil
    elseif is_comment then
      last = source:find("[\r\n]", at) or #source
    elseif source:find("^[\"']", at) then
      last = closing_quote(source, at)
      table.insert(tokens, '"' .. source:sub(at + 1, last - 1))
    else
      last = select(2, source:find("^[%w_]+", at)) or at
      table.insert(tokens, source:sub(at, last))
    end
    at = source:find("%S", last + 1)
  end
  return tokens
end

---@class SourceRead
---@field name string with dots for slashes
---@field is_module boolean it is read with `require`
---@field is_prefix boolean the rest of the name is computed, as in `require("site.teams." .. team)`

---The calls of `require`, `asset` and `script` whose argument is a string, or begins with one.
---@param source string
---@return SourceRead[]
function lua_source.reads(source)
  local tokens, reads = tokens_of(source), {}
  for index, token in ipairs(tokens) do
    local at = (tokens[index + 1] == "(" or tokens[index + 1] == ",") and index + 2 or index + 1 -- a comma, in `pcall`
    local name = READERS[token] and tokens[at] and tokens[at]:match('^"(.+)')
    if name then
      local is_prefix = tokens[at + 1] == "." and tokens[at + 2] == "."
      table.insert(reads, { name = name:gsub("/", "."), is_module = token == "require", is_prefix = is_prefix })
    end
  end
  return reads
end

---Whether a text compiles as Lua and has a `return`, as a module does.
---@param source string
---@return boolean
function lua_source.is_module(source)
  for _, token in ipairs(load(source) and tokens_of(source) or {}) do
    if token == "return" then
      return true
    end
  end
  return false
end

---Whether it only declares types for lua-language-server.
---@param source string
---@return boolean
function lua_source.is_declarations(source)
  return source:gsub("^\u{FEFF}", ""):find("^%-%-%-%s?@meta") ~= nil and not lua_source.is_module(source)
end

return lua_source
