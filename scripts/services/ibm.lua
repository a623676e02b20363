-- IBM Cloud IAM and Secrets Manager v2.
local secrets = require("services.secrets")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local ibm = {}

local REFRESH_AT = 0.8 -- of a token's lifetime, as IBM's SDK does
local ACTIVE = 1

---@param message string
---@param retryable boolean
---@return Failure
local function bad_reply(message, retryable)
  return { kind = "BadReply", message = message, retryable = retryable }
end

---@param rt Runtime
---@param service string
---@param request HttpRequest
---@return table reply
local function call(rt, service, request)
  request.headers = tables.merge(request.headers, { Accept = "application/json" })
  local response, failure = rt.http.request(request)
  local reply = rt.json.decode(tables.dig(response or tables.dig(failure, "response"), "body") or "")
  if failure then
    local reason = text.given(tables.dig(reply, "errors", 1, "message"))
      or text.given(tables.dig(reply, "error"))
      or text.given(tables.dig(reply, "message"))
      or text.given(tables.dig(reply, "errorMessage"))
    reason = reason and ": " .. text.head(rt.secret.scrub(reason), 300) or ""
    failure.message, failure.response = ("%s: %s%s"):format(service, failure.message, reason), nil
    step.fail(failure)
  elseif type(reply) ~= "table" then
    step.fail(bad_reply(service .. " did not answer with JSON", true))
  end
  return reply
end

---Trades an API key for an access token.
---@param rt Runtime
---@param url string with or without /identity/token
---@param api_key Secret
---@param ca? string
---@return { token: Secret } login
---@return number lifetime
function ibm.log_in(rt, url, api_key, ca)
  local reply = call(rt, "IBM Cloud IAM", {
    url = url:gsub("/identity/token$", "") .. "/identity/token",
    form = { grant_type = "urn:ibm:params:oauth:grant-type:apikey", apikey = api_key, response_type = "cloud_iam" },
    ca = ca,
  })
  if not text.given(reply.access_token) then
    step.fail(bad_reply("IBM Cloud IAM answered with no token", true))
  end
  return { token = rt.secret.wrap(reply.access_token) }, (tonumber(reply.expires_in) or 0) * REFRESH_AT
end

---The value of an arbitrary secret, or the password and user name of a username_password one.
---@param rt Runtime
---@param url string of the instance, with or without /api
---@param id string
---@param token Secret
---@param ca? string
---@return Credential
function ibm.read_secret(rt, url, id, token, ca)
  local reply = call(rt, "IBM Secrets Manager", {
    url = url:gsub("/api$", "") .. "/api/v2/secrets/" .. rt.hash.url_escape(id),
    headers = { Authorization = "Bearer " .. token },
    ca = ca,
  })
  local field = ({ arbitrary = "payload", username_password = "password" })[reply.secret_type]
  local value = field and secrets.trimmed(rt, text.given(reply[field]))
  local problem = (not field and ("is of type %s, not arbitrary"):format(reply.secret_type))
    or ((tables.dig(reply, "state") or ACTIVE) ~= ACTIVE and ("is %s"):format(reply.state_description or "not active"))
    or (not value and "has no value")
  if problem then
    step.fail(bad_reply(("IBM Secrets Manager: secret %s %s"):format(id, problem), false))
  end
  return { token = value, username = text.given(reply.username) }
end

return ibm
