-- What must hold before a run starts, and before a deletion removes anything. A gate returns, or ends the step with a
-- wait or a failure. A wait has no deadline, and the gates are tried again from the first.
local dependencies = require("reconcile.deployment.dependencies")
local failures = require("lib.failures")
local hooks = require("services.hooks")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")

local fail, wait = step.fail, step.wait

local gates = {}

local LONGEST_WIND_DOWN = 300 -- seconds; a node or a controller that is gone would never confirm the end

---@alias Gate fun(rt: Runtime, attempt: EngineCaller)

---@type Gate
local function not_suspended(_, attempt)
  if attempt.spec.suspend then
    wait("Suspended: nothing starts while spec.suspend is true.", step.WATCHED, "Suspended")
  end
end

---While upgradePolicy refuses the release, a rerun or a retry runs the installed one. An upgrade waits instead.
---@type Gate
local function release_is_allowed(_, attempt)
  if attempt.refusal and (attempt.status.trigger == "Upgrade" or attempt.status.trigger == "SpecChanged") then
    wait(attempt.refusal.message, step.WATCHED, "ReleaseRefused")
  end
end

---@type Gate
local function retry_is_due(rt, attempt)
  local due = attempt.status.notBefore
  local early_by = due and rt.time.parse(due) - rt.time.now() or 0
  if early_by > 0 then
    wait(("Attempt %d, a retry, starts at %s."):format(attempt.number, due), early_by, "Retry")
  end
end

---@type Gate
local function last_run_has_stopped(rt, attempt)
  local earlier = attempt:run_still_at_work()
  if earlier and rt.time.now() < rt.time.parse(earlier.completedAt) + LONGEST_WIND_DOWN then
    wait(("Waiting for the run of attempt %d to stop."):format(earlier.attempt), 2, "StillStopping")
  elseif earlier then
    local message = "Nothing has confirmed that the run of attempt %d has stopped. If its node is cut off and not down, "
      .. "it may still be at work beside this one."
    attempt:warn("EarlierRunUnconfirmed", message:format(earlier.attempt))
  end
end

---A mistake in maxRunning or a like setting must not count as no limit.
---@type Gate
local function limits_are_readable(rt, attempt)
  if attempt.settings.only_delays then
    fail(tables.merge(settings.refusal(rt, attempt.settings), { after = step.WATCHED }))
  end
end

---The controller in limits.lua gives a Queued Deployment its slot. This gate is the last, so a Deployment takes a slot
---only when no other gate holds it.
---@type Gate
local function has_a_slot(_, attempt)
  local is_limited = attempt.settings.maxRunning or attempt.settings.maxRunningPerNamespace
  if is_limited and attempt.status.admission ~= "Admitted" then
    local message = "Queued: the settings limit how many Deployments run at once."
    fail(tables.merge(failures.waiting(message, step.WATCHED, "Queued"), { admission = "Queued" }))
  end
end

---@alias NamedGate { name: string, pass: Gate } `explain` shows the name

---@type NamedGate[]
gates.TO_START = {
  { name = "suspend", pass = not_suspended },
  { name = "upgradePolicy", pass = release_is_allowed },
  { name = "retry delay", pass = retry_is_due },
  { name = "last run", pass = last_run_has_stopped },
  { name = "dependsOn", pass = dependencies.have_succeeded },
  { name = "settings", pass = limits_are_readable },
  { name = "admit", pass = hooks.admit }, -- the site may deny, which fails the Deployment, or make it wait
  { name = "maxRunning", pass = has_a_slot },
}

---@type NamedGate[]
gates.TO_REMOVE = {
  { name = "teardown", pass = hooks.teardown }, -- the site may make it wait
  { name = "dependants", pass = dependencies.dependants_have_gone },
}

---@param rt Runtime
---@param attempt EngineCaller
function gates.pass_to_start(rt, attempt)
  for _, gate in ipairs(gates.TO_START) do
    local _, failure = hooks.guard(rt, gate.pass, rt, attempt)
    if failure then -- a Deployment that has to wait gives up its slot, or its turn in the queue
      local is_held = failure.kind == "Waiting" or failure.kind == "PolicyError"
      fail(tables.merge({ admission = is_held and "None" or nil }, failure))
    end
  end
end

---@param rt Runtime
---@param attempt EngineCaller
function gates.pass_to_remove(rt, attempt)
  for _, gate in ipairs(gates.TO_REMOVE) do
    gate.pass(rt, attempt)
  end
end

return gates
