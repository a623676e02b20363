-- The Git token, from the provider that the settings name. Every other module in this folder is a provider.
local failures = require("lib.failures")
local git_secret = require("services.git_secret")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")

local credentials = {}

local FETCHES =
  { name = "itz_deployer_credential_fetches_total", help = "Fetches of the Git token, by provider and result." }
local BROKEN =
  { name = "itz_deployer_credential_broken", help = "1 if the latest fetch of the Git token failed, else 0." }

local PROVIDERS = {}
for _, name in ipairs(modules("credentials")) do
  PROVIDERS[name] = require("credentials." .. name)
  if type(tables.dig(PROVIDERS[name], "fetch")) ~= "function" then
    error(("credentials/%s.lua:1: a credential provider must return a table with `fetch`"):format(name), 0)
  end
end

---@param rt Runtime
---@param current Settings
---@return table? credential
---@return number|Failure|nil lifetime_or_failure
local function fetch(rt, current)
  local credential, failure = PROVIDERS[current.credentialProvider].fetch(rt, current)
  if credential then
    credential, failure = step.try(git_secret.check, rt, credential)
  end
  local result = credential and "Success" or tables.dig(failure, "kind") or "Failed"
  rt.metrics.add(FETCHES, 1, { provider = current.credentialProvider, result = result })
  rt.metrics.set(BROKEN, credential and 0 or 1)
  if not credential then
    return nil, failure
  end
  credential.token = credential.token and rt.secret.wrap(credential.token) -- so it is scrubbed from every message
  return credential, current.credentialRefresh
end

---Cached, and shared by everyone who asks meanwhile.
---@param rt Runtime
---@param current Settings
---@param fresh? boolean Git has refused the cached token
---@return Credential? credential
---@return Failure? failure
---@return number? seconds until it is fetched again
function credentials.get(rt, current, fresh)
  if not PROVIDERS[current.credentialProvider] then
    local known = table.concat(tables.sorted_keys(PROVIDERS), ", ")
    return nil, settings.fault(rt, "credentialProvider must be one of " .. known)
  end
  local key = "git-token:" .. rt.hash.sha256(rt.json.encode(current.raw))
  local credential, failure, lifetime = rt.secret.cached(key, function()
    return fetch(rt, current)
  end, { fresh = fresh })
  if not credential then
    local hint = ("Check the settings and the Secret of the %s credential provider."):format(current.credentialProvider)
    return nil, failures.explain(failure, "cannot get the Git token", "CredentialError", hint)
  end
  return credential, nil, lifetime
end

return credentials
