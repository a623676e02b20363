-- A Git token as people store it: in a Secret, and with whatever their editor added.
local secrets = require("services.secrets")
local text = require("lib.text")

local git_secret = {}

---@class StoredCredential: Credential
---@field token_key? "password"|"token"
---@field username_key? "username"

---@param rt Runtime
---@param value Secret|string|nil
---@return string? plain nil if nothing is left
local function tidy(rt, value)
  return value and text.given(text.trim((rt.secret.reveal(value):gsub("^\239\187\191", ""))))
end

---A control character would end a header or a line of Git's credential protocol, and the rest would be shown as
---something else. The message has no part of the value.
---@param rt Runtime
---@param credential Credential
---@return Credential? usable
---@return Failure? failure
function git_secret.check(rt, credential)
  local token, username = tidy(rt, credential.token), tidy(rt, credential.username)
  if not token then
    return {}
  end
  local broken = (token:find("%c") and "token") or (username and username:find("%c") and "user name")
  if broken then
    local message = ("the %s has a line break or another control character in it"):format(broken)
    return nil, { kind = "Invalid", retryable = false, message = message }
  end
  return { username = username or "x-oauth-basic", token = rt.secret.wrap(token) }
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

---The certificates in `ca.crt` and nothing else: they go into a ConfigMap, and the file may hold a private key too.
---@param rt Runtime
---@param secret Object
---@return string? pem nil if there is no such key
---@return Failure? failure
function git_secret.roots(rt, secret)
  local stored, found = tidy(rt, secrets.value(rt, secret, "ca.crt")), {}
  for body in (stored or ""):gmatch("%-%-%-%-%-BEGIN CERTIFICATE%-%-%-%-%-([%w+/=%s]+)%-%-%-%-%-END CERTIFICATE") do
    local lines = text.trim(body):gsub("%s+", "\n")
    found[#found + 1] = ("-----BEGIN CERTIFICATE-----\n%s\n-----END CERTIFICATE-----\n"):format(lines)
  end
  if stored and not found[1] then
    return nil, { kind = "Invalid", retryable = false, message = "its ca.crt has no certificate in PEM form" }
  end
  return text.given(table.concat(found))
end

return git_secret
