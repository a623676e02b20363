-- Connects to the AWX, Tower or Automation Platform that a Secret names.
local Client = require("services.awx.client")
local address = require("services.awx.address")
local booleans = require("lib.booleans")
local breaker = require("services.awx.breaker")
local failures = require("lib.failures")
local hosts = require("lib.hosts")
local replies = require("services.awx.replies")
local secrets = require("services.secrets")
local settings = require("services.settings")
local tables = require("lib.tables")
local text = require("lib.text")

local awx = {}

local PREFIX_LIFETIME = 300

---@param rt Runtime
---@param secret Object
---@param key string
---@return string?
local function plain_value(rt, secret, key)
  local value = secrets.value(rt, secret, key)
  return value and text.given(text.trim((rt.secret.reveal(value):gsub("^\239\187\191", ""))))
end

---@param rt Runtime
---@param secret Object
---@return Secret?
local function authorization(rt, secret)
  local token, username = plain_value(rt, secret, "token"), plain_value(rt, secret, "username")
  local password = secrets.trimmed(rt, secrets.value(rt, secret, "password"))
  return token and "Bearer " .. rt.secret.wrap(token)
    or (username and password and "Basic " .. rt.hash.base64(username .. ":" .. password))
    or nil
end

---Asked without credentials, so they go only to a host that answers as AWX does.
---@param rt Runtime
---@param place AwxAddress
---@param trust table
---@param path any
---@return table? reply
---@return Failure? failure
local function ask(rt, place, trust, path)
  local url = address.url(place, path)
  if not url then
    return nil, replies.foreign(place)
  end
  local request = { url = url, headers = { Accept = "application/json" }, size_limit = 64 * 1024 }
  local response, failure = breaker.send(rt, place, tables.merge(trust, request))
  local reply = response and replies.decode(rt, response.body)
  if reply then
    return reply
  elseif failure and failure.kind == "Redirected" then
    return nil, replies.refusal(rt, failure)
  elseif failure and (failure.retryable or not failure.status) then
    return nil, tables.merge(failure, { response = false })
  end
  local foreign = replies.foreign(place)
  foreign.message = foreign.message .. (failure and (": HTTP %d for its /api/"):format(failure.status) or "")
  return nil, foreign
end

---@param rt Runtime
---@param place AwxAddress
---@param trust table
---@return { prefix: string }? found
---@return number|Failure|nil lifetime_or_failure
local function discover(rt, place, trust)
  local reply, failure = ask(rt, place, trust, place.root .. "/api/")
  local controller = tables.dig(reply, "apis", "controller") -- behind the gateway of Automation Platform 2.5
  if controller then
    reply, failure = ask(rt, place, trust, controller)
  end
  local prefix = tables.dig(reply, "current_version")
  if not (address.url(place, prefix) and prefix:sub(-1) == "/") then
    return nil, failure or replies.foreign(place)
  end
  return { prefix = prefix }, PREFIX_LIFETIME
end

---@param rt Runtime
---@param place AwxAddress
---@return string? roots
---@return Failure? failure
local function admit(rt, place)
  local current, failure = settings.read(rt)
  if not current then
    return nil, failure
  elseif current.problems.awxHosts then
    return nil, settings.fault(rt, current.problems.awxHosts)
  elseif not hosts.allow(current.awxHosts or {}, place.name, place.port) then
    local message = ("the setting awxHosts does not allow %s:%d"):format(place.name, place.port)
      .. (current.awxHosts and "" or "; it is not set, and allows no host by default")
    local hint = "Ask the cluster's administrator to add the host to awxHosts."
    return nil, tables.merge(failures.config(message, hint), { kind = "HostNotAllowed" })
  end
  return settings.roots(rt, current)
end

---Call it once in each reconcile. Failures: the API server's for the Secret, BadSecret, HostNotAllowed, BadSettings,
---Congested, InProgress (return it, and the reconcile runs again), and those of a request.
---@param rt Runtime
---@param kube Kube whose rights read the Secret
---@param namespace string
---@param name string of a Secret with `host`, `token` or `username` and `password`, and perhaps `verify_ssl`, `ca.crt`
---@return AwxClient? client
---@return AwxFailure? failure
function awx.connect(rt, kube, namespace, name)
  local secret, failure = kube.get(secrets.ref(namespace, name))
  if not secret then
    local message = ("Secret %s: %s"):format(name, assert(failure).message)
    local lacks_secret = assert(failure).kind == "NotFound" or assert(failure).kind == "Forbidden"
    return nil, tables.merge(failure, { message = message, unsent = true, lacks_secret = lacks_secret })
  end
  local host, header = plain_value(rt, secret, "host"), authorization(rt, secret)
  local place, verify = host and address.parse(host), booleans.parse(plain_value(rt, secret, "verify_ssl") or true)
  local problem = (not host and "it has no key host")
    or (not place and "host must be a host name or an https:// or http:// URL, with no user, query or space in it")
    or (not header and "it needs the key token, or username and password")
    or (verify == nil and "verify_ssl must be true or false")
  if problem or not place then
    return nil, tables.merge(failures.config(("Secret %s: %s"):format(name, problem)), { kind = "BadSecret" })
  end
  local roots, refusal = admit(rt, place)
  refusal = refusal or breaker.congestion(rt, place)
  if refusal then
    return nil, refusal --[[@as AwxFailure]]
  end
  local ca = text.given(text.trim(roots .. "\n" .. (plain_value(rt, secret, "ca.crt") or "")))
  local trust = { ca = ca, insecure = not verify }
  local key = ("awx prefix %s %s %s"):format(place.base, verify, rt.hash.sha256(ca or ""))
  local found, unreachable = rt.secret.cached(key, function()
    return discover(rt, place, trust)
  end)
  if not found then
    return nil, tables.merge(unreachable, { unsent = true })
  end
  local client = { rt = rt, host = host, place = place, prefix = found.prefix, authorization = header, trust = trust }
  return setmetatable(client, Client), nil
end

return awx
