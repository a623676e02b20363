---Runs commands. A command is a list of words, so nothing in it is ever read as shell.
local M = {}

---@class spec.RunOptions
---@field env? table<string, string|number|false> added to the environment; false removes a variable
---@field cwd? string
---@field stdin? string
---@field timeout? number seconds (default 120); the status is then 124

---@param word string|number
---@return string
function M.quote(word)
  return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

---Joins lists of words into one.
---@param ... (string|number)[]
---@return (string|number)[]
function M.words(...)
  local words = {}
  for _, list in ipairs({ ... }) do
    table.move(list, 1, #list, #words + 1, words)
  end
  return words
end

---The shell text that runs `argv` with the folder and environment of `options`.
---@param argv (string|number)[]
---@param options? spec.RunOptions
---@return string
function M.command_line(argv, options)
  options = options or {}
  local flags, assignments = { "env", options.cwd and "--chdir=" .. options.cwd }, {}
  for name, value in pairs(options.env or {}) do
    table.insert(value and assignments or flags, value and name .. "=" .. value or "--unset=" .. name)
  end
  local words = M.words(flags, assignments, argv)
  for index, word in ipairs(words) do
    words[index] = M.quote(word)
  end
  return table.concat(words, " ")
end

---@param argv (string|number)[]
---@param options? spec.RunOptions
---@return { ok: boolean, status: integer, stdout: string, stderr: string }
function M.try(argv, options)
  options = options or {}
  local input_path, errors_path = os.tmpname(), os.tmpname()
  assert(assert(io.open(input_path, "wb")):write(options.stdin or "")):close()
  local line = ("exec timeout --foreground --kill-after 5 %s %s <%s 2>%s"):format(
    options.timeout or 120,
    M.command_line(argv, options),
    M.quote(input_path),
    M.quote(errors_path)
  )
  local pipe = assert(io.popen(line))
  local stdout = pipe:read("a")
  local _, how, code = pipe:close()
  local errors = assert(io.open(errors_path, "rb"))
  local stderr = errors:read("a")
  errors:close()
  os.remove(input_path)
  os.remove(errors_path)
  local status = how == "signal" and 128 + code or code
  return { ok = status == 0, status = status, stdout = stdout, stderr = stderr }
end

---Returns the standard output without its last newline. Raises if the command fails.
---@param argv (string|number)[]
---@param options? spec.RunOptions
---@return string
function M.run(argv, options)
  local result = M.try(argv, options)
  if not result.ok then
    error(("`%s` exited with %d:\n%s"):format(table.concat(argv, " "), result.status, result.stderr), 2)
  end
  return (result.stdout:gsub("\n$", ""))
end

return M
