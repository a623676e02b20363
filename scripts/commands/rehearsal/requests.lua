-- What a stage asks of its source.
local requests = {}

---@class StageRequest
---@field service "kube"|"git"|"http"|"kustomize"
---@field verb string the function of that part of `rt`
---@field arguments any[]
---@field key string the same for the same question, and free of secrets
---@field title string what is asked for, in a message
---@field account? { namespace: string, name: string } whose rights it is to have
---@field watch? Watch the controller's, from whose cache the operator would answer
---@field by_site? boolean a hook of the site's asks, and not bundled code
---@field by_provider? boolean a credential provider asks, so the answer is a secret

---@class Source
---@field ask fun(self: Source, request: StageRequest): any, Failure?, any
---@field tidy fun(self: Source) makes room, between two Deployments

---@class Unknown: Failure
---@field unknown string what cannot be known, and why

---Stands for the site's Git token where that cannot be had. It is never sent.
requests.STAND_IN_TOKEN = "stand-in-for-the-git-token"

---@param what string
---@param why string
---@return Unknown
function requests.unknown(what, why)
  local words = ("%s: %s"):format(what, why)
  return { kind = "Unknown", retryable = true, message = "a rehearsal cannot know " .. words, unknown = words }
end

---@param target Object|ObjectRef
---@return ObjectRef
function requests.ref(target)
  local metadata = target.metadata or target
  return { apiVersion = target.apiVersion, kind = target.kind, namespace = metadata.namespace, name = metadata.name }
end

---@param target Object|ObjectRef
---@return string title such as "ConfigMap web/settings"
function requests.title(target)
  local metadata = target.metadata or target
  return ("%s %s%s"):format(target.kind, metadata.namespace and metadata.namespace .. "/" or "", metadata.name or "")
end

---@param target Object|ObjectRef
---@return string
function requests.identity(target)
  return target.apiVersion .. " " .. requests.title(target)
end

---@param target Object|ObjectRef
---@return Failure
function requests.not_found(target)
  local message = ('%s "%s" not found'):format(target.kind, (target.metadata or target).name)
  return { kind = "NotFound", retryable = false, status = 404, message = message }
end

---A copy in which each secret is the text <redacted>.
---@param rt Runtime
---@param value any
---@param edit? fun(text: string): string is applied to all other text
---@return any
function requests.redacted(rt, value, edit)
  if type(value) ~= "table" then
    return rt.secret.is(value) and tostring(value) or edit and type(value) == "string" and edit(value) or value
  end
  local copy = rt.json.is_array(value) and rt.json.array() or {}
  for key, member in pairs(value) do
    copy[key] = requests.redacted(rt, member, edit)
  end
  return copy
end

return requests
