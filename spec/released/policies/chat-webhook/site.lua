-- Posts each failure to a chat room. The webhook's URL is a credential, so it is in the operator's namespace:
--   kubectl create secret generic chat-webhook --from-literal url=https://chat.example.com/hooks/...
local secrets = require("services.secrets")

---@type Site
return {
  notify = function(rt, deployment, _, to)
    if to ~= "Failed" then
      return
    end
    local url, failure = secrets.read(rt, rt.namespace, "chat-webhook", "url")
    if not url then
      return nil, failure
    end
    local metadata = deployment.metadata
    local text = ("%s/%s failed: %s"):format(metadata.namespace, metadata.name, deployment.status.message)
    return rt.http.request({ url = url, json = { text = text }, timeout = 5 })
  end,
}
