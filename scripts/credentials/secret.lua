-- The token is in the Secret that the setting gitSecret names: `name` in the operator's namespace, or `namespace/name`.
local git_secret = require("services.git_secret")
local secrets = require("services.secrets")
local settings = require("services.settings")
local step = require("lib.step")

---@type CredentialProvider
return {
  fetch = step.public(function(rt, current)
    if not current.gitSecret then
      step.fail(settings.fault(rt, "gitSecret is not set"))
    end
    local ref = secrets.named_by(rt, current.gitSecret)
    local credential = git_secret.credential(rt, step.need(rt.kube.get(ref)))
    if not credential.token then
      local message = ("Secret %s/%s has no key password or token"):format(ref.namespace, ref.name)
      step.fail({ kind = "Invalid", retryable = false, message = message })
    end
    return credential
  end),
}
