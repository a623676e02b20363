-- `credentialProvider: vault` reads the Git token from HashiCorp Vault, with Vault's Kubernetes auth method. Settings:
--   vaultURL      such as https://vault.example.com
--   vaultRole     bound to the audience `vault` and the service account `vault-login` in the operator's namespace
--   vaultSecret   a KV version 2 secret with the key `token`, such as secret/data/git
-- The operator needs the right to create `serviceaccounts/token` for that account.
local settings = require("services.settings")
local tables = require("lib.tables")

local ACCOUNT = "vault-login"

---Proof of who we are, which only Vault accepts and which lasts ten minutes.
---@param rt Runtime
---@return Secret? jwt
---@return Failure? failure
local function identity(rt)
  local account = { apiVersion = "v1", kind = "ServiceAccount", namespace = rt.namespace, name = ACCOUNT }
  local body = { spec = { audiences = { "vault" }, expirationSeconds = 600 } }
  local reply, failure = rt.kube.create(account, { subresource = "token", body = body })
  return reply and rt.secret.wrap(reply.status.token), failure
end

---Sends a request, and takes one secret out of the JSON reply.
---@param rt Runtime
---@param request HttpRequest
---@param ... string where it is in the reply
---@return Secret? value
---@return Failure? failure
local function ask(rt, request, ...)
  local response, failure = rt.http.request(request)
  if not response then
    return nil, failure
  end
  local value = tables.dig(rt.json.decode(response.body), ...)
  if type(value) ~= "string" then
    return nil, { kind = "Invalid", message = "Vault's reply has no " .. table.concat({ ... }, ".") }
  end
  return rt.secret.wrap(value)
end

---@type CredentialProvider
return {
  -- The operator caches the result, and retries a failure that may pass.
  fetch = function(rt, current)
    local site, ca = current.raw, current.caBundle
    if not (site.vaultURL and site.vaultRole and site.vaultSecret) then
      return nil, settings.fault(rt, "vaultURL, vaultRole and vaultSecret must all be set")
    end
    local jwt, failure = identity(rt)
    if not jwt then
      return nil, failure
    end
    local login =
      { url = site.vaultURL .. "/v1/auth/kubernetes/login", json = { role = site.vaultRole, jwt = jwt }, ca = ca }
    local session, login_failure = ask(rt, login, "auth", "client_token")
    if not session then
      return nil, login_failure
    end
    local read =
      { url = site.vaultURL .. "/v1/" .. site.vaultSecret, headers = { ["X-Vault-Token"] = session }, ca = ca }
    local token, read_failure = ask(rt, read, "data", "data", "token")
    return token and { token = token }, read_failure
  end,
}
