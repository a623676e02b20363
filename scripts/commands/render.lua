-- itz-deployer render: prints what the Deployments in a file would create, by the code that would create it.
local Files = require("commands.rehearsal.files")
local KIND = require("lib.deployment_kind")
local Rehearsal = require("commands.rehearsal")
local failures = require("lib.failures")
local requests = require("commands.rehearsal.requests")
local step = require("lib.step")
local tables = require("lib.tables")
local verb = require("commands.verb")

---@param seen Rehearsed
---@return string[] messages
local function warnings_of(seen)
  local held, messages = tables.dig(tables.find(seen.answers, "name", "admit"), "failure"), {}
  for index, warning in ipairs(seen.warnings) do
    messages[index] = warning.message
  end
  messages[#messages + 1] = held and held.kind == "Waiting" and held.message or nil
  if seen.shown and not (seen.has_objects or seen.failure) then
    table.insert(messages, ("The engine %s does not say what it would create."):format(seen.engine))
  end
  return messages
end

---@param rehearsal Rehearsal
---@param policy Policy
---@param deployment Deployment
---@return boolean succeeded
local function render_one(rehearsal, policy, deployment)
  local rt, console = rehearsal.rt, rehearsal.console
  local title = ("%s: Deployment %s"):format(console.argument, deployment.metadata.name or "with no name")
  local failure = Files.problem(rehearsal, deployment)
  if not failure then
    local seen = rehearsal:run(policy, Files.as_new(deployment, "default"), { past = "waits", preview = true })
    for _, message in ipairs(warnings_of(seen)) do
      console.report(("%s: warning: %s"):format(title, message))
    end
    failure = seen.failure or seen.has_objects and seen.children_failure or nil
    for _, object in ipairs(not failure and tables.concat(seen.shown, seen.has_objects and seen.children) or {}) do
      console.rest()
      local heading = tables.dig(seen.headings, object)
      local whole = requests.redacted(rt, type(object) == "function" and object() or object)
      console.print("---\n" .. (heading and ("# %s\n"):format(heading) or "") .. rt.yaml.encode(whole))
    end
  end
  if failure then
    local hint = failure.hint and "\n  " .. failure.hint or ""
    console.report(("%s: %s: %s%s"):format(title, failure.category or failure.kind, failure.message, hint))
  end
  return failure == nil
end

return verb(function(rt, console)
  local rehearsal = Rehearsal.new(rt, console, console.argument .. ": ")
  local objects = Files.read(rehearsal, assert(console.argument))
  local deployments, all_succeeded = Files.deployments(objects), true
  if not deployments[1] then
    local first = ("%s of %s"):format(objects[1].kind, objects[1].apiVersion or "no apiVersion")
    local message = "%s: it has no Deployment of %s; its first object is a %s"
    step.fail(failures.config(message:format(console.argument, KIND.apiVersion, first)))
  end
  local source, policy = Files.new(rehearsal, objects), rehearsal:load(console.policy_dir or {})
  source.is_lenient, rehearsal.checkouts.as_they_are = true, true
  rehearsal.source, rehearsal.namespace = source, rt.namespace
  for _, deployment in ipairs(deployments) do
    all_succeeded = render_one(rehearsal, policy, deployment) and all_succeeded
  end
  return all_succeeded
end)
