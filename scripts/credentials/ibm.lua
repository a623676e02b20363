-- The cluster's API key buys an IAM token, which reads the Git token from IBM Secrets Manager.
local ibm = require("services.ibm")
local secrets = require("services.secrets")
local settings = require("services.settings")
local step = require("lib.step")
local text = require("lib.text")
local need = step.need

---@param rt Runtime
---@param current Settings
---@param api_key Secret
---@param ca? string
---@param fresh? boolean
---@return Credential
local function read_git_token(rt, current, api_key, ca, fresh)
  local url, id, policy = current.secretsManagerURL, current.secretsManagerSecretID, { limit = current.retryPeriod }
  local account = ("%s %s"):format(current.iamURL, rt.hash.sha256(api_key))
  local login = need(rt.secret.cached("iam " .. account, function()
    return rt.backoff.retry("iam " .. account, function()
      return step.try(ibm.log_in, rt, current.iamURL, api_key, ca)
    end, policy)
  end, { fresh = fresh }))
  return need(rt.backoff.retry(("secrets-manager %s %s"):format(url, id), function()
    return step.try(ibm.read_secret, rt, assert(url), assert(id), login.token, ca)
  end, policy))
end

---@type CredentialProvider
return {
  fetch = step.public(function(rt, current)
    if not (current.secretsManagerURL and current.secretsManagerSecretID) then
      step.fail(settings.fault(rt, "secretsManagerURL and secretsManagerSecretID must both be set"))
    end
    local ca = text.given(need(settings.roots(rt, current)))
    local api_key = need(secrets.read(rt, "kube-system", "ibm-secret", "apiKey"))
    local credential, failure = step.try(read_git_token, rt, current, api_key, ca)
    if failure and failure.status == 401 then -- the IAM token was revoked, or expired early
      return read_git_token(rt, current, api_key, ca, true)
    end
    return need(credential, failure)
  end),
}
