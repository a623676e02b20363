-- The rt of one rehearsal. Reads go to the source as requests. Writes stay in the overlay. Logs, metrics and Events
-- go nowhere, nothing is remembered from one rehearsal to the next, and the clock stands still.
local Files = require("commands.rehearsal.files")
local Overlay = require("commands.rehearsal.overlay")
local credentials = require("commands.rehearsal.credentials")
local failures = require("lib.failures")
local requests = require("commands.rehearsal.requests")
local tables = require("lib.tables")

---@alias Step "gates"|"engine"|"objects"|"rollout"|"children"
---@alias Account { namespace: string, name: string }

---@class Stage
---@field rt StageRuntime
---@field rehearsal Rehearsal
---@field options PlayOptions
---@field now number
---@field step Step how far the Deployment has got
---@field by_site? boolean a hook is running
---@field in_provider? boolean a credential provider is
---@field reads? string[] gets the title of each read, while it is set
---@field repository? string the URL of the release that was opened last
---@field commit? string and its commit
---@field unknown { step: Step, what: string }[]
---@field secrets (Secret|string)[] the values of the Secrets that were read, and the credentials that went over HTTP
---@field mutated table<table, true> the objects that `mutate` was offered
---@field writes Write[]
---@field private overlay Overlay
---@field private deployment Deployment
local Stage = {}
Stage.__index = Stage

---@class StageRuntime: Runtime
---@field kustomize fun(folder: string): string?, Failure? builds on the user's own machine
---@field stage StageView
---@field seen Rehearsed

---All that the policy's sandbox can reach of a stage.
---@class StageView: Stage
---@field note fun(message: string)
---@field put fun(object: Object) makes it part of the cluster
---@field refusal fun(deployment: Object): Failure? the API server's; it drops unknown fields in place
---@field rest fun()
---@field last_line fun(): string?

local SHARED = tables.set("by_site commit in_provider mutated now options reads repository secrets step unknown writes")
local PURE = { "backoff", "hash", "json", "secret", "time", "yaml" }
local REVISION = "techzone.ibm.com/revision" -- such a Secret holds whole manifests, of which most is no secret

---@private
---@param object any
function Stage:note_secrets(object)
  local is_secret = type(object) == "table" and object.kind == "Secret" and object.type ~= REVISION
  for key, value in pairs(is_secret and tables.dig(object, "data") or {}) do
    self.secrets[#self.secrets + 1] = key ~= "username" and self.rt.hash.unbase64(value) or nil
  end
end

---@param failure Unknown
---@return nil
---@return Failure
function Stage:cannot_know(failure)
  if not tables.find(self.unknown, "what", failure.unknown) then
    table.insert(self.unknown, { step = self.step, what = failure.unknown })
  end
  return nil, failure
end

---@param request StageRequest
---@return any result
---@return Failure? failure
---@return any more
function Stage:ask(request)
  request.by_site, request.by_provider = self.by_site, self.in_provider
  local result, failure, more = self.rehearsal.source:ask(request)
  if self.reads and self.by_site then
    table.insert(self.reads, request.title .. (failures.is_absence(failure) and " (absent)" or ""))
  end
  if tables.dig(failure, "unknown") then
    return self:cannot_know(failure --[[@as Unknown]])
  end
  for _, object in ipairs(request.verb == "list" and request.service == "kube" and result or { result }) do
    self:note_secrets(object)
  end
  return result, failure, more
end

---@private
---@return Git
function Stage:git()
  local git = {}
  for _, verb in ipairs({ "resolve", "tags", "branches", "read", "list" }) do
    git[verb] = function(remote, revision, path)
      revision, path = type(revision) == "string" and revision or nil, type(path) == "string" and path or nil
      local words = table.concat(tables.concat({ remote.url }, { revision }, { path }), " ")
      local key = ("%s %s%s"):format(verb, words, remote.password and "" or " with no token")
      local title = "the repository " .. remote.url
      return self:ask({ service = "git", verb = verb, arguments = { remote, revision, path }, key = key, title = title })
    end
  end
  return git
end

---@private
---@param found string[] credentials, by their name or their look
---@param shortest integer a shorter one may be a common word, which must not go from all other text
function Stage:note_credentials(found, shortest)
  local metadata, spec = self.deployment.metadata, self.deployment.spec or {}
  local public = { metadata.namespace, metadata.name, metadata.uid, spec.repoName or "", spec.release }
  for _, text in ipairs(found) do
    self.secrets[#self.secrets + 1] = #text >= shortest and not tables.index_of(public, text) and text or nil
  end
end

---The key has no credential, so a replay finds the reply with none.
---@private
---@param request HttpRequest
---@return HttpResponse?
---@return Failure?
function Stage:send(request)
  local rt, body, found = self.rt, request.body or request.json or request.form, {}
  credentials.out_of_value(requests.redacted(rt, { request.url, body or false, request.headers }), found)
  self:note_credentials(found, 1)
  local shown = requests.redacted(rt, { request.url, body }, rt.secret.scrubber(self.secrets))
  credentials.out_of_value(shown, {})
  local title = ("%s %s"):format(request.method or (body and "POST" or "GET"), shown[1])
  if self.step == "rollout" then -- from here on, a request would be the run itself
    return self:cannot_know(requests.unknown(title, "a rehearsal starts no run"))
  elseif self.options.only == "notify" then
    return self:cannot_know(requests.unknown(title, "a rehearsal sends no notification"))
  end
  local key = title .. (body and " " .. rt.hash.sha256(rt.json.encode({ shown[2] })):sub(1, 12) or "")
  local asked = { service = "http", verb = "request", arguments = { request }, key = key, title = title }
  local response, failure = self:ask(asked)
  local reply, in_reply = response or tables.dig(failure, "response"), {}
  if reply then
    credentials.out_of_reply(rt, asked, reply, in_reply)
    self:note_credentials(in_reply, 8)
  end
  return response, failure
end

---@private
---@return StageView
function Stage:view()
  local console = self.rehearsal.console
  local view = { note = self.rehearsal.note, rest = console.rest, last_line = console.last_line }
  view.cannot_know = function(_, failure)
    return self:cannot_know(failure)
  end
  view.refusal = function(deployment)
    return Files.problem(self.rehearsal, deployment, true)
  end
  view.put = function(object)
    self.overlay:put(requests.ref(object), object)
  end
  return setmetatable(view, {
    __metatable = false,
    __index = function(_, field)
      return SHARED[field] and self[field] or nil
    end,
    __newindex = function(_, field, value)
      self[SHARED[field] and field] = value
    end,
  })
end

---@param rehearsal Rehearsal
---@param policy Policy
---@param deployment Deployment
---@param options PlayOptions
---@return Stage
function Stage.new(rehearsal, policy, deployment, options)
  local real, memos, kept, nonces = rehearsal.rt, {}, {}, 0
  local self = { rehearsal = rehearsal, deployment = deployment, options = options, now = rehearsal.now }
  self.step, self.unknown, self.secrets, self.mutated, self.writes = "gates", {}, {}, {}, {}
  setmetatable(self, Stage)
  self.overlay = Overlay.new(self, policy.play.watches())
  local function nothing() end
  ---@type table<string, any>
  local own = { guard = real.guard, yield = real.yield }
  ---@param list any[]
  ---@param call function
  function own.parallel(list, call) -- one by one, so that a rehearsal is repeatable
    for index, item in ipairs(list) do
      if call(item, index) == false then
        break
      end
    end
  end
  for _, name in ipairs(PURE) do
    own[name] = tables.merge(real[name])
  end
  self.rt = tables.merge(own, {
    stage = self:view(),
    namespace = rehearsal.namespace,
    policy = { version = policy.version },
    kube = self.overlay:kube(),
    git = self:git(),
    http = {
      proxies = tables.merge,
      request = function(request)
        return self:send(request)
      end,
    },
    kustomize = function(folder)
      local title = ("the Kustomize build of %s in %s"):format(folder, self.repository)
      local arguments = { { url = self.repository }, self.commit, folder }
      return self:ask({ service = "kustomize", verb = "build", arguments = arguments, key = title, title = title })
    end,
    log = { debug = nothing, info = nothing, warn = nothing, error = nothing },
    metrics = { add = nothing, set = nothing, observe = nothing },
    backoff = tables.merge(real.backoff, {
      retry = function(_, call)
        return call()
      end,
    }),
    memo = {
      get = function(key)
        return memos[key]
      end,
      set = function(key, value)
        memos[key] = value
      end,
    },
    secret = tables.merge(real.secret, {
      cached = function(_, fetch)
        local value, outcome = fetch()
        return value, not value and outcome or nil, value and outcome
      end,
      keep = function(key, text)
        kept[key] = text
        return true
      end,
      kept = function(key)
        return kept[key]
      end,
    }),
    hash = tables.merge(real.hash, {
      nonce = function()
        nonces = nonces + 1
        return real.hash.sha256("rehearsal " .. nonces)
      end,
    }),
    time = tables.merge(real.time, {
      now = function()
        if self.reads and self.by_site then
          table.insert(self.reads, "the time")
        end
        return self.now
      end,
    }),
  })
  return self
end

return Stage
