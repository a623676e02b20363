-- What a run printed, made fit for status: free of secrets, plain and short.
local failures = require("lib.failures")
local held_run = require("engines.common.held_run")
local run_access = require("services.run_access")
local secrets = require("services.secrets")
local tables = require("lib.tables")
local text = require("lib.text")

---@class Output
---@field private rt Runtime
---@field private namespace string
---@field private hidden (string|Secret)[]
---@field unreadable? string a Secret of the run whose values are not known
local Output = {}
Output.__index = Output

local LINES = 50
local LONGEST_TAIL = 8192

---Learns the secrets that the run was given. They come from the cluster: tracking needs no credential provider.
---@param rt Runtime
---@param namespace string
---@param account string the run's service account
---@param sources SecretSource[]
---@return Output? output
---@return Failure? failure
function Output.knowing(rt, namespace, account, sources)
  local output = setmetatable({ rt = rt, namespace = namespace, hidden = {} }, Output)
  output.hidden[1] = secrets.value(rt, rt.kube.cached(secrets.ref(namespace, run_access.GIT_SECRET)), "password")
  for _, url in pairs(rt.http.proxies()) do
    output.hidden[#output.hidden + 1] = rt.secret.is(url) and url or nil
  end

  for _, source in ipairs(sources) do
    local secret, failure = rt.kube.as(namespace, account).get(secrets.ref(namespace, tostring(source.name)))
    if failure and failure.retryable then
      return nil, failure
    elseif failure and not (source.optional and failures.is_absence(failure)) then
      output.unreadable = ("service account %s cannot read Secret %s"):format(account, source.name)
    end
    for key in pairs(tables.dig(secret, "data") or {}) do
      output.hidden[#output.hidden + 1] = (source.key or key) == key and secrets.value(rt, secret, key) or nil
    end
  end
  return output
end

---The same for a run that is an object, and names its Secrets in an annotation.
---@param rt Runtime
---@param run Object
---@param account string
---@return Output? output
---@return Failure? failure
function Output.of(rt, run, account)
  local sources = rt.json.decode(tables.dig(run, "metadata", "annotations", held_run.SECRETS) or "[]")
  return Output.knowing(rt, run.metadata.namespace, account, type(sources) == "table" and sources or {})
end

---For text that is not expected to hold the run's input, and so is never withheld.
---@param message string
---@return string
function Output:scrub(message)
  return self.rt.secret.scrub(message, self.hidden)
end

---A message that may quote the run's input.
---@param message string?
---@return string?
function Output:clean(message)
  if message and self.unreadable then
    return ("(withheld: %s, so its values cannot be removed)"):format(self.unreadable)
  end
  return message and self:scrub(message)
end

---The end of a container's log, or nil if there is none any more.
---@param pod string?
---@param container string?
---@return string?
function Output:log_tail(pod, container)
  local log = pod
    and container
    and self.rt.kube.logs({ namespace = self.namespace, name = pod, container = container, lines = LINES })
  return self:tail(log)
end

---@param log string?
---@return string?
function Output:tail(log)
  if not text.given(log) then
    return nil
  end
  -- Colours go first, since they could split a secret; the cut comes last, for the same reason.
  local plain = assert(log):sub(-64 * LONGEST_TAIL):gsub("\27%[[%d;]*%a", "")
  return text.tail(assert(self:clean(plain)), LONGEST_TAIL)
end

return Output
