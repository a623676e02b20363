-- Decides what an attempt's Job is to do. What can be known before a pod starts fails or waits here. The pod looks at
-- the release again, since it may have changed by then.
local failures = require("lib.failures")
local git_secret = require("services.git_secret")
local inputs = require("engines.common.inputs")
local paths = require("lib.paths")
local releases = require("engines.helm.releases")
local secrets = require("services.secrets")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local fail, need, try, wait = step.fail, step.need, step.try, step.wait

---@class HelmPlan
---@field action "deploy"|"rollback"|"uninstall"
---@field release HelmRelease
---@field holder? string who has the release now, if the Deployment may take it from them
---@field revision? integer to roll back to
---@field chart? { path: string?, name: string?, repository: string?, version: string? }
---@field parameters? string the file's path in the repository
---@field references? ReferencedValue[]
---@field secret? { name: string, keys: string[] } spec.helm.secret, and which credentials it has
---@field roots? string certificates to trust

local plan = {}

local POLL = 10 -- seconds; nothing watches Helm's records
local CREDENTIALS = { "username", "password", "token", ".dockerconfigjson" }

---A Deployment has one release, so that its deletion leaves none behind.
---@param rt Runtime
---@param attempt Attempt
---@param release HelmRelease
local function check_is_only_release(rt, attempt, release)
  local own = releases.holder(rt, attempt.deployment)
  for _, earlier in ipairs(releases.recorded(rt, attempt.deployment)) do
    if not tables.equal(earlier, release) and releases.read(rt, attempt, earlier).holder == own then
      local hint = "Name that one in spec.helm, uninstall it, or create another Deployment."
      fail(failures.config("the Deployment still has the " .. releases.title(earlier), hint))
    end
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param release HelmRelease
---@param holder string somebody else
local function check_may_take_over(rt, attempt, release, holder)
  local title, namespace = releases.title(release), holder:match("^(.*)/")
  if not tables.dig(attempt.spec, "helm", "takeOver") then
    local whose = namespace and "belongs to the Deployment " .. holder or "this Deployment did not install it"
    local hint = "Name another in spec.helm.releaseName, or set spec.helm.takeOver and rerun."
    fail(failures.config(("the %s exists already, and %s"):format(title, whose), hint))
  end
  for _, other in ipairs(namespace and releases.claimants(rt, attempt, release, namespace) or {}) do
    if releases.holder(rt, other) == holder then
      wait(("The %s belongs to the Deployment %s until that is deleted."):format(title, holder), POLL, "HandOver")
    end
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param release HelmRelease
---@return HelmState state of a release that the attempt may change
local function claim(rt, attempt, release)
  check_is_only_release(rt, attempt, release)
  local state = releases.read(rt, attempt, release)
  if state.holder and state.holder ~= releases.holder(rt, attempt.deployment) then
    check_may_take_over(rt, attempt, release, state.holder)
  end
  if state.busy then
    local message = "The %s is %s by somebody else's helm. If that has died, roll it back or uninstall it."
    wait(message:format(releases.title(release), state.busy), POLL, "ReleaseBusy")
  end
  return state
end

---@param attempt Attempt
---@param path string
---@return string clean
local function chart_in_git(attempt, path)
  local field, release = "spec.helm.path", need(attempt:release())
  local entries, failure = release:list(path, field)
  local is_packaged = failure and failure.kind == "NotAFolder" and path:find("%.t[ar.]*gz$")
  if not (is_packaged or need(entries, failure)["Chart.yaml"]) then
    fail(failures.config(("%s: the folder %s has no Chart.yaml"):format(field, path)))
  end
  return need(paths.clean(path, field))
end

---Helm reads the file itself, so that its values have the types that `helm --values` gives them.
---@param attempt Attempt
---@return string? path
local function parameters(attempt)
  local path, field = text.given(attempt.spec.parameters), "spec.parameters"
  if not path then
    return nil
  end
  local _, failure = need(attempt:release()):read(path, field)
  step.check(failure and failure.kind ~= "InLFS" and failure or nil) -- the pod may reach what the operator cannot
  return need(paths.clean(path, field))
end

---@param rt Runtime
---@param attempt Attempt
---@param name string
---@return string[] keys of the credentials that it has
---@return string? roots
local function read_secret(rt, attempt, name)
  local secret, failure = rt.kube.as(attempt.namespace, attempt:account()).get(secrets.ref(attempt.namespace, name))
  secret = need(secret, failure and failures.allow_late(failure))
  local keys, helm, roots = {}, assert(attempt.spec.helm), git_secret.roots(rt, secret)
  for _, key in ipairs(CREDENTIALS) do
    -- As text: the runtime scrubs a wrapped secret from every tenant's status, and this may be a common word.
    local stored = secrets.value(rt, secret, key)
    local value = stored and text.unpadded(rt.secret.reveal(stored))
    keys[#keys + 1] = value and key
    if value and key ~= "username" then
      attempt:use_secret({ name = name, key = key }, value)
    end
  end
  local has_password = tables.index_of(keys, "password") or tables.index_of(keys, "token")
  if has_password and not (helm.chart or helm.repository) then
    fail(failures.config("its password is for no host", "Name the dependencies' host in spec.helm.repository."))
  elseif not (has_password or roots or tables.index_of(keys, ".dockerconfigjson")) then
    fail(failures.config("it has none of password, token, .dockerconfigjson and ca.crt"))
  end
  return keys, roots
end

---@param rt Runtime
---@param attempt Attempt
---@return table part of a plan: how to reach the chart's host
local function access(rt, attempt)
  local name, roots = text.given(assert(attempt.spec.helm).secret), need(settings.roots(rt, attempt.settings))
  if not name then
    return { roots = roots }
  end
  local part, failure = try(function()
    local keys, own_roots = read_secret(rt, attempt, name)
    return { secret = { name = name, keys = keys }, roots = roots .. "\n" .. (own_roots or "") }
  end)
  local hint = ("The Secret must exist, and service account %s needs the right to get it."):format(attempt:account())
  return need(part, failure and failures.explain(failure, "spec.helm.secret " .. name, "ConfigError", hint))
end

---Helm takes anything else for a range, and installs the newest in it.
---@param version string
---@return boolean
local function is_exact(version)
  local rest = version:gsub("%+[%w.-]+$", ""):match("^v?%d+%.%d+%.%d+(.*)$")
  return rest ~= nil and (rest == "" or rest:find("^%-[%w.-]+$") ~= nil)
end

---@param rt Runtime
---@param attempt Attempt
---@return table part of a plan: the chart and its values
local function content(rt, attempt)
  local helm = assert(attempt.spec.helm)
  local version = helm.chart and (helm.version or text.given(attempt.spec.release))
  if helm.chart and not version then
    fail(failures.config("spec.release is required, as the version of spec.helm.chart"))
  elseif version and not is_exact(version) then
    local message = ("%s is not one exact version of spec.helm.chart"):format(version)
    fail(failures.config(message, "Give all three numbers, such as 6.9.0."))
  end
  local path = helm.path and chart_in_git(attempt, helm.path)
  return tables.merge(access(rt, attempt), {
    chart = { path = path, name = helm.chart, repository = helm.repository, version = version },
    parameters = parameters(attempt),
    references = need(inputs.referenced(rt, attempt, attempt:account())),
  })
end

---@param rt Runtime
---@param attempt Attempt
---@return HelmPlan
function plan.of(rt, attempt)
  local release = releases.wanted(rt, attempt)
  if not release then
    fail(failures.config("the Helm engine needs spec.helm"))
  end
  ---@cast release HelmRelease
  local state = claim(rt, attempt, release)
  if not attempt.rollback then
    return tables.merge(content(rt, attempt), { action = "deploy", release = release, holder = state.holder })
  end
  local revision = releases.revision_of(state, releases.attempt_id(rt, attempt, attempt.rollback.attempt))
  if not revision then
    local message = ("the %s no longer has the revision of attempt %d"):format(
      releases.title(release),
      attempt.rollback.attempt
    )
    fail(failures.config(message, "Put the earlier release and values into the spec."))
  end
  return { action = "rollback", release = release, holder = state.holder, revision = revision }
end

return plan
