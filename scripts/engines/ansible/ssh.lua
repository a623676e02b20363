-- The Secret that spec.ansible.sshSecret names.
local failures = require("lib.failures")
local secrets = require("services.secrets")
local tables = require("lib.tables")
local text = require("lib.text")

---@class SSHSecret
---@field name string
---@field has_key boolean
---@field has_known_hosts boolean

local ssh = {}

ssh.KEY, ssh.KNOWN_HOSTS = "ssh-privatekey", "known_hosts"

---Reads it as the run's account, so that a Deployment gains no right through the operator.
---@param rt Runtime
---@param attempt Attempt
---@return SSHSecret? secret nothing if the spec names none
---@return Failure? failure
function ssh.secret(rt, attempt)
  local name, account = text.given(tables.dig(attempt.spec, "ansible", "sshSecret")), attempt:account()
  if not name then
    return nil
  end
  local about = "spec.ansible.sshSecret " .. name
  local secret, failure = rt.kube.as(attempt.namespace, account).get(secrets.ref(attempt.namespace, name))
  if not secret then
    local hint = ("The Secret must exist, and service account %s needs the right to get it."):format(account)
    return nil, failures.explain(failure, about, "ConfigError", hint)
  end
  local key = secrets.trimmed(rt, secrets.value(rt, secret, ssh.KEY))
  local known_hosts = secrets.trimmed(rt, secrets.value(rt, secret, ssh.KNOWN_HOSTS))
  if not (key or known_hosts) then
    return nil, failures.config(("%s has neither %s nor %s"):format(about, ssh.KEY, ssh.KNOWN_HOSTS))
  elseif key and not rt.secret.reveal(key):find("PRIVATE KEY-----", 1, true) then
    return nil, failures.config(("%s: %s is not a private key in OpenSSH or PEM form"):format(about, ssh.KEY))
  end
  return { name = name, has_key = key ~= nil, has_known_hosts = known_hosts ~= nil }
end

return ssh
