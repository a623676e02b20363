-- itz-deployer capture: writes what a Deployment's reconcile reads, and a spec that repeats it with no cluster.
--
--   capture.yaml      the time, and each request with its reply
--   objects.yaml      the Deployment, and then the objects that were read
--   files/            the files that were read from Git
--   policy/           the site's policy
--   capture_spec.lua  what the policy decides, as a spec
--
-- It also goes on past a hold or a denial, since a policy that is fixed will. No value of a Secret is written.
local Rehearsal = require("commands.rehearsal")
local credentials = require("commands.rehearsal.credentials")
local failures = require("lib.failures")
local requests = require("commands.rehearsal.requests")
local step = require("lib.step")
local tables = require("lib.tables")
local verb = require("commands.verb")

local need = step.need

local LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
local SPEC = [[
-- The Deployment %s, as it was at %s. Run this with itz-deployer-test.
local mock = require("deployer.mock")
local replay = require("deployer.mock.replay")

local POLICY = mock.here() .. "/policy" -- a copy; name your own folder here

describe(%s, function()
  it(%s, function()
    local result = replay(mock.here(), POLICY)
    assert.equal(%s, result.outcome, result.message)
%s  end)
end)
]]
local TITLE_BY_OUTCOME = { starts = "starts", fails = "cannot start", error = "meets an error in policy" }

---Puts words in place of the values of every Secret in a value.
---@param rt Runtime
---@param node any edited in place
---@return boolean has_secret
local function blank_secrets(rt, node)
  if type(node) ~= "table" then
    return false
  end
  local has_secret = node.kind == "Secret" and (node.data or node.stringData) ~= nil
  for _, field in ipairs(has_secret and { "data", "stringData" } or {}) do
    for key in pairs(type(node[field]) == "table" and node[field] or {}) do
      local words = ("<%s of Secret %s>"):format(key, tables.dig(node, "metadata", "name"))
      -- This one would have to be a certificate.
      node[field][key] = key ~= "ca.crt" and (field == "data" and rt.hash.base64(words) or words) or nil
    end
  end
  if has_secret and tables.dig(node, "metadata", "annotations", LAST_APPLIED) then
    node.metadata.annotations[LAST_APPLIED] = nil
  end
  for _, member in pairs(node) do
    has_secret = blank_secrets(rt, member) or has_secret
  end
  return has_secret
end

---@param rt Runtime
---@param content string
---@return string? content nothing if it may have a Secret, and is no YAML
local function without_secrets(rt, content)
  if not content:find("kind[\"']?%s*:%s*[\"']?Secret%f[%W]") then
    return content
  end
  local documents = rt.yaml.decode(content)
  if not (documents and blank_secrets(rt, documents)) then
    return documents and content
  end
  for index, document in ipairs(documents) do
    documents[index] = "---\n" .. rt.yaml.encode(document)
  end
  return table.concat(documents)
end

---@param kept any
---@param more any another part of the same object, from a list that keeps only some fields
---@return any
local function joined(kept, more)
  if type(kept) ~= "table" or type(more) ~= "table" then
    return more
  end
  for key, member in pairs(more) do
    kept[key] = joined(kept[key], member)
  end
  return kept
end

---A source that keeps what another answers.
---@class Recorder: Source
---@field rt Runtime
---@field source Source
---@field replies table<string, Reply>
---@field objects table<string, Object> by identity
---@field files table<string, string> by path
local Recorder = {}
Recorder.__index = Recorder

---@private
---@param request StageRequest
---@param result any
---@return Reply?
function Recorder:keep(request, result)
  local rt = self.rt
  if request.service == "kube" and (request.verb == "get" or request.verb == "list") then
    for _, object in ipairs(request.verb == "get" and { result } or result) do
      -- The operator's own Secrets are of no use without their values, so the replay is that of a first install.
      local is_record = object.kind == "Secret" and (not object.type or object.type:find("^techzone%.ibm%.com/"))
      if request.by_site or not is_record then
        self.objects[requests.identity(object)] = joined(self.objects[requests.identity(object)], object)
      end
    end
    return {}
  elseif request.verb == "read" or request.verb == "build" then
    local remote, commit, path = table.unpack(request.arguments)
    local name, digest = remote.url:gsub("%.git$", ""):match("[^/]*$"), rt.hash.sha256(remote.url .. commit):sub(1, 8)
    local file = ("files/%s-%s/%s%s"):format(name, digest, path, request.verb == "build" and "/built.yaml" or "")
    -- A path is a tenant's text. It must stay in the folder, and busted must not take the file for a spec.
    file = file:gsub("%.%.", "__"):gsub("_spec", "-spec")
    self.files[file] = without_secrets(rt, result)
    return self.files[file] and { file = file }
  end
  return {
    result = request.service == "http" and credentials.out_of_reply(rt, request, result, {}) or result,
  }
end

---@param request StageRequest
---@return any result
---@return Failure? failure
---@return any more
function Recorder:ask(request)
  local result, failure, more = self.source:ask(request)
  if request.by_provider or tables.dig(failure, "unknown") then
    return result, failure, more
  elseif result ~= nil then
    self.replies[request.key] = self:keep(request, tables.copy(self.rt, result))
  elseif request.verb == "get" and failure and failure.kind == "NotFound" then
    self.replies[request.key] = {} -- so an object that is added to objects.yaml is found
  elseif failure then
    local response = failure.response and credentials.out_of_reply(self.rt, request, failure.response, {})
    self.replies[request.key] = { failure = tables.merge(failure, { response = response }) }
  end
  return result, failure, more
end

---@param value string
---@return string
local function quoted(value)
  return (("%q"):format(value):gsub("\\\n", "\\n"))
end

---@param rehearsal Rehearsal
---@param deployment Deployment
---@param seen Rehearsed
---@return string
local function spec_of(rehearsal, deployment, seen)
  local name, field =
    deployment.metadata.namespace .. "/" .. deployment.metadata.name, seen.message and "message" or "engine"
  local lines = seen[field] and ("    assert.equal(%s, result.%s)\n"):format(quoted(seen[field]), field) or ""
  local title = TITLE_BY_OUTCOME[seen.outcome] or ("is " .. seen.outcome)
  return SPEC:format(
    name,
    rehearsal.rt.time.format(rehearsal.now),
    quoted(name),
    quoted(title),
    quoted(seen.outcome),
    lines
  )
end

return verb(function(rt, console)
  local folder, rehearsal = console.options.output, Rehearsal.on_cluster(rt, console)
  if next(console.list(folder) or {}) then
    step.fail(failures.config(folder .. " is not empty"))
  end
  local deployment, policy = rehearsal:named_deployment(), rehearsal:chosen()
  local recorder =
    setmetatable({ rt = rt, source = rehearsal.source, replies = {}, objects = {}, files = {} }, Recorder)
  rehearsal.source, rehearsal.now = recorder, math.floor(rehearsal.now)
  local seen, beyond = rehearsal:settle(policy, deployment), rehearsal:settle(policy, deployment, "all")
  if seen.outcome == "unknown" then
    step.fail(failures.config("nothing is captured, since the outcome rests on " .. seen.message))
  end
  rehearsal.checkouts:check_names()
  for _, unknown in ipairs(beyond.unknown) do
    rehearsal.note("the capture lacks " .. unknown.what)
  end

  ---@param text string
  ---@return string
  local function scrub(text)
    return beyond.scrub(seen.scrub(text))
  end
  ---@param value table
  ---@return string yaml
  local function document(value)
    console.rest()
    blank_secrets(rt, value)
    return "---\n" .. rt.yaml.encode(requests.redacted(rt, value, scrub))
  end
  recorder.objects[requests.identity(deployment)] = nil
  local documents, files = { document(tables.copy(rt, deployment)) }, recorder.files
  for _, identity in ipairs(tables.sorted_keys(recorder.objects)) do
    table.insert(documents, document(recorder.objects[identity]))
  end
  for path, content in pairs(tables.merge({ ["site.lua"] = "return {}\n" }, policy.files)) do
    -- busted would run such a file, and outside any sandbox.
    step.check(path:find("_spec[^/]*$") and failures.config("cannot copy the policy: rename " .. path) or nil)
    files["policy/" .. path] = content
  end
  local about =
    { time = rt.time.format(rehearsal.now), operatorNamespace = rehearsal.namespace, replies = recorder.replies }
  files["capture.yaml"], files["objects.yaml"] = document(about), table.concat(documents)
  files["capture_spec.lua"] = spec_of(rehearsal, deployment, seen)
  for _, path in ipairs(tables.sorted_keys(files)) do
    console.rest()
    need(console.write(folder .. "/" .. path, path == "objects.yaml" and files[path] or scrub(files[path])))
  end

  local bare = tables.merge(console, { options = {}, report = function() end }) -- as the spec has it: no checkouts
  local replay, captured = Rehearsal.new(rt, bare):of_capture(folder)
  local again = replay:settle(replay:load(folder .. "/policy"), captured)
  if again.outcome ~= seen.outcome or again.message ~= seen.message then
    local message = "%s is written, but its spec fails, as it does when a secret decides. The replay says %s: %s"
    step.fail(failures.config(message:format(folder, again.outcome, again.message or again.engine)))
  end
  console.print(
    ("%s: %s. To repeat it: itz-deployer-test %s\n"):format(
      console.argument,
      seen.message or (seen.engine and "it starts" or "it is removed"),
      folder
    )
  )
  return true
end)
