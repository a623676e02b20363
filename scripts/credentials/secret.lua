-- The token is in the Secret that the setting gitSecret names: `name` in the operator's namespace, or `namespace/name`.
local secrets = require("services.secrets")
local settings = require("services.settings")
local text = require("lib.text")

---@type CredentialProvider
return {
  fetch = function(rt, current)
    if not current.gitSecret then
      return nil, settings.fault(rt, "gitSecret is not set")
    end
    local ref = secrets.named_by(rt, current.gitSecret)
    local secret, failure = rt.kube.get(ref)
    if not secret then
      return nil, failure
    end
    local token = secrets.trimmed(rt, secrets.value(rt, secret, "password") or secrets.value(rt, secret, "token"))
    if not token then
      local message = ("Secret %s/%s has no key password or token"):format(ref.namespace, ref.name)
      return nil, { kind = "Invalid", retryable = false, message = message }
    end
    local username = secrets.value(rt, secret, "username")
    return { username = username and text.trim(rt.secret.reveal(username)), token = token }
  end,
}
