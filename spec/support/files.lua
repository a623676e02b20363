---Temporary folders and whole files.
local at_exit = require("spec.support.at_exit")
local shell = require("spec.support.shell")

local M = {}

---@param path string
---@return string? content nil if there is no such file
function M.read(path)
  local file = io.open(path, "rb")
  if not file then
    return nil
  end
  local content = file:read("a")
  file:close()
  return content
end

---Makes the parent folders too.
---@param path string
---@param content string
---@return string path
function M.write(path, content)
  local file = io.open(path, "wb")
  if not file then
    shell.run({ "mkdir", "-p", path:match("^(.*)/") })
    file = assert(io.open(path, "wb"))
  end
  assert(file:write(content))
  assert(file:close())
  return path
end

---A new folder, removed when the test run ends.
---@param contents? table<string, string> content by relative path
---@return string path
function M.temp_dir(contents)
  local dir = shell.run({ "mktemp", "-d", "-t", "deployer-spec.XXXXXX" })
  at_exit(function()
    shell.run({ "rm", "-rf", dir })
  end)
  for path, content in pairs(contents or {}) do
    M.write(dir .. "/" .. path, content)
  end
  return dir
end

---@param content string
---@param name? string
---@return string path
function M.temp_file(content, name)
  return M.write(M.temp_dir() .. "/" .. (name or "file"), content)
end

return M
