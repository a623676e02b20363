-- One attempt at a Deployment, as an engine or a hook sees it.
local Release = require("services.release")
local duration = require("lib.duration")
local hooks = require("services.hooks")
local intent = require("lib.intent")
local names = require("lib.names")
local owners = require("lib.owners")
local run_access = require("services.run_access")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local LONGEST_WARNING = 1024 -- as for an Event

---@class Attempt
---@field deployment Deployment
---@field spec DeploymentSpec
---@field name string the Deployment's
---@field namespace string
---@field number integer from 1
---@field settings Settings
---@field run? RunHandle what the engine put into status.run; nil until the attempt is Running
---@field inherited boolean the Go operator has handled the Deployment, and may have started a run
---@field stopping? Stopping it is being cancelled or has timed out: `advance` resumes no run, and `diagnose` reads one that is at work
---@field rollback? Success what it returns to; `release` then gives that commit
---@field refusal? Condition why `spec.release` is the installed one, and not the one that was asked for
---@field titles table<Object, string> what to call an object in a message, where its name is not the author's
---@field warnings { reason: string, message: string }[]
---@field secret_keys SecretSource[] the Secrets that the run is given
---@field secret_values (Secret|string)[]
---@field held_commit? string (internal) that of a run which exists and has yet to be resumed
---@field release_failure? Failure (internal) why `release` gave nothing
---@field resync_pool? string (internal) what its next resync is to look out for
---@field protected rt Runtime
---@field private opened? Release
---@field unmutated table<Object, Object> (internal) how each object that `mutate` changed was before
---@field unique_names table<string, true> (internal) those that `unique_name` has given
local Attempt = {}
Attempt.__index = Attempt

---@class SecretSource
---@field name string
---@field key? string all keys if nil
---@field optional? boolean
---@field account? string who may read it, if not the run's account
---@field if_readable? boolean nothing is withheld if the account cannot read it

---@param rt Runtime
---@param deployment Deployment
---@param current Settings
---@return Attempt
function Attempt.new(rt, deployment, current)
  local status, effective = deployment.status or {}, intent.effective(deployment.spec, deployment.status or {})
  return setmetatable({
    rt = rt,
    deployment = tables.merge(deployment, { spec = effective }),
    spec = effective,
    rollback = tables.dig(status, "rollback", "to"),
    name = deployment.metadata.name,
    namespace = deployment.metadata.namespace,
    number = status.attempt or 1,
    settings = current,
    run = status.run,
    refusal = intent.refusal(deployment.spec or {}, status),
    inherited = false,
    unmutated = {},
    unique_names = {},
    titles = {},
    warnings = {},
    secret_keys = {},
    secret_values = {},
  }, Attempt)
end

---The repository at the release's commit. The first call gets credentials and fetches. Later ones give the same
---answer, a failure too, so the engine runs no commit but the one that `admit` saw.
---@return Release? release
---@return Failure? failure
function Attempt:release()
  if self.settings.problem then
    self.release_failure = settings.refusal(self.rt, self.settings)
  elseif not (self.opened or self.release_failure) then
    local options = { anew = self.number > 1, commit = self.held_commit or tables.dig(self.rollback, "commit") }
    self.opened, self.release_failure = Release.of(self.rt, self.settings, self.deployment, options)
  end
  return self.opened, self.release_failure
end

---The commit, once the release has been opened.
---@return string?
function Attempt:commit()
  return self.opened and self.opened.commit
end

---The spec hash and the release, as one text. An engine stores it with a run and reports it as `stamp`. If the run is
---adopted after an edit of the spec, status then names the spec that really ran.
---@return string
function Attempt:stamp()
  return intent.stamp(self.rt, self.spec)
end

---With spec.timeout, a deadline for the run itself. It is a little later, so that the operator collects the logs first.
---@return integer? seconds
function Attempt:backstop()
  local timeout = duration.parse(self.spec.timeout or "0") or 0
  return timeout > 0 and math.ceil(timeout) + 300 or nil
end

---While the attempt is being stopped, the cancel or the time-out as a condition, in the form that a failed run's own
---has.
---@return Condition?
function Attempt:cause_of_stop()
  return self.stopping and { status = "False", reason = self.stopping.category, message = self.stopping.message }
end

---The service account that does the work.
---@param named_by_content? string
---@return string
function Attempt:account(named_by_content)
  return text.given(self.spec.serviceAccountName) or text.given(named_by_content) or run_access.ACCOUNT
end

---@return table<string, string>
function Attempt:labels()
  return { [names.DEPLOYMENT_LABEL] = names.label_value(self.rt, self.name) }
end

---A name that differs for each Deployment, attempt and content. So an existing object of that name has the wanted
---content, and can be reused.
---@param stem string
---@param content string
---@return string
function Attempt:unique_name(stem, content)
  local identity = ("%s %d %s"):format(self.deployment.metadata.uid, self.number, content)
  local name = names.fit(self.rt, stem, "-" .. self.rt.hash.sha256(identity):sub(1, 12), 63)
  self.unique_names[name] = true
  return name
end

---Lets the site's `mutate` edit an object, and makes it the Deployment's own: in its namespace, labelled, and deleted
---with it.
---@param object Object
---@return Failure?
function Attempt:prepare(object)
  object.metadata.namespace = self.namespace
  object.metadata.labels = tables.merge(object.metadata.labels)
  object.metadata.annotations = tables.merge(object.metadata.annotations)
  local original = hooks.can_mutate and tables.copy(self.rt, object)
  local failure = hooks.mutate(self.rt, self.deployment, object)
  self.unmutated[object] = original and not tables.equal(original, object) and original or nil
  local metadata = object.metadata
  metadata.labels = tables.merge(metadata.labels, self:labels())
  metadata.annotations = next(metadata.annotations or {}) and metadata.annotations
  metadata.ownerReferences = owners.references(self.deployment)
  return failure
end

---Blames the site's `mutate` for a refused object, if the API server accepts the object as it was before that hook. The
---Deployment then stays Pending until the site fixes its hook, instead of failing for good.
---@param object Object from `prepare`
---@param failure Failure of its creation
---@return Failure
function Attempt:blame(object, failure)
  local original = (failure.status == 400 or failure.status == 422) and self.unmutated[object]
  if not original then
    return failure
  end
  local accepted, problem = self.rt.kube.create(original, { dry_run = true })
  return accepted and hooks.policy_error("mutate: " .. failure.message)
    or (problem and problem.retryable and problem)
    or failure
end

---Puts the service account and the Git token into the namespace, so that the run need not wait for the bootstrap to do
---that.
---@return Failure?
function Attempt:grant_access()
  return step.failure_of(run_access.prepare, self.rt, self.settings, self.deployment)
end

---Goes into status.warnings and becomes a Warning Event, once the attempt has started or failed. A repeat adds nothing.
---@param reason string CamelCase
---@param message string
function Attempt:warn(reason, message)
  table.insert(self.warnings, { reason = reason, message = message })
end

---The warnings so far, free of secrets.
---@return { reason: string, message: string }[]
function Attempt:presentable_warnings()
  local warnings, scrub = {}, self.warnings[1] and self.rt.secret.scrubber(self.secret_values)
  for index, warning in ipairs(self.warnings) do
    local message = text.head(scrub(warning.message), LONGEST_WARNING)
    warnings[index] = { reason = text.head(warning.reason, 128), message = message }
  end
  return warnings
end

---Notes a Secret that the run is given, so that its values are kept out of status.
---@param source SecretSource
---@param value? Secret|string
function Attempt:use_secret(source, value)
  table.insert(self.secret_keys, tables.merge(source))
  self.secret_values[#self.secret_values + 1] = value
end

return Attempt
