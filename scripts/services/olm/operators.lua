-- The last precondition of an attempt: spec.operators are installed and healthy. The Deployment is Pending meanwhile.
-- OLM is polled, since a watch would have the operator's own rights and cost memory where nobody uses it.
local duration = require("lib.duration")
local lazy = require("lib.lazy")
local names = require("lib.names")
local phases = require("lib.phases")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local Install = lazy("services.olm.install") ---@module "services.olm.install"
local approval = lazy("services.olm.v0.approval") ---@module "services.olm.v0.approval"
local olm = lazy("services.olm") ---@module "services.olm"
local wanted = lazy("services.olm.wanted") ---@module "services.olm.wanted"

local fail = step.fail

local operators = {}

local DEFAULT_TIMEOUT = 600
local SHORTEST_POLL, LONGEST_POLL = 0.5, 10
local NEIGHBOUR_POLL = 120
local LONGEST_MESSAGE = 1024
local TIMEOUT_HINT = "See that OLM is running, or raise the operator's timeout. Then rerun."

---@param install Install
---@return boolean
local function is_refused(install)
  return install.blocker ~= nil and install.blocker.kind ~= "Waiting"
end

---@param install Install one with a blocker
---@return string? time when the wait began
---@return string? time when its present reason began
local function waiting_since(install)
  local before = install.before or {}
  if before.state == "Installing" then
    return before.startedAt, before.reason == install.blocker.reason and before.since or nil
  end
end

---Turns a wait that has lasted too long into a refusal.
---@param rt Runtime
---@param install Install one that waits
local function apply_timeout(rt, install)
  local blocker, started, since = assert(install.blocker), waiting_since(install)
  local allowed = duration.parse(install.operator.timeout or install.attempt.spec.timeout or "0") or 0
  allowed = allowed > 0 and allowed or DEFAULT_TIMEOUT
  local hint = blocker.hint or TIMEOUT_HINT
  if started and duration.since(rt, started) >= allowed then
    local message = ("Not ready after %g s. %s"):format(allowed, blocker.message)
    local reason = (blocker.is_stuck or blocker.limit) and blocker.reason or "Timeout"
    install.blocker = { kind = "Refused", reason = reason, message = message, hint = hint }
  elseif since and blocker.limit and duration.since(rt, since) >= blocker.limit then
    install.blocker = { kind = "Refused", reason = blocker.reason, message = blocker.message, hint = hint }
  end
end

---Another entry that must get further before this one makes its write. A plan is approved only once the other entries
---have their plans too, since one of them may yet be refused. Also, one plan should cover all the entries of a
---namespace: a second plan would contain the upgrades of a pinned operator that the first has installed.
---@param installs Install[]
---@param install Install one with a write to make
---@return Install?
local function goes_first(installs, install)
  for _, other in ipairs(installs) do
    local blocker = other ~= install and other.blocker
    if blocker then
      local is_unplanned = not other.bundle and (blocker.reason == "Subscribing" or blocker.reason == "Resolving")
      local is_due_here = not other.home and other.operator.namespace == install.home
      if blocker.is_unchecked or (install.blocker.approves and (is_unplanned or is_due_here)) then
        return other
      end
    end
  end
end

---Inspects every operator, and then makes their writes, unless any is refused.
---@param rt Runtime
---@param installs Install[]
local function poll(rt, installs)
  for _, install in ipairs(installs) do
    olm.inspect(install)
  end
  local firsts, may_act = {}, true
  for _, install in ipairs(installs) do
    firsts[install] = install.blocker and install.blocker.act and goes_first(installs, install)
  end
  for _, install in ipairs(installs) do
    if firsts[install] then
      local message = ("Waiting for operator %s."):format(firsts[install].operator.package)
      install.blocker = { kind = "Waiting", reason = "AwaitingOperator", message = message }
    end
    if install.blocker and not is_refused(install) then
      apply_timeout(rt, install)
    end
    may_act = may_act and not is_refused(install)
  end
  for _, install in ipairs(installs) do
    if may_act then
      olm.act(install)
      may_act = not is_refused(install)
    end
  end
end

---@param rt Runtime
---@param install Install
---@return OperatorStatus
local function status_of(rt, install)
  local blocker, bundle, warnings = install.blocker, install.bundle or {}, {}
  for index, warning in ipairs(install.warnings) do
    warnings[index] = text.head(rt.secret.scrub(warning), LONGEST_MESSAGE)
  end
  table.sort(warnings)
  local shown = {
    package = install.operator.package,
    namespace = install.home or install.operator.namespace,
    olm = install.olm,
    installed = bundle.name,
    version = bundle.version,
    state = not blocker and "Ready" or is_refused(install) and "Failed" or "Installing",
    warnings = warnings[1] and warnings,
    digest = install.digest,
  }
  if blocker then
    local now, started, since = rt.time.format(math.ceil(rt.time.now())), waiting_since(install)
    shown.reason, shown.message = blocker.reason, text.head(rt.secret.scrub(blocker.message), LONGEST_MESSAGE)
    shown.startedAt, shown.since = started or now, since or now
  end
  return shown
end

---@param installs Install[]
---@param shown OperatorStatus[]
---@return Outcome? outcome nothing if no operator has failed
local function failed(installs, shown)
  local diagnostics, messages = {}, {}
  for index, operator in ipairs(shown) do
    if operator.state == "Failed" then
      messages[#messages + 1] = ("Operator %s: %s"):format(operator.package, operator.message)
      diagnostics[#messages] = {
        component = "OLM",
        reason = operator.reason,
        message = messages[#messages],
        remediationHint = installs[index].blocker.hint,
      }
    end
  end
  return messages[1]
    and {
      phase = "Failed",
      category = "OperatorInstallFailed",
      message = table.concat(messages, " "),
      diagnostics = diagnostics,
    }
end

---Names the first operator that is stuck, else the first that is not ready. Polls slow down while nothing changes.
---@param rt Runtime
---@param installs Install[]
---@param shown OperatorStatus[]
---@return Outcome
local function waiting_for(rt, installs, shown)
  local first, stuck, ready, quiet_for = nil, nil, 0, math.huge
  for index, operator in ipairs(shown) do
    if operator.state == "Ready" then
      ready = ready + 1
    else
      first = (not first or first.reason == "AwaitingOperator") and operator or first
      stuck = stuck or (installs[index].blocker.is_stuck and operator)
      quiet_for = math.min(quiet_for, duration.since(rt, assert(operator.since)))
    end
  end
  local named = stuck or first
  return {
    phase = "Pending",
    reason = stuck and "Stuck" or first and "InstallingOperators" or "OperatorsReady",
    message = named and ("Operator %s: %s"):format(named.package, named.message) or "The operators are ready.",
    progress = first and ("%d/%d"):format(ready, #shown),
    after = first and math.max(math.min(quiet_for / 5, LONGEST_POLL), SHORTEST_POLL) or SHORTEST_POLL,
  }
end

---Once status says that all are ready, the engine starts with no further poll, however many reconciles that takes.
---@param rt Runtime
---@param attempt Attempt
---@return Outcome? outcome none if the engine may start
function operators.install(rt, attempt)
  local installs = Install.each(rt, attempt, wanted.checked(attempt.deployment))
  local recorded = tables.dig(attempt.deployment, "status", "operators") or {}
  local is_done = #installs == #recorded
  for index, install in ipairs(installs) do
    install.digest = names.digest(rt, rt.json.encode(attempt.spec.operators[index]))
    install.before = tables.find(recorded, "digest", install.digest)
    install.olm = tables.dig(install.before, "olm")
    is_done = is_done and tables.dig(install.before, "state") == "Ready"
  end
  if is_done then
    return nil
  end

  poll(rt, installs)
  local shown = {}
  for index, install in ipairs(installs) do
    if tables.dig(install.blocker, "kind") == "PolicyError" then -- the site's to fix, so it must not fail the Deployment
      fail(install.blocker)
    end
    shown[index] = status_of(rt, install)
    for _, warning in ipairs(shown[index].warnings or {}) do
      if not tables.index_of(tables.dig(install.before, "warnings"), warning) then
        local message = ("Operator %s: %s"):format(shown[index].package, warning)
        rt.kube.event(attempt.deployment, { reason = "OperatorWarning", message = message, warning = true })
      end
    end
  end
  return tables.merge(failed(installs, shown) or waiting_for(rt, installs, shown), { operators = shown })
end

---Once the operators are installed, approves the plans of other Subscriptions that their Manual ones hold up.
---@param rt Runtime
---@param attempt Attempt it gets the warnings
---@return number? after seconds until the next poll
function operators.tend(rt, attempt)
  local deployment = attempt.deployment
  local shown = not deployment.metadata.deletionTimestamp and tables.dig(deployment, "status", "operators")
  if not shown or phases.of(deployment.status) == "Pending" or tables.dig(deployment, "spec", "suspend") then
    return nil
  end
  local seen, is_holding = {}, false
  for _, operator in ipairs(shown) do
    if operator.olm == "v0" and operator.installed and not seen[operator.namespace] then
      local entry = wanted.entry(deployment, { package = operator.package, namespace = operator.namespace })
      local install = Install.each(rt, attempt, { entry })[1]
      install.home, seen[operator.namespace] = operator.namespace, true
      is_holding = approval.approve_for_neighbours(install) or is_holding
      for _, warning in ipairs(install.warnings) do
        attempt:warn("SubscriptionHeld", warning)
      end
    end
  end
  return is_holding and NEIGHBOUR_POLL or nil
end

---What would be created for them, for `render`.
---@param rt Runtime
---@param attempt Attempt
---@return Object[]
function operators.objects(rt, attempt)
  return olm.objects(Install.each(rt, attempt, wanted.checked(attempt.deployment)))
end

return operators
