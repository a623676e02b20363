-- The last precondition of an attempt: spec.operators are installed and healthy. The Deployment is Pending meanwhile.
-- OLM is polled, since a watch would have the operator's own rights and cost memory where nobody uses it.
local Install = require("services.olm.install")
local duration = require("lib.duration")
local failures = require("lib.failures")
local held = require("services.olm.v0.held")
local hindrances = require("services.olm.hindrances")
local names = require("lib.names")
local olm = require("services.olm")
local phases = require("lib.phases")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local wanted = require("services.olm.wanted")

local operators = {}

local DEFAULT_TIMEOUT = 600
local SHORTEST_POLL, LONGEST_POLL = 0.5, 10
local NEIGHBOUR_POLL = 120
local LONGEST_MESSAGE = 1024
local TIMEOUT_HINT = "See that OLM is running, or raise the operator's timeout. Then rerun."

---@class OperatorLook
---@field install Install
---@field digest string of the entry
---@field hindrance? Hindrance

---@param rt Runtime
---@param attempt Attempt
---@return OperatorLook[]
local function looks_for(rt, attempt)
  local looks = {}
  for index, install in ipairs(Install.each(rt, attempt, wanted.of(attempt.deployment))) do
    local digest = names.digest(rt, rt.json.encode(attempt.spec.operators[index]))
    local before = tables.find(tables.dig(attempt.deployment, "status", "operators"), "digest", digest)
    install.before, install.olm = before, before and before.olm
    looks[index] = { install = install, digest = digest }
  end
  return looks
end

---@param look OperatorLook
---@return boolean
local function is_refused(look)
  return look.hindrance ~= nil and look.hindrance.kind ~= "Waiting"
end

---@param look OperatorLook
---@return string? time when the wait began
---@return string? time when its present reason began
local function waiting_since(look)
  local before = look.install.before or {}
  if before.state == "Installing" then
    return before.startedAt, before.reason == assert(look.hindrance).reason and before.since or nil
  end
end

---@param rt Runtime
---@param look OperatorLook its hindrance becomes a refusal once it has lasted too long
local function check_time(rt, look)
  local hindrance, install = assert(look.hindrance), look.install
  local allowed = duration.parse(install.operator.timeout or install.attempt.spec.timeout or "0") or 0
  allowed = allowed > 0 and allowed or DEFAULT_TIMEOUT
  local started, since = waiting_since(look)
  local hint = hindrance.hint or TIMEOUT_HINT
  if started and rt.time.now() >= rt.time.parse(started) + allowed then
    local message = ("Not ready after %g s. %s"):format(allowed, hindrance.message)
    local reason = (hindrance.is_trouble or hindrance.patience) and hindrance.reason or "Timeout"
    look.hindrance = hindrances.refuse(reason, message, hint)
  elseif since and hindrance.patience and rt.time.now() >= rt.time.parse(since) + hindrance.patience then
    look.hindrance = hindrances.refuse(assert(hindrance.reason), hindrance.message, hint)
  end
end

---The operator that must get further before this one takes its next step. A plan is approved only once the others have
---theirs, since one of those may be refused. And one plan should cover all that a namespace gets: later, the upgrades
---of a pinned operator would be in it too.
---@param looks OperatorLook[]
---@param look OperatorLook
---@return OperatorLook?
local function goes_first(looks, look)
  for _, other in ipairs(looks) do
    local hindrance, install = other.hindrance or {}, other.install
    local is_unplanned = not install.bundle and (hindrance.reason == "Subscribing" or hindrance.reason == "Resolving")
    local is_due_here = other.hindrance and not install.home and install.operator.namespace == look.install.home
    if
      other ~= look and (hindrance.is_unchecked or (assert(look.hindrance).approves and (is_unplanned or is_due_here)))
    then
      return other
    end
  end
end

---Nothing is installed while any of the operators is refused.
---@param rt Runtime
---@param looks OperatorLook[]
local function advance(rt, looks)
  local may_act, firsts = true, {}
  for _, look in ipairs(looks) do
    look.hindrance = olm.inspect(look.install)
  end
  for _, look in ipairs(looks) do
    firsts[look] = look.hindrance and look.hindrance.act and goes_first(looks, look)
  end
  for _, look in ipairs(looks) do
    if firsts[look] then
      local message = ("Waiting for operator %s."):format(firsts[look].install.operator.package)
      look.hindrance = hindrances.wait("AwaitingOperator", message)
    end
    if look.hindrance and not is_refused(look) then
      check_time(rt, look)
    end
    may_act = may_act and not is_refused(look)
  end
  for _, look in ipairs(looks) do
    if may_act and look.hindrance then
      look.hindrance = olm.act(look.install, look.hindrance)
      may_act = not is_refused(look)
    end
  end
end

---@param rt Runtime
---@param look OperatorLook
---@return OperatorStatus
local function status_of(rt, look)
  local install, hindrance = look.install, look.hindrance
  local bundle, warnings = install.bundle or {}, {}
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
    state = not hindrance and "Ready" or is_refused(look) and "Failed" or "Installing",
    warnings = warnings[1] and warnings,
    digest = look.digest,
  }
  if hindrance then
    local now, started, since = rt.time.format(math.ceil(rt.time.now())), waiting_since(look)
    shown.reason, shown.message = hindrance.reason, text.head(rt.secret.scrub(hindrance.message), LONGEST_MESSAGE)
    shown.startedAt, shown.since = started or now, since or now
  end
  return shown
end

---@param looks OperatorLook[]
---@param shown OperatorStatus[]
---@return Outcome?
local function failure_of(looks, shown)
  local diagnostics, messages = {}, {}
  for index, operator in ipairs(shown) do
    if operator.state == "Failed" then
      messages[#messages + 1] = ("Operator %s: %s"):format(operator.package, operator.message)
      diagnostics[#messages] = {
        component = "OLM",
        reason = operator.reason,
        message = messages[#messages],
        remediationHint = assert(looks[index].hindrance).hint,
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

---Tells of the first operator in trouble, else of the first that is not ready. Polls thin out while nothing changes.
---@param rt Runtime
---@param looks OperatorLook[]
---@param shown OperatorStatus[]
---@return Outcome
local function waiting_for(rt, looks, shown)
  local first, troubled, ready, quiet_for = nil, nil, 0, math.huge
  for index, operator in ipairs(shown) do
    if operator.state == "Ready" then
      ready = ready + 1
    else
      first = (not first or first.reason == "AwaitingOperator") and operator or first
      troubled = troubled or (assert(looks[index].hindrance).is_trouble and operator)
      quiet_for = math.min(quiet_for, duration.since(rt, assert(operator.since)))
    end
  end
  local told = troubled or first
  return {
    phase = "Pending",
    reason = troubled and "Stuck" or first and "InstallingOperators" or "OperatorsReady",
    message = told and ("Operator %s: %s"):format(told.package, told.message) or "The operators are ready.",
    progress = first and ("%d/%d"):format(ready, #shown),
    after = first and math.max(math.min(quiet_for / 5, LONGEST_POLL), SHORTEST_POLL) or SHORTEST_POLL,
  }
end

---Once status says that all are ready, the engine starts without another look, however many reconciles that takes.
---@param rt Runtime
---@param attempt Attempt
---@return Outcome? outcome none if the engine may start
function operators.install(rt, attempt)
  local problem = wanted.problem(attempt.deployment)
  if problem then
    step.fail(failures.config(problem))
  end
  local looks = looks_for(rt, attempt)
  local is_done = #looks == #(tables.dig(attempt.deployment, "status", "operators") or {})
  for _, look in ipairs(looks) do
    is_done = is_done and tables.dig(look.install.before, "state") == "Ready"
  end
  if is_done then
    return nil
  end
  advance(rt, looks)
  local shown = {}
  for index, look in ipairs(looks) do
    if tables.dig(look.hindrance, "kind") == "PolicyError" then
      step.fail(look.hindrance)
    end
    shown[index] = status_of(rt, look)
    for _, warning in ipairs(shown[index].warnings or {}) do
      if not tables.index_of(tables.dig(look.install.before, "warnings"), warning) then
        local message = ("Operator %s: %s"):format(shown[index].package, warning)
        rt.kube.event(attempt.deployment, { reason = "OperatorWarning", message = message, warning = true })
      end
    end
  end
  return tables.merge(failure_of(looks, shown) or waiting_for(rt, looks, shown), { operators = shown })
end

---Once the operators are installed, sees to the Subscriptions that theirs hold up.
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
      is_holding = held.release(install) or is_holding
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
  local problem = wanted.problem(attempt.deployment)
  if problem then
    step.fail(failures.config(problem))
  end
  return step.need(olm.objects(Install.each(rt, attempt, wanted.of(attempt.deployment))))
end

return operators
