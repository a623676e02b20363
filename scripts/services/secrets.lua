-- Reads the values of Kubernetes Secrets.
local tables = require("lib.tables")
local text = require("lib.text")

local secrets = {}

---Names a Secret for `rt.kube.get`.
---@param namespace string
---@param name string
---@return ObjectRef
function secrets.ref(namespace, name)
  return { apiVersion = "v1", kind = "Secret", namespace = namespace, name = name }
end

---The Secret that a setting names.
---@param rt Runtime
---@param setting string `name` in the operator's namespace, or `namespace/name`
---@return ObjectRef
function secrets.named_by(rt, setting)
  local namespace, name = setting:match("^([^/]+)/(.+)$")
  return secrets.ref(namespace or rt.namespace, name or setting)
end

---One key of a Secret that has been read, decoded and otherwise as it is stored.
---@param rt Runtime
---@param secret Object?
---@param key string
---@return Secret?
function secrets.value(rt, secret, key)
  local encoded = tables.dig(secret, "data", key)
  return encoded and rt.hash.unbase64(encoded) --[[@as Secret?]]
end

---A key or token, without the BOM and line break that `echo` and editors add. nil if it is empty.
---@param rt Runtime
---@param value Secret|string|nil
---@return Secret?
function secrets.trimmed(rt, value)
  local plain = value and text.unpadded(rt.secret.reveal(value))
  return plain and rt.secret.wrap(plain)
end

---One key of a Secret, trimmed, read with the operator's own rights.
---@param rt Runtime
---@param namespace string
---@param name string
---@param key string
---@return Secret? value
---@return Failure? failure
function secrets.read(rt, namespace, name, key)
  local secret, failure = rt.kube.get(secrets.ref(namespace, name))
  local value = secrets.trimmed(rt, secrets.value(rt, secret, key))
  if value then
    return value
  end
  failure = failure or { kind = "Invalid", retryable = false, message = "it has no key " .. key }
  failure.message = ("Secret %s/%s: %s"):format(namespace, name, failure.message)
  return nil, failure
end

return secrets
