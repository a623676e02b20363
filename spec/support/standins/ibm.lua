---IBM Cloud IAM and Secrets Manager, both at `url`.
local StandIn = require("spec.support.standins.base")
local merge = require("scripts.lib.tables").merge

---@class spec.Ibm: spec.StandIn
local Ibm = StandIn.subclass()

---@class spec.IbmOptions: spec.StandInOptions
---@field api_key string
---@field secrets? table<string, string|table> by id, as for `put_secret`

---@param options spec.IbmOptions
---@return spec.Ibm
function Ibm.start(options)
  local self = Ibm:launch({ "ibm", "--api-key=" .. options.api_key }, options)
  for id, secret in pairs(options.secrets or {}) do
    self:put_secret(id, secret)
  end
  return self
end

---@param id string
---@param secret string|table an arbitrary secret's payload, or the reply's fields (secret_type, state, data, ...)
---@return string version_id
function Ibm:put_secret(id, secret)
  local fields = merge({ id = id }, type(secret) == "table" and secret or { payload = secret })
  return self:control("POST", "put-secret", fields)
end

---@param id string
function Ibm:delete_secret(id)
  self:control("POST", "delete-secret", { id = id })
end

---Every access token issued so far gets 401 from now on.
function Ibm:revoke_tokens()
  self:control("POST", "revoke-tokens")
end

return Ibm
