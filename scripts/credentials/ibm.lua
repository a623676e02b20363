-- The cluster's API key buys an IAM token, which reads the Git token from IBM Secrets Manager.
local ibm = require("services.ibm")
local secrets = require("services.secrets")
local settings = require("services.settings")
local text = require("lib.text")

---@param rt Runtime
---@param current Settings
---@param api_key Secret
---@param ca? string
---@param fresh? boolean
---@return Credential? credential
---@return Failure? failure
local function read_git_token(rt, current, api_key, ca, fresh)
  local url, id, policy = current.secretsManagerURL, current.secretsManagerSecretID, { limit = current.retryPeriod }
  local account = ("%s %s"):format(current.iamURL, rt.hash.sha256(api_key))
  local login, failure = rt.secret.cached("iam " .. account, function()
    return rt.backoff.retry("iam " .. account, function()
      return ibm.log_in(rt, current.iamURL, api_key, ca)
    end, policy)
  end, { fresh = fresh })
  if not login then
    return nil, failure
  end
  return rt.backoff.retry(("secrets-manager %s %s"):format(url, id), function()
    return ibm.read_secret(rt, assert(url), assert(id), login.token, ca)
  end, policy)
end

---@type CredentialProvider
return {
  fetch = function(rt, current)
    if not (current.secretsManagerURL and current.secretsManagerSecretID) then
      return nil, settings.fault(rt, "secretsManagerURL and secretsManagerSecretID must both be set")
    end
    local roots, roots_failure = settings.roots(rt, current)
    local api_key, key_failure = secrets.read(rt, "kube-system", "ibm-secret", "apiKey")
    if not (roots and api_key) then
      return nil, roots_failure or key_failure
    end
    local credential, failure = read_git_token(rt, current, api_key, text.given(roots))
    if failure and failure.status == 401 then -- the IAM token was revoked, or expired early
      credential, failure = read_git_token(rt, current, api_key, text.given(roots), true)
    end
    return credential, failure
  end,
}
