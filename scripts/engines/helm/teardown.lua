-- Uninstalls a deleted Deployment's release, with one more Job. Status has no room for that Job, so each reconcile finds
-- it by its name. One that fails is deleted after a pause and made again.
local Anchor = require("services.anchor")
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local explain = require("engines.helm.explain")
local job = require("engines.common.job")
local job_progress = require("engines.common.job_progress")
local pod = require("engines.helm.pod")
local refusals = require("lib.refusals")
local releases = require("engines.helm.releases")
local step = require("lib.step")
local sweep = require("engines.helm.sweep")
local tables = require("lib.tables")

local check, fail, need, optional, try, wait = step.check, step.fail, step.need, step.optional, step.try, step.wait

local teardown = {}

local PATIENCE = 5 -- minutes until it gives up on what is forbidden, or on a pod that does not stop
local POLL, PAUSE, ANCHOR_INTERVAL = 2, 30, 600 -- seconds

---@param rt Runtime
---@param attempt Attempt
---@param reason string
---@param message string
local function warn(rt, attempt, reason, message)
  rt.log.warn(message) -- a namespace that is being deleted takes no Events
  rt.kube.event(attempt.deployment, { reason = reason, message = message, warning = true })
end

---The same attempt, with another run.
---@param attempt Attempt
---@param run RunHandle?
---@return Attempt
local function with_run(attempt, run)
  local copy = setmetatable(tables.merge(attempt), getmetatable(attempt))
  copy.run, copy.inherited = run, false
  return copy
end

---Makes the anchor, once the Deployment has had a run or has come back from a backup.
---@param rt Runtime
---@param attempt Attempt
function teardown.keep_anchor(rt, attempt)
  local deployment = attempt.deployment
  local memo = "helm/anchor/" .. deployment.metadata.uid
  local may_have_release = releases.recorded(rt, deployment)[1] or conditions.find(deployment, "Restored")
  if may_have_release and not (deployment.metadata.deletionTimestamp or rt.memo.get(memo)) then
    Anchor.of(rt, attempt, "helm"):ensure()
    rt.memo.set(memo, true, ANCHOR_INTERVAL)
  end
end

---@param rt Runtime
---@param attempt Attempt
local function await_last_run(rt, attempt)
  local status, last = attempt.deployment.status or {}, nil
  for _, record in ipairs(tables.concat(status.history, { status })) do
    last = tables.dig(record, "run", "helm") and record.run or last
  end
  local is_overdue = duration.since(rt, attempt.deployment.metadata.deletionTimestamp) >= PATIENCE * 60
  if last and not is_overdue and job_progress.is_active(rt, with_run(attempt, last)) then
    wait(("Waiting for the pod of Job %s to stop."):format(last.name), POLL)
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param release HelmRelease
---@return string? name of a Deployment in the same namespace that waits to take the release over
local function heir_of(rt, attempt, release)
  for _, other in ipairs(releases.claimants(rt, attempt, release, attempt.namespace)) do
    if other.spec.helm.takeOver and not other.metadata.deletionTimestamp and other.metadata.name ~= attempt.name then
      return other.metadata.name
    end
  end
end

---@param rt Runtime
---@param attempt Attempt whose run is the Job that has failed
---@param uninstaller Engine
---@param release HelmRelease
local function handle_failure(rt, attempt, uninstaller, release)
  local diagnosis = need(assert(uninstaller.diagnose)(rt, attempt)) or {}
  local cause = diagnosis.message or "its Job has failed."
  if releases.read(rt, attempt, release).holder ~= releases.holder(rt, attempt.deployment) then
    local message = "The %s is uninstalled, but some of it may be left: %s"
    return warn(rt, attempt, "TeardownAbandoned", message:format(releases.title(release), cause))
  end
  local ref = { apiVersion = "batch/v1", kind = "Job", namespace = attempt.namespace, name = attempt.run.name }
  local failed = conditions.holding(optional(rt.kube.cached(ref)) or {}, "Failed")
  if not failed or duration.since(rt, failed.lastTransitionTime) >= PAUSE then
    check(assert(uninstaller.discard)(rt, attempt))
  end
  if diagnosis.category == "ConfigError" then
    fail({ kind = "Forbidden", message = cause })
  end
  wait(("Cannot uninstall the %s yet: %s"):format(releases.title(release), cause), PAUSE / 3, "Retrying")
end

---Waits until the release is gone, or is somebody else's.
---@param rt Runtime
---@param attempt Attempt
---@param release HelmRelease
local function uninstall(rt, attempt, release)
  local title = releases.title(release)
  local uninstaller = job.engine({
    suffix = "-helm-uninstall",
    component = "Helm",
    explain = explain,
    objects = function(_, same)
      return pod.objects(rt, same, { action = "uninstall", release = release })
    end,
  })
  local run = tables.dig(need(assert(uninstaller.find)(rt, with_run(attempt, nil))), "run")
  if not run then
    local state = releases.read(rt, attempt, release)
    if state.holder ~= releases.holder(rt, attempt.deployment) then
      return
    end
    local heir = heir_of(rt, attempt, release)
    if heir then
      local message = ("The %s goes to the Deployment %s."):format(title, heir)
      return rt.kube.event(attempt.deployment, { reason = "HandedOver", message = message })
    elseif state.busy and state.busy ~= "uninstalling" then
      wait(("The %s is %s by somebody else's helm."):format(title, state.busy), PAUSE / 3, "ReleaseBusy")
    end
    run = need(uninstaller.advance(rt, with_run(attempt, nil))).run
  end
  local outcome = need(uninstaller.advance(rt, with_run(attempt, run)))
  if outcome.phase == "Failed" then
    handle_failure(rt, with_run(attempt, run), uninstaller, release)
  elseif outcome.phase == "Running" then
    wait(("Uninstalling the %s. %s"):format(title, outcome.message), POLL)
  end
end

---@param rt Runtime
---@param name string
---@return boolean
local function is_going(rt, name)
  local namespace = optional(rt.kube.get({ apiVersion = "v1", kind = "Namespace", name = name }))
  return not namespace or namespace.metadata.deletionTimestamp ~= nil
end

---@param rt Runtime
---@param attempt Attempt
---@param release HelmRelease one that the Deployment has had a run for
local function remove(rt, attempt, release)
  local loses_records = is_going(rt, release.namespace)
  if not (loses_records or is_going(rt, attempt.namespace)) then
    return uninstall(rt, attempt, release)
  end
  local state, failure = try(releases.read, rt, attempt, release)
  check(not (loses_records and refusals.is_forbidden(failure)) and failure or nil)
  local holder = tables.dig(state, "holder")
  if holder == releases.holder(rt, attempt.deployment) or (loses_records and not holder) then
    sweep(rt, attempt, release, tables.dig(state, "records") or {})
    local message = "A namespace is being deleted, so the %s is removed without its hooks, as far as the account may."
    warn(rt, attempt, "HooksSkipped", message:format(releases.title(release)))
  end
end

---What is forbidden is tried for a while, and then left. The condition Removing keeps the time, so it keeps its reason
---while another Job tries.
---@param rt Runtime
---@param attempt Attempt
---@param release HelmRelease
---@param failure Failure
local function wait_or_give_up(rt, attempt, release, failure)
  local title, removing = releases.title(release), conditions.find(attempt.deployment, "Removing") or {}
  local was_forbidden = removing.reason == "Forbidden"
  if failure.kind == "Waiting" and was_forbidden and not failure.reason then
    wait(removing.message, failure.after, "Forbidden")
  elseif not (refusals.is_forbidden(failure) or failure.category == "ConfigError") then
    fail(failure)
  end
  local cause = failure.message:gsub("%.$", "")
  if not was_forbidden or duration.since(rt, removing.lastTransitionTime) < PATIENCE * 60 then
    wait(("Cannot uninstall the %s: %s. After %d minutes it is left."):format(title, cause, PATIENCE), 5, "Forbidden")
  end
  warn(
    rt,
    attempt,
    "TeardownAbandoned",
    ("Gave up after %d minutes, since %s. The %s is left."):format(PATIENCE, cause, title)
  )
end

---@param rt Runtime
---@param attempt Attempt
---@return HelmRelease[] releases that it may have installed
local function candidates(rt, attempt)
  local found, named = releases.recorded(rt, attempt.deployment), releases.named_by(rt, attempt.deployment)
  if found[1] or not named then
    return found
  end
  -- Status has no run after a restore, or once the history has moved on.
  local state, failure = try(releases.read, rt, attempt, named)
  check(failure and failure.retryable and failure or nil)
  return { tables.dig(state, "holder") == releases.holder(rt, attempt.deployment) and named or nil }
end

---@param rt Runtime
---@param attempt Attempt
function teardown.advance(rt, attempt)
  local anchor = Anchor.of(rt, attempt, "helm")
  if not (attempt.spec.helm or releases.recorded(rt, attempt.deployment)[1]) then
    return anchor:remove()
  elseif tables.index_of(attempt.deployment.metadata.finalizers, "foregroundDeletion") then
    wait("Waiting for garbage collection, which would delete the Job that uninstalls.", POLL)
  end
  local live = optional(rt.kube.get(attempt.deployment))
  if tables.dig(live, "metadata", "uid") ~= attempt.deployment.metadata.uid then
    return -- the cache is behind, and all this is done
  end
  local propagation = anchor:propagation()
  for _, release in ipairs(propagation ~= "Orphan" and candidates(rt, attempt) or {}) do
    if propagation == "Unknown" then
      local message = "The anchor is gone, so this may be --cascade=orphan. The %s stays."
      warn(rt, attempt, "RemovalWithheld", message:format(releases.title(release)))
    else
      await_last_run(rt, attempt)
      local failure = step.failure_of(remove, rt, attempt, release)
      if failure then
        wait_or_give_up(rt, attempt, release, failure)
      end
    end
  end
  anchor:remove()
end

return teardown
