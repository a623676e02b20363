-- A Git token as people store it: in a Secret, and with whatever their editor added.
local git_url = require("lib.git_url")
local secrets = require("services.secrets")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local git_secret = {}

git_secret.DEFAULT_USER = "x-oauth-basic"

---@class StoredCredential: Credential
---@field token_key? "password"|"token"
---@field username_key? "username"

---@param rt Runtime
---@param value Secret|string|nil
---@return string? plain nil if nothing is left
local function tidy(rt, value)
  return value and text.unpadded(rt.secret.reveal(value))
end

---@param value string?
---@return boolean
local function has_control_character(value)
  return value ~= nil and (value:find("%c") or value:find("\194[\128-\159]")) ~= nil
end

---A control character would end a line of Git's credential protocol, and Git would print the rest in a warning. The
---message has no part of the value.
---@param rt Runtime
---@param credential Credential
---@return Credential usable empty if there is no token
function git_secret.check(rt, credential)
  local token, username = tidy(rt, credential.token), tidy(rt, credential.username)
  if not token then
    return {}
  end
  local broken = (has_control_character(token) and "token") or (has_control_character(username) and "user name")
  if broken then
    local message = "the %s has a line break or another control character in it, or was saved as UTF-16"
    step.fail({ kind = "Invalid", retryable = false, message = message:format(broken) })
  end
  -- Joining the token to a secret value makes it print as <redacted>. `rt.secret.wrap` would do that too, but would
  -- also scrub the token's text from other tenants' messages.
  return { username = username or git_secret.DEFAULT_USER, token = rt.secret.wrap("") .. token }
end

---@param rt Runtime
---@param secret Object
---@return StoredCredential credential as it is stored; empty if the Secret has no token
function git_secret.credential(rt, secret)
  local username = secrets.value(rt, secret, "username")
  for _, key in ipairs({ "password", "token" }) do
    local token = secrets.value(rt, secret, key)
    if tidy(rt, token) then
      local name = tidy(rt, username)
      return { token = token, token_key = key, username = name, username_key = name and "username" }
    end
  end
  return {}
end

---Whether the token may go to a server. A Secret names its own, if it has any, in Tekton's annotations.
---@param secret Object
---@param server string
---@return boolean
function git_secret.is_for(secret, server)
  local names_any = false
  for key, value in pairs(tables.dig(secret, "metadata", "annotations") or {}) do
    local url = key:find("^tekton%.dev/git%-") and git_url.split(tostring(value)) or nil
    if url and url.server == server then
      return true
    end
    names_any = names_any or url ~= nil
  end
  return not names_any
end

---The certificates in `ca.crt` and nothing else: they go into a ConfigMap, and the file may hold a private key too.
---@param rt Runtime
---@param secret Object
---@return string? pem nil if there is no such key
function git_secret.roots(rt, secret)
  local stored, found = tidy(rt, secrets.value(rt, secret, "ca.crt")), {}
  for body in (stored or ""):gmatch("%-%-%-%-%-BEGIN CERTIFICATE%-%-%-%-%-([%w+/=%s]+)%-%-%-%-%-END CERTIFICATE") do
    local lines = text.trim(body):gsub("%s+", "\n")
    found[#found + 1] = ("-----BEGIN CERTIFICATE-----\n%s\n-----END CERTIFICATE-----\n"):format(lines)
  end
  if stored and not found[1] then
    step.fail({ kind = "Invalid", retryable = false, message = "its ca.crt has no certificate in PEM form" })
  end
  return text.given(table.concat(found))
end

return git_secret
