---The relay in front of the cluster's API server. A `path` is a regular expression, as in a fault.
local StandIn = require("spec.support.standins.base")
local cluster = require("spec.support.cluster")
local json = require("spec.support.json")

---@class spec.Relay: spec.StandIn
local Relay = StandIn.subclass()

local WRITE_METHODS = "POST|PUT|PATCH|DELETE"

---@param options? spec.StandInOptions
---@return spec.Relay
function Relay.start(options)
  return Relay:launch({ "relay", "--upstream", cluster.server(), "--upstream-ca", cluster.ca_file() }, options or {})
end

---@param user? table a kubeconfig user that sends a token (default: the administrator)
---@return string path
function Relay:kubeconfig(user)
  return cluster.kubeconfig({ user = user, cluster = { server = self.url, ["certificate-authority"] = self.ca_file } })
end

---@return table[] requests
function Relay:writes()
  return self:requests(function(request)
    return WRITE_METHODS:find(request.method, 1, true)
  end)
end

---Lets the API server apply the Nth write from now, and holds its reply until `clear_faults`.
---@param n integer
---@param path? string counts only these writes
function Relay:hold_write(n, path)
  self:fault({ method = WRITE_METHODS, path = path, skip = n - 1, times = 1, stall = "reply" })
end

---Lets the API server apply the Nth write from now, and cuts the connection in place of its reply.
---@param n integer
---@param path? string counts only these writes
function Relay:drop_reply(n, path)
  self:fault({ method = WRITE_METHODS, path = path, skip = n - 1, times = 1, cut = "reply" })
end

---@param path? string
---@return string[] targets the path and query of each open watch
function Relay:watches(path)
  return self:control("POST", "watches", { path = path })
end

---Acts on the watches that are open now.
---@param how "end"|"cut"|"silence"|"expire" a clean end, a cut connection, no more bytes, or an in-stream 410
---@param path? string
---@return integer count
function Relay:disturb_watches(how, path)
  return self:control("POST", "disturb-watches", { how = how, path = path })
end

---Answers the next watch with 200 and an in-stream 410.
---@param path? string
function Relay:expire_next_watch(path)
  local status = { kind = "Status", apiVersion = "v1", status = "Failure", reason = "Expired", code = 410 }
  status.message = "too old resource version"
  self:fault({
    path = ("^(?=.*[?&]watch=(1|true)).*(?:%s)"):format(path or ""),
    times = 1,
    content_type = "application/json",
    body = json.encode({ type = "ERROR", object = status }) .. "\n",
  })
end

return Relay
