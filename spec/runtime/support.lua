---What the runtime's specs share. They run in the spec host, which has the module `host`.
local assert = require("luassert")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local host = require("host")

local M = {}

---The primitives. Those that wait need a task: see `waiting`.
M.rt = host.run(function(rt)
  return rt
end)

---The same functions, with each call in a task of its own.
function M.waiting(functions)
  local wrapped = {}
  for name, call in pairs(functions) do
    wrapped[name] = function(...)
      local arguments = table.pack(...)
      return host.run(function()
        return call(table.unpack(arguments, 1, arguments.n))
      end)
    end
  end
  return wrapped
end

---Like `eventually`, with the loop running meanwhile.
function M.await(what, check, timeout)
  return eventually(what, function()
    host.turn(0.03)
    return check()
  end, timeout)
end

---The value of a call that must succeed.
function M.ok(value, failure)
  if value == nil then
    error(failure and failure.kind .. ": " .. failure.message or "no value", 2)
  end
  return value
end

local function failure_check(retryable)
  return function(kind, value, failure)
    assert.equal("nil", type(value))
    assert.same({ kind, retryable }, { failure.kind, failure.retryable }, failure.message)
    return failure
  end
end

---Both take a kind and a call's results, and return the failure: one that lasts, or one worth a retry.
M.fails, M.fails_for_now = failure_check(false), failure_check(true)

function M.raises(text, call, ...)
  local ran, problem = pcall(call, ...)
  assert.is_false(ran, "nothing was raised")
  assert.matches(text, problem, 1, true)
end

---Sends the log to a new file until `host.log_to()`, and returns a function that reads it.
function M.capture_log(options)
  local path = files.temp_file("")
  host.log_to(path, options)
  return function()
    return files.read(path)
  end
end

---The value of a series, written as in the exposition; 0 if there is none.
function M.metric(series)
  return tonumber(host.metrics():match("\n" .. series:gsub("%p", "%%%0") .. " (%S+)")) or 0
end

---Sets variables (false unsets), and returns a function that puts the old values back.
function M.set_environment(variables)
  local old = {}
  for name, value in pairs(variables) do
    old[name] = os.getenv(name) or false
    host.setenv(name, value or nil)
  end
  return function()
    M.set_environment(old)
  end
end

function M.without_proxies()
  local variables = {}
  for _, name in ipairs({ "http_proxy", "https_proxy", "all_proxy", "no_proxy" }) do
    variables[name], variables[name:upper()] = false, false
  end
  return M.set_environment(variables)
end

-- stylua: ignore
local PIECES = {
  "a", "yes", "null", "1", "0x1F", "1e3", ".", " ", "\n", "\r", "\t", "\"", "'", "\\", "/", ": ", "#", "- ", "---",
  "...", "<<", "{", "[", "*", "&", "!", "%", "~", "\1", "\127", "é", utf8.char(0x85), utf8.char(0xA0),
  utf8.char(0x2028), utf8.char(0xFEFF), utf8.char(0x1F600),
}

local function random_text()
  local pieces = {}
  for index = 1, math.random(0, 4) do
    pieces[index] = PIECES[math.random(#PIECES)]
  end
  return table.concat(pieces)
end

---Any value that JSON can hold. The caller seeds `math.random`.
function M.random_value(depth)
  local kind = math.random(depth > 0 and 10 or 6)
  if kind <= 6 then
    local float = (math.random() + 0.1) * 10.0 ^ math.random(-30, 30)
    return ({ random_text(), random_text() .. "\0", random_text(), math.random(0), float, M.rt.json.null })[kind]
  end
  local container = kind <= 8 and M.rt.json.array() or {}
  for index = 1, math.random(0, 4) do
    container[kind <= 8 and index or random_text()] = math.random(8) > 1 and M.random_value(depth - 1)
  end
  return container
end

return M
