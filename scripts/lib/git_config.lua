-- Files in the syntax of git-config(1): .gitmodules and .lfsconfig.
local failures = require("lib.failures")
local paths = require("lib.paths")
local tables = require("lib.tables")

---@class GitConfigEntry
---@field section string in lower case
---@field name string of the subsection, or ""
---@field key string in lower case
---@field value string

---@alias DeclaredSubmodule { url: string?, update: string? }

local git_config = {}

local MOST_KIB = 64
local ESCAPES = { n = "\n", t = "\t", b = "\b", ['"'] = '"', ["\\"] = "\\", ["\n"] = "" }

---Reads a value. White space is kept inside quotes and between words, and dropped at both ends.
---@param content string which ends with a line end
---@param at integer
---@return string? value
---@return integer at the first byte after it
local function read_value(content, at)
  local pieces, blanks, quoted = {}, "", false
  while true do
    local piece = content:match("^[ \t]+", at) or content:match('^[^ \t\n"\\#;]+', at) or content:sub(at, at)
    if piece == "\n" or piece == "" or (not quoted and (piece == "#" or piece == ";")) then
      return not quoted and table.concat(pieces) or nil, at
    end
    at = at + #piece
    if not quoted and piece:find("^[ \t]") then
      blanks = pieces[1] and blanks .. piece or ""
    else
      if piece == '"' then
        piece, quoted = "", not quoted
      elseif piece == "\\" then
        piece, at = ESCAPES[content:sub(at, at)], at + 1
      end
      if not piece then
        return nil, at - 1
      end
      pieces[#pieces + 1], blanks = blanks .. piece ~= "" and blanks .. piece or nil, ""
    end
  end
end

---@param content string
---@param at integer
---@return { section: string, name: string }? header
---@return integer at
local function read_header(content, at)
  local word, after = content:match("^%[([%w.-]+)%]()", at)
  if word then
    local section, name = word:lower():match("^([^.]*)%.?(.*)$")
    return { section = section, name = name }, after
  end
  local name = ""
  word, after = content:match('^%[([%w.-]+)[ \t]+"()', at)
  while word do
    local piece, escaped
    piece, after = content:match('^([^"\\\n]*)()', after)
    name, escaped = name .. piece, content:match("^\\([^\n])", after)
    if not escaped then
      break
    end
    name, after = name .. escaped, after + 2
  end
  if word and content:sub(after, after + 1) == '"]' then
    return { section = word:lower(), name = name }, after + 2
  end
  return nil, at
end

---No line is quoted in a failure, since a URL may have a password in it.
---@param content string
---@param file string named in the failure
---@return GitConfigEntry[]? entries in the file's order
---@return Failure? failure
function git_config.parse(content, file)
  if #content > MOST_KIB * 1024 then
    return nil, failures.config(("%s is larger than %d KiB"):format(file, MOST_KIB), failures.FIX_THE_FILE)
  end
  content = content:gsub("^\239\187\191", ""):gsub("\r\n", "\n") .. "\n"
  local entries, at, header = {}, 1, nil
  while at <= #content do
    local after = content:match("^%s+()", at) or content:match("^[#;][^\n]*()", at)
    local key, after_key = content:match("^(%a[%w-]*)[ \t]*()", at)
    local is_valid = true
    if after then
      at = after
    elseif key and header then
      local value ---@type string?
      if content:find("^=", after_key) then
        value, at = read_value(content, after_key + 1)
      else
        value, at = content:find("^\n", after_key) and "true", after_key
      end
      entries[#entries + 1], is_valid = tables.merge(header, { key = key:lower(), value = value }), value ~= nil
    else
      header, at = read_header(content, at)
      is_valid = header ~= nil
    end
    if not is_valid then
      local _, lines = content:sub(1, at - 1):gsub("\n", "")
      local message = ("line %d of %s is not in Git's syntax"):format(lines + 1, file)
      return nil, failures.config(message, failures.FIX_THE_FILE)
    end
  end
  return entries
end

---@param entries GitConfigEntry[] of a .gitmodules
---@return table<string, DeclaredSubmodule> by_path
function git_config.submodules(entries)
  local by_name, by_path = {}, {}
  for _, entry in ipairs(entries) do
    if entry.section == "submodule" then
      local submodule = tables.ensure(by_name, entry.name)
      submodule[entry.key] = entry.value
      local path = entry.key == "path" and paths.clean(entry.value, "")
      if path and path ~= "" then
        by_path[path] = submodule
      end
    end
  end
  return by_path
end

return git_config
