-- rt.http over the world's routes.
local rt = require("deployer.native").rt
local waiting = require("deployer.mock.waiting")

local http = {}

local KIND_BY_STATUS = {
  [401] = "Unauthorized",
  [403] = "Forbidden",
  [404] = "NotFound",
  [408] = "Timeout",
  [409] = "Conflict",
  [410] = "Gone",
  [413] = "TooLarge",
  [429] = "TooManyRequests",
}

---@param value any
---@return string
local function plain(value)
  return rt.secret.is(value) and rt.secret.reveal(rt.secret.wrap(value)) or tostring(value)
end

---Only the secrets in it are remembered, as by the runtime, and not the text around them.
---@param value any
---@return string
local function encode_json(value)
  local function remember(node)
    for _, member in pairs(type(node) == "table" and node or {}) do
      remember(member)
    end
    return rt.secret.is(node) and rt.secret.wrap(node)
  end
  local encoded = rt.json.encode(value)
  remember(value)
  return rt.secret.reveal(encoded)
end

---@param form table
---@return string
local function encode_form(form)
  local fields = {}
  for name, value in pairs(form) do
    fields[#fields + 1] = rt.hash.url_escape(name) .. "=" .. rt.hash.url_escape(plain(value))
  end
  table.sort(fields)
  return table.concat(fields, "&")
end

---The request as the server would see it. Header names are in lower case.
---@param request HttpRequest
---@return table
local function as_sent(request)
  assert(request.url, "url is missing")
  for _, field in ipairs({ "timeout", "size_limit", "patience" }) do
    assert(type(request[field] or 0) == "number", field .. " must be a number")
  end
  local bodies = (request.body and 1 or 0) + (request.json ~= nil and 1 or 0) + (request.form and 1 or 0)
  assert(bodies <= 1, "a request has only one of body, json and form")
  local sent = { url = plain(request.url), headers = {}, timeout = request.timeout, ca = request.ca }
  sent.body = request.body and plain(request.body)
  if request.json ~= nil then
    sent.body, sent.headers["content-type"] = encode_json(request.json), "application/json"
    sent.json = rt.json.decode(sent.body)
  elseif request.form then
    sent.body, sent.headers["content-type"] = encode_form(request.form), "application/x-www-form-urlencoded"
  end
  for name, value in pairs(request.headers or {}) do
    sent.headers[name:lower()] = plain(value)
  end
  sent.method = request.method or (sent.body and "POST" or "GET")
  return sent
end

---@param reply table
---@param host string
---@return HttpResponse? response
---@return Failure? failure
local function as_received(reply, host)
  local status = reply.status or 200
  local response =
    { status = status, headers = {}, body = reply.json ~= nil and rt.json.encode(reply.json) or reply.body or "" }
  for name, value in pairs(reply.headers or {}) do
    response.headers[name:lower()] = tostring(value)
  end
  if status >= 200 and status < 300 then
    return response
  end
  return nil,
    {
      kind = KIND_BY_STATUS[status]
        or (status >= 500 and "Unavailable")
        or (status >= 400 and "Invalid")
        or "Redirected",
      message = ("%s answered HTTP %d"):format(host, status),
      retryable = status == 408 or status == 429 or (status >= 500 and status ~= 501),
      status = status,
      after = tonumber(response.headers["retry-after"] or ""),
      response = response,
    }
end

---@param world World
---@param request HttpRequest
---@return HttpResponse? response
---@return Failure? failure
local function send(world, request)
  local sent = as_sent(request)
  waiting.check(world)
  local host = sent.url:match("^https?://([^/:]+)")
  for name, value in pairs(sent.headers) do
    if value:find("[\r\n]") or name:find("[%s:]") then
      return nil,
        { kind = "Invalid", retryable = false, message = ("header %s has a line break or a bad name"):format(name) }
    end
  end
  if not host or sent.url:find("[%s%c]") then
    return nil, { kind = "Invalid", retryable = false, message = "the URL cannot be used" }
  end
  table.insert(world.requests, sent)
  for _, route in ipairs(world.routes) do
    if sent.url:sub(1, #route.prefix) == route.prefix then
      local reply = type(route.reply) == "function" and route.reply(sent) or route.reply
      local response, failure = as_received(reply, host)
      if #(response or assert(failure).response).body > (request.size_limit or 4 * 1024 * 1024) then
        return nil, { kind = "TooLarge", retryable = false, message = "the reply is larger than the limit" }
      end
      return not reply.failure and response or nil, reply.failure or failure
    end
  end
  return nil,
    { kind = "Unavailable", retryable = true, message = ("cannot reach %s: the mock has no route to it"):format(host) }
end

---@param world World
---@return Http
function http.new(world)
  return {
    request = function(request)
      return send(world, request)
    end,
    proxies = function()
      return world.proxies
    end,
  }
end

return http
