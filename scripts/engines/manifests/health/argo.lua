-- Runs a health script as Argo CD does: a plain chunk of Lua 5.1, with the object in the global `obj`.
local tables = require("lib.tables")

local STATUSES = tables.set("Healthy Suspended Progressing Missing Degraded Unknown")
local DATE_FIELDS = { Y = "year", m = "month", d = "day", H = "hour", M = "minute", S = "second" }

---In Argo CD's Lua, null is nil and a whole number prints with no fraction.
---@param rt Runtime
---@param value any
---@return any
local function plain(rt, value)
  if type(value) ~= "table" then
    if value == rt.json.null then
      return nil
    end
    return type(value) == "number" and math.tointeger(value) or value
  end
  local copy = {}
  for key, member in pairs(value) do
    copy[key] = plain(rt, member)
  end
  return copy
end

---`os.time` and `os.date`, in UTC, which is the time zone of Argo CD's image too.
---@param rt Runtime
---@return table
local function clock(rt)
  local os = {}
  function os.time(date)
    if not date then
      return math.floor(rt.time.now())
    end
    local function field(name, default)
      return math.floor(tonumber(date[name]) or assert(default, "os.time needs the field " .. name))
    end
    local months = field("year") * 12 + field("month") - 1
    local month_start = rt.time.parse(("%04d-%02d-01T00:00:00Z"):format(math.floor(months / 12), months % 12 + 1))
    local seconds = (((field("day") - 1) * 24 + field("hour", 12)) * 60 + field("min", 0)) * 60 + field("sec", 0)
    return math.floor(assert(month_start, "os.time cannot represent that date")) + seconds
  end
  function os.date(format, time)
    local date = rt.time.date(time or rt.time.now())
    format = (format or "%Y-%m-%d %H:%M:%S"):gsub("^!", "")
    if format == "*t" then
      return tables.merge(date, { min = date.minute, sec = date.second, wday = date.weekday % 7 + 1, isdst = false })
    end
    return (
      format:gsub("%%(.)", function(letter)
        return letter == "%" and "%" or ("%02d"):format(date[assert(DATE_FIELDS[letter], "os.date lacks %" .. letter)])
      end)
    )
  end
  return os
end

---@param library table
---@param additions table
---@return table
local function extended(library, additions)
  return setmetatable(additions, { __index = library })
end

---Each run gets a fresh environment, since scripts assign globals.
---@param rt Runtime
---@param object Object
---@return table
local function environment(rt, object)
  local globals = {
    obj = plain(rt, object),
    os = clock(rt),
    math = extended(math, {}),
    string = extended(string, {}),
    table = extended(table, { getn = rawlen }),
    unpack = table.unpack,
    assert = assert,
    error = error,
    ipairs = ipairs,
    next = next,
    pairs = pairs,
    pcall = pcall,
    print = print,
    select = select,
    tonumber = tonumber,
    tostring = tostring,
    type = type,
    getmetatable = getmetatable,
    setmetatable = setmetatable,
  }
  globals._G = globals
  function globals.require(name)
    return type(globals[name]) == "table" and globals[name] or error("there is no module " .. tostring(name), 2)
  end
  return globals
end

---@param rt Runtime
---@param health_script HealthScript
---@param object Object
---@return HealthVerdict? health nothing if the script has no opinion
return function(rt, health_script, object)
  local chunk = assert(load(health_script.text, health_script.chunk_name, "t", environment(rt, object)))
  local succeeded, result = pcall(chunk)
  if not succeeded or (result ~= nil and type(result) ~= "table") then
    local fault = succeeded and "it must return a table" or tostring(result)
    return { status = "Unknown", message = "its health script failed: " .. fault }
  end
  local status, message = tables.dig(result, "status") or "", tables.dig(result, "message")
  if status == "" then
    return nil
  elseif not STATUSES[status] then
    return { status = "Unknown", message = ("its health script gave the status %s"):format(tostring(status)) }
  end
  return { status = status, message = message ~= "" and message ~= nil and tostring(message) or nil }
end
