-- Wraps a few functions of the policy that is rehearsed, in its own sandbox: to hear what the gates and hooks answer, to
-- stop after each step, and to pass over what only a pod or a wait would bring. It is called once, before any `play`.
local Attempt = require("reconcile.deployment.attempt")
local Release = require("services.release")
local credentials = require("credentials")
local engines = require("engines")
local gates = require("reconcile.deployment.gates")
local hooks = require("services.hooks")
local operators = require("services.olm.operators")
local requests = require("commands.rehearsal.requests")
local status = require("reconcile.deployment.status")
local step = require("lib.step")
local tables = require("lib.tables")

local need = step.need

local HOOKS = { "admit", "route", "mutate", "chain", "teardown" }
local STEP_TAKEN = { kind = "Conflict", retryable = true, message = "the rehearsal takes one step at a time" }

---@param module table
---@param name string
---@param around function gets the original, and then its arguments
local function wrap(module, name, around)
  local original = module[name]
  module[name] = original and function(...)
    return around(original, ...)
  end
end

---Calls a function with `by_site` set or cleared.
---@param stage StageView
---@param by_site boolean
---@param call function
---@param ... any
---@return any result
---@return any failure
local function as_site(stage, by_site, call, ...)
  local before = stage.by_site
  stage.by_site = by_site
  local returned, result, failure = pcall(call, ...)
  stage.by_site = before
  if not returned then
    error(result, 0)
  end
  return result, failure
end

---@param rt StageRuntime
---@return string? line
local function last_line(rt)
  return rt.stage.options.trace and rt.stage.last_line() or nil
end

---@param name string
local function listen_to_hook(name)
  wrap(require("site"), name, function(hook, rt, deployment, ...)
    local stage, answer = rt.stage, { name = name, reads = {} }
    if name == "chain" and not rt.seen.has_succeeded then
      setmetatable(deployment.status, {
        __index = function(_, field)
          return field == "results" and stage:cannot_know(requests.unknown("its results", "it has not succeeded"))
            or nil
        end,
      })
    end
    local before = stage.options.trace and name == "mutate" and tables.copy(rt, (...))
    rt.seen.hook, stage.reads = answer, stage.options.trace and answer.reads or nil
    rt.seen.answers[#rt.seen.answers + 1] = stage.options.trace and name ~= "admit" and name ~= "teardown" and answer
      or nil
    local result, failure = as_site(stage, true, hook, rt, deployment, ...)
    answer.at, answer.result = last_line(rt), before and { before, tables.copy(rt, (...)) } or result
    answer.has_returned = failure == nil
    return result, failure
  end)
end

---@param gate NamedGate
local function listen_to_gate(gate)
  local is_hook = tables.index_of(HOOKS, gate.name)
  wrap(gate, "pass", function(pass, rt, attempt)
    local stage, seen, unknown_before = rt.stage, rt.seen, #rt.stage.unknown
    stage.step, seen.hook = "gates", nil
    last_line(rt)
    local returned, raised, failure = rt.guard(step.try, pass, rt, attempt)
    local line = last_line(rt)
    failure = not returned and hooks.policy_error(raised) or failure
    if gate.name == "last run" and not stage.options.trace and stage.unknown[unknown_before + 1] then
      for index = #stage.unknown, unknown_before + 1, -1 do -- it could only have been a wait, which is passed over
        stage.unknown[index] = nil
      end
      failure = nil
    end
    local is_wait = failure and failure.kind == "Waiting"
    if not tables.find(seen.answers, "name", gate.name) then -- a large release takes several reconciles
      local answer = tables.merge({ name = gate.name, at = failure and not is_hook and line or nil }, seen.hook)
      answer.failure, answer.unknown = failure, tables.dig(stage.unknown, unknown_before + 1, "what")
      table.insert(seen.answers, answer)
      local reason = is_wait and not is_hook and tables.dig(failure, "reason") or nil
      seen.behind[#seen.behind + 1] = reason ~= "StillStopping" and reason or nil -- as every running one would be
    end
    local past = stage.options.past
    step.check(not (past == "all" or (is_wait and (past or not is_hook))) and failure or nil)
  end)
end

---@param rt StageRuntime
---@param attempt EngineCaller
---@param name string
---@return Outcome
local function preview(rt, attempt, name)
  local engine, seen, prerequisites = engines.by_name[name], rt.seen, operators.objects(rt, attempt)
  seen.shown = prerequisites
  if engine.objects then
    local objects, failure, headings = engine.objects(rt, attempt)
    seen.shown, seen.headings = tables.concat(prerequisites, need(objects, failure)), headings
    seen.has_objects = true
  end
  return { phase = "Running", engine = name, run = {}, commit = attempt:commit() }
end

return function()
  for _, name in ipairs(HOOKS) do
    listen_to_hook(name)
  end
  for _, gate in ipairs(tables.concat(gates.TO_START, gates.TO_REMOVE)) do
    listen_to_gate(gate)
  end
  wrap(require("site"), "notify", function(notify, rt, ...)
    if rt.stage.options.only == "notify" then
      return as_site(rt.stage, true, notify, rt, ...)
    end
  end)
  wrap(status, "write", function(write, rt, deployment, outcome)
    if not rt.seen.step_outcome then
      rt.seen.step_outcome = outcome
      write(rt, deployment, outcome)
    end
    step.fail(STEP_TAKEN) -- so no run is resumed, and no banner is shown
  end)
  wrap(Attempt, "with_backoff", function(with_backoff, attempt, start)
    local seen, outcome, failure = attempt.rt.seen, step.try(with_backoff, attempt, start)
    seen.attempt, seen.failure, seen.warnings = attempt, failure, attempt:presentable_warnings()
    return need(outcome, seen.failure)
  end)
  wrap(Attempt, "choose_engine", function(choose, attempt)
    local rt = attempt.rt
    rt.stage.step = "engine"
    rt.seen.engine = choose(attempt)
    rt.stage.step = "objects"
    return rt.seen.engine
  end)
  wrap(operators, "install", function(install, rt, attempt)
    return rt.stage.options.preview and preview(rt, attempt, rt.seen.engine) or install(rt, attempt)
  end)
  wrap(hooks, "mutate", function(mutate, rt, deployment, object)
    if rt.stage.options.past ~= "waits" and rt.stage.step == "objects" then -- `render` has no room for a whole release
      rt.stage.mutated[object] = true
      table.insert(rt.seen.objects, object)
    end
    return mutate(rt, deployment, object)
  end)
  wrap(Release, "of", function(open, rt, current, deployment, options)
    local stage = rt.stage
    if stage.options.commit and stage.step ~= "rollout" then
      options = tables.merge(options, { commit = stage.options.commit })
    end
    local release, failure = as_site(stage, false, open, rt, current, deployment, options)
    stage.repository, stage.commit = release and release.remote.url, release and release.commit
    return release, failure
  end)
  -- A provider may need the operator's rights or an HTTP request. Its token decides nothing but what Git lets us read.
  wrap(credentials, "get", function(get, rt, current)
    local stage, unknown = rt.stage, rt.stage.unknown
    stage.unknown, stage.in_provider = {}, true
    local returned, credential, failure = pcall(as_site, stage, false, get, rt, current)
    unknown, stage.unknown, stage.in_provider = stage.unknown, unknown, nil
    if unknown[1] then
      rt.seen.assumes_token = true
      stage.note(("the site's Git token is taken to be valid (%s)"):format(unknown[1].what))
      return { username = "x-oauth-basic", token = rt.secret.wrap(requests.STAND_IN_TOKEN) }
    elseif not returned then
      error(credential, 0)
    end
    return credential, failure
  end)
  wrap(require("engines.manifests.kustomize"), "build", function(_, rt, _, folder)
    local output = need(rt.kustomize(folder))
    return function()
      return output
    end
  end)
  wrap(require("engines.helm.plan"), "of", function(plan_of, rt, attempt)
    local plan = plan_of(rt, attempt)
    local is_read = plan.parameters and (rt.stage.options.rollout or rt.stage.options.commit)
    local parameters = is_read and need(need(attempt:release()):read(plan.parameters, "spec.parameters"))
    local more = { url = rt.stage.repository, commit = rt.stage.commit, values = attempt.spec.values }
    rt.seen.helm = tables.merge(plan, more, { parameters = parameters })
    return plan
  end)
  wrap(require("engines.manifests.health"), "await", function() end)
end
