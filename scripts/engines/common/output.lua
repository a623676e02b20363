-- Makes what a run printed fit for status: free of secrets, plain and short. Where a Secret of the run cannot be read,
-- its values cannot be removed, so the text is withheld.
local failures = require("lib.failures")
local pods = require("engines.common.pods")
local run_access = require("services.run_access")
local secrets = require("services.secrets")
local snapshots = require("services.snapshots")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local check, need = step.check, step.need

---@class Output
---@field account string the run's
---@field private rt Runtime
---@field private namespace string
---@field private scrubber fun(text: string): string
---@field unreadable? string why some values of the run's Secrets cannot be removed
local Output = {}
Output.__index = Output

---The annotation in which a run lists the Secrets that it was given.
Output.SECRETS = "techzone.ibm.com/secrets"

---The annotation of a run whose pods mask their own output, which then never has to be withheld.
Output.MASKED = "techzone.ibm.com/masked"

local LONGEST_TAIL = 8192
local MOST_SCRUBBED, MARGIN = 8 * LONGEST_TAIL, 1024
local MOST_SECRET_BYTES = 2 * 1024 * 1024 -- more would take a reconcile past its processor time

---The keys that a run was given, by the name of their Secret. `true` stands for all.
---@param sources SecretSource[]
---@return table<string, table<string|true, true>>
local function keys_by_secret(sources)
  local keys = { [run_access.GIT_SECRET] = { password = true } }
  for _, source in ipairs(sources) do
    tables.ensure(keys, tostring(source.name))[source.key or true] = true
  end
  return keys
end

---The values, each once and the shortest first, as far as they fit.
---@param rt Runtime
---@param values (Secret|string)[]
---@return (Secret|string)[] fitting
---@return boolean is_all
local function within_limit(rt, values)
  table.sort(values, function(a, b)
    return #a < #b
  end)
  local fitting, seen, size = {}, {}, 0
  for _, value in ipairs(values) do
    local digest = rt.hash.sha256(value)
    size = size + (seen[digest] and 0 or #value)
    fitting[#fitting + 1] = not seen[digest] and size <= MOST_SECRET_BYTES and value or nil
    seen[digest] = true
  end
  return fitting, size <= MOST_SECRET_BYTES
end

---Reads the Secrets that the run was given, both as they are and as their snapshots have them. All come from the
---cluster, so tracking a run needs no credential provider.
---@param rt Runtime
---@param namespace string
---@param account string the run's service account
---@param sources SecretSource[]
---@return Output
function Output.new(rt, namespace, account, sources)
  local keys = keys_by_secret(sources)
  local originals = need(snapshots.read_originals(rt, namespace, account, sources))
  local versions, list_failure = snapshots.list(rt, namespace, tables.sorted_keys(keys))
  check(list_failure and list_failure.retryable and list_failure or nil)
  local output, hidden = setmetatable({ rt = rt, namespace = namespace, account = account }, Output), {}
  output.unreadable = list_failure and "the operator cannot list the snapshots of its Secrets"
  for _, source in ipairs(sources) do
    local name = tostring(source.name)
    local unread = not source.if_readable and originals[name].failure
    if unread and not (failures.is_absence(unread) and (source.optional or versions[name][1])) then
      output.unreadable = ("service account %s cannot read Secret %s"):format(originals[name].account, name)
    end
  end

  originals[run_access.GIT_SECRET] = { secret = rt.kube.cached(secrets.ref(namespace, run_access.GIT_SECRET)) }
  for name, given in pairs(keys) do
    for _, secret in ipairs(tables.concat(versions[name], { originals[name].secret })) do
      for key in pairs(secret.data or {}) do
        hidden[#hidden + 1] = (given[true] or given[key]) and secrets.value(rt, secret, key) or nil
      end
    end
  end
  for _, url in pairs(rt.http.proxies()) do
    hidden[#hidden + 1] = rt.secret.is(url) and url or nil
  end
  local fitting, is_all = within_limit(rt, hidden)
  output.scrubber = rt.secret.scrubber(fitting)
  output.unreadable = output.unreadable or (not is_all and "the run has over 2 MiB in Secrets" or nil)
  return output
end

---The Secrets of a run that is an object, which names them in an annotation.
---@param rt Runtime
---@param run Object
---@return SecretSource[]
function Output.sources_of(rt, run)
  local sources = rt.json.decode(tables.dig(run, "metadata", "annotations", Output.SECRETS) or "[]")
  return type(sources) == "table" and sources or {}
end

---@param rt Runtime
---@param run Object
---@param account string
---@return Output
function Output.of(rt, run, account)
  local output = Output.new(rt, run.metadata.namespace, account, Output.sources_of(rt, run))
  if tables.dig(run, "metadata", "annotations", Output.MASKED) then
    output.unreadable = nil
  end
  return output
end

---Removes the known secrets from text that is not expected to quote the run's input. It is never withheld.
---@param message string
---@return string
function Output:scrub(message)
  return self.scrubber(message)
end

---Removes the secrets from a message that may quote the run's input, or withholds it.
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
  return self:tail(pods.log(self.rt, self.namespace, pod, container))
end

---@param log string?
---@return string?
function Output:tail(log)
  if not text.given(log) then
    return nil
  end
  -- Colours go first, since they could split a secret; the cut comes last, for the same reason.
  local plain = assert(log):sub(-MOST_SCRUBBED):gsub("\27%[[%d;]*%a", "")
  local clean = assert(self:clean(plain))
  if #log > MOST_SCRUBBED and not self.unreadable then -- it may begin with the end of a secret
    clean = "..." .. clean:sub(MARGIN)
  end
  return text.tail(clean, LONGEST_TAIL)
end

return Output
