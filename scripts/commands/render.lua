-- itz-deployer render: prints what the Deployments in a file would create, by the code that would create it.
local Attempt = require("reconcile.deployment.attempt")
local children = require("reconcile.deployment.children")
local engines = require("engines")
local failures = require("lib.failures")
local hooks = require("services.hooks")
local names = require("lib.names")
local offline = require("commands.offline")
local operators = require("services.olm.operators")
local schema = require("lib.schema")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")
local validation = require("lib.validation")

local API_VERSION = require("lib.deployment_kind").apiVersion
local STAND_IN_SETTINGS = { gitBaseURL = "https://git.example.com", ansibleRunnerImage = "ansible-runner" }
local STAND_IN_UID = "00000000-0000-0000-0000-000000000000"

---@param rt Runtime
---@param value any
---@return any
local function redacted(rt, value)
  if type(value) ~= "table" then
    return rt.secret.is(value) and tostring(value) or value
  end
  local copy = rt.json.is_array(value) and rt.json.array() or {}
  for key, member in pairs(value) do
    copy[key] = redacted(rt, member)
  end
  return copy
end

---What kubectl or the API server would refuse.
---@param rt Runtime
---@param deployment Object
---@return Failure?
local function validate(rt, deployment)
  local findings = schema.check(rt, schema.of_deployment(rt), deployment)
  if not findings.problems[1] then
    findings.problems = validation.problems(deployment.spec)
  end
  for _, path in ipairs(findings.unknown) do
    table.insert(findings.problems, path .. " is not a field")
  end
  if not names.is_valid(deployment.metadata.name) then
    table.insert(findings.problems, "metadata.name " .. (deployment.metadata.name and names.RULE or "is required"))
  end
  if type(deployment.metadata.namespace or "") ~= "string" then
    table.insert(findings.problems, "metadata.namespace must be text")
  end
  return findings.problems[1] and failures.config(table.concat(findings.problems, "; "))
end

---@param rt Runtime
---@param attempt EngineCaller
---@return Shown[] objects
---@return table<Shown, string>? headings
local function objects_of(rt, attempt)
  local held = step.failure_of(hooks.admit, rt, attempt)
  if held and held.kind == "Waiting" then
    attempt:warn("PolicyWait", held.message)
  else
    step.check(held)
  end
  local name = attempt:choose_engine()
  local engine, prerequisites = engines.by_name[name], operators.objects(rt, attempt)
  if not engine.objects then
    attempt:warn("NoObjects", ("The engine %s does not say what it would create."):format(name))
    return prerequisites
  end
  local objects, failure, headings = engine.objects(rt, attempt)
  return tables.concat(prerequisites, step.need(objects, failure), children.planned(rt, attempt.deployment)), headings
end

---@param rt Runtime
---@param console Console
---@param deployment Object
---@param current Settings
---@return (fun(): string)[]? documents each gives its text; nil asks for another call
---@return boolean? succeeded
local function render_one(rt, console, deployment, current)
  local title = ("%s: Deployment %s"):format(console.argument, deployment.metadata.name or "with no name")
  local objects, headings, failure = nil, nil, validate(rt, deployment)
  if not failure then
    ---@cast deployment Deployment
    deployment.metadata = tables.merge(
      { namespace = "default", generation = 1 },
      deployment.metadata,
      { uid = STAND_IN_UID }
    )
    deployment.status = { phase = "Pending" }
    local attempt = Attempt.new(rt, deployment, current)
    objects, failure = hooks.guard(rt, function()
      local found
      found, headings = objects_of(rt, attempt)
      return found
    end)
    if failure and failure.kind == "InProgress" then
      return nil
    end
    for _, warning in ipairs(attempt.warnings) do
      console.report(("%s: warning: %s"):format(title, warning.message))
    end
  end
  local documents = {}
  for index, object in ipairs(objects or {}) do
    documents[index] = function()
      local heading = tables.dig(headings, object --[[@as any]])
      local whole = type(object) == "function" and object() or object
      return "---\n" .. (heading and ("# %s\n"):format(heading) or "") .. rt.yaml.encode(redacted(rt, whole))
    end
  end
  if failure then
    local hint = failure.hint and "\n  " .. failure.hint or ""
    console.report(("%s: %s: %s%s"):format(title, failure.category or failure.kind, failure.message, hint))
  end
  return documents, failure == nil
end

---@param rt Runtime
---@param console Console
---@return Object[]? objects
---@return Failure? failure
local function read_objects(rt, console)
  local content, failure = console.read(assert(console.argument))
  if not content then
    return nil, failure
  end
  local objects, yaml_failure = rt.yaml.objects(content)
  for _, object in ipairs(objects or {}) do
    object.metadata = type(object.metadata) == "table" and object.metadata or {}
    for key in pairs(object.metadata) do
      object.metadata[key] = tables.dig(object.metadata, key)
    end
  end
  return objects, yaml_failure and failures.explain(yaml_failure, console.argument, "ConfigError")
end

---The settings ConfigMap, if the file has it. A folder takes no certificates, and any provider's token is a stand-in.
---@param objects Object[]
---@return Settings
local function settings_in(objects)
  local written
  for _, object in ipairs(objects) do
    if object.kind == "ConfigMap" and object.metadata.name == settings.watch.name then
      written = written or {}
      for key, value in pairs(type(object.data) == "table" and object.data or {}) do
        written[key] = tostring(value)
      end
    end
  end
  local data = tables.merge(STAND_IN_SETTINGS, written)
  if not tables.dig(written, "gitBaseURL") then -- the site's hosts are not known
    data.gitHosts = data.gitHosts or "*"
  end
  local has_token = not written or settings.parse(data).credentialProvider ~= "none"
  data.credentialProvider, data.gitSecret = has_token and "secret" or "none", offline.SITE_TOKEN
  data.caBundleConfigMap = nil
  return settings.parse(data, "offline")
end

---@param real Runtime
---@param console Console
---@return (fun(): boolean|number)? go_on does the next piece of the work
local function begin(real, console)
  local checkout = tables.dig(console.options, "repo", 1)
  if checkout and not console.list(checkout) then
    console.report(("--repo %s is not a folder"):format(checkout))
    return nil
  end
  local objects, failure = read_objects(real, console)
  if not objects then
    console.report(assert(failure).message)
    return nil
  end
  local left = {}
  for _, object in ipairs(objects) do
    left[#left + 1] = object.apiVersion == API_VERSION and object.kind == "Deployment" and object or nil
  end
  if not left[1] then
    local first = ("%s of %s"):format(objects[1].kind, objects[1].apiVersion or "no apiVersion")
    console.report(
      ("%s: it has no Deployment of %s; its first object is a %s"):format(console.argument, API_VERSION, first)
    )
    return nil
  end
  local rt = offline.runtime(real, console, objects, function(message)
    console.report(("%s: note: %s"):format(console.argument, message))
  end)
  local current, all_succeeded, unprinted = settings_in(objects), true, {}
  return function()
    if not unprinted[1] then
      local documents, succeeded = render_one(rt, console, left[1], current)
      if documents then
        unprinted, all_succeeded = documents, all_succeeded and succeeded == true
        table.remove(left, 1)
      end
    else
      console.print(table.remove(unprinted, 1)())
    end
    return (left[1] or unprinted[1]) and 0 or all_succeeded
  end
end

---A little in each call, because a call's processor time is limited.
---@param real Runtime
---@param console Console
---@return boolean|number result whether all were rendered, or the seconds until the next call
return function(real, console)
  local go_on = real.memo.get("render") or begin(real, console)
  real.memo.set("render", go_on, 3600)
  return go_on ~= nil and go_on()
end
