-- Connects to the AWX, Tower or Automation Platform that a Secret names. The host must be in awxHosts, and gets
-- the credentials only after it has answered as AWX does.
--
--   client.lua    requests, lists and lookups by name
--   address.lua   parses and compares addresses
--   breaker.lua   holds requests back from a host that is down or slow
--   replies.lua   turns AWX's refusals into failures
--   statuses.lua  the statuses of a job
local Client = require("services.awx.client")
local address = require("services.awx.address")
local booleans = require("lib.booleans")
local breaker = require("services.awx.breaker")
local failures = require("lib.failures")
local hosts = require("lib.hosts")
local replies = require("services.awx.replies")
local secrets = require("services.secrets")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local need, fail = step.need, step.fail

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

---A GET without credentials.
---@param rt Runtime
---@param server AwxAddress
---@param trust table
---@param path any
---@return table reply
local function probe(rt, server, trust, path)
  local foreign = replies.foreign(server)
  local url = address.url(server, path) or fail(foreign)
  local request = { url = url, headers = { Accept = "application/json" }, size_limit = 64 * 1024 }
  local response, failure = breaker.send(rt, server, tables.merge(trust, request))
  if failure and failure.kind == "Redirected" then
    fail(replies.refusal(rt, failure))
  elseif failure and (failure.retryable or not failure.status) then
    fail(tables.merge(failure, { response = false }))
  elseif failure then
    foreign.message = ("%s: HTTP %d for its /api/"):format(foreign.message, failure.status)
  end
  local reply = response and replies.decode(rt, response.body)
  return need(reply, not reply and foreign or nil)
end

---@param rt Runtime
---@param server AwxAddress
---@param trust table
---@return { prefix: string } found the prefix of the API's paths
---@return number lifetime
local function discover(rt, server, trust)
  local reply = probe(rt, server, trust, server.root .. "/api/")
  local controller = tables.dig(reply, "apis", "controller") -- behind the gateway of Automation Platform 2.5
  local prefix = tables.dig(controller and probe(rt, server, trust, controller) or reply, "current_version")
  if not (address.url(server, prefix) and prefix:sub(-1) == "/") then
    fail(replies.foreign(server))
  end
  return { prefix = prefix }, PREFIX_LIFETIME
end

---@param rt Runtime
---@param current Settings
---@param server AwxAddress
local function check_allowed(rt, current, server)
  if current.problems.awxHosts then
    fail(settings.fault(rt, current.problems.awxHosts))
  elseif not hosts.allow(current.awxHosts or {}, server.name, server.port) then
    local message = ("the setting awxHosts does not allow %s:%d"):format(server.name, server.port)
      .. (current.awxHosts and "" or "; it is not set, and allows no host by default")
    local hint = "Ask the cluster's administrator to add the host to awxHosts."
    fail(tables.merge(failures.config(message, hint), { kind = "HostNotAllowed" }))
  end
end

---@param kube Kube
---@param namespace string
---@param name string
---@return Object
local function read_secret(kube, namespace, name)
  local secret, failure = kube.get(secrets.ref(namespace, name))
  return need(secret, failure and tables.merge(failure, {
    message = ("Secret %s: %s"):format(name, failure.message),
    unsent = true,
    lacks_secret = failure.kind == "NotFound" or failure.kind == "Forbidden",
  }))
end

---@param rt Runtime
---@param kube Kube whose rights read the Secret
---@param namespace string
---@param name string of a Secret with `host`, `token` or `username` and `password`, and perhaps `verify_ssl`, `ca.crt`
---@return AwxClient
local function connect(rt, kube, namespace, name)
  local secret = read_secret(kube, namespace, name)
  local host, header = plain_value(rt, secret, "host"), authorization(rt, secret)
  local server, verify = host and address.parse(host), booleans.parse(plain_value(rt, secret, "verify_ssl") or true)
  local problem = (not host and "it has no key host")
    or (not server and "host must be a host name or an https:// or http:// URL, with no user, query or space in it")
    or (not header and "it needs the key token, or username and password")
    or (verify == nil and "verify_ssl must be true or false")
  if problem then
    fail(tables.merge(failures.config(("Secret %s: %s"):format(name, problem)), { kind = "BadSecret" }))
  end
  ---@cast server AwxAddress
  local current = need(settings.read(rt))
  check_allowed(rt, current, server)
  local roots = need(settings.roots(rt, current))
  step.check(breaker.congestion(rt, server))

  local ca = text.given(text.trim(roots .. "\n" .. (plain_value(rt, secret, "ca.crt") or "")))
  local trust = { ca = ca, insecure = not verify }
  local key = ("awx prefix %s %s %s"):format(server.base, verify, rt.hash.sha256(ca or ""))
  local found, failure = rt.secret.cached(key, function()
    return step.try(discover, rt, server, trust)
  end)
  local prefix = need(found, failure and tables.merge(failure, { unsent = true })).prefix
  local client = { rt = rt, host = host, server = server, prefix = prefix, authorization = header, trust = trust }
  return setmetatable(client, Client)
end

---Call it once in each reconcile. Failures: the API server's for the Secret, BadSecret, HostNotAllowed, BadSettings,
---Congested, InProgress (return it, and the reconcile runs again), and those of a request.
---@type fun(rt: Runtime, kube: Kube, namespace: string, name: string): AwxClient?, AwxFailure?
awx.connect = step.public(connect)

return awx
