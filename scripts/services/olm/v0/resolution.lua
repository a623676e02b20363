-- Why OLM has made no plan for a Subscription. Its conditions are from OLM's last resolution, which may be long past.
local Install = require("services.olm.install")
local blockers = require("services.olm.blockers")
local conditions = require("lib.conditions")
local csvs = require("services.olm.v0.csvs")
local kinds = require("services.olm.v0.kinds")
local refusals = require("lib.refusals")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local check, fail, need = step.check, step.fail, step.need

local resolution = {}

local RESOLVE_AT = "techzone.ibm.com/resolve-at"
local WAKE_EVERY = 10

---Makes OLM resolve again. It does so at any write to a Subscription, but not when a CSV goes, and resyncs only every
---15 minutes.
---@param install Install
---@param subscription Object
local function wake(install, subscription)
  local time = install.rt.time
  local now = time.format(math.floor(time.now() / WAKE_EVERY) * WAKE_EVERY)
  if tables.dig(subscription, "metadata", "annotations", RESOLVE_AT) ~= now then
    local _, failure = install.kube.patch(subscription, { metadata = { annotations = { [RESOLVE_AT] = now } } })
    check(refusals.is_forbidden(failure) and Install.is_managed(subscription) and failure or nil)
  end
end

---@param install Install
---@param message string OLM's
---@return boolean
local function blames_lost_subscription(install, message)
  local subscriptions, present = install:list(kinds.SUBSCRIPTION, { namespace = install.home }), {}
  for _, subscription in ipairs(subscriptions or {}) do
    present[subscription.metadata.name] = true
  end
  for name in message:gmatch("subscription ([%w.-]+) exists") do
    if subscriptions and not present[name] then
      return true
    end
  end
  return false
end

---Returns if the Subscription or the CSV that a ResolutionFailed blames has gone since.
---@param install Install
---@param condition Condition
local function check_resolution(install, condition)
  local words, namespace = condition.message or "", install.home
  if blames_lost_subscription(install, words) then
    return
  end
  local message = ("OLM cannot resolve the Subscriptions of namespace %s%s."):format(
    namespace,
    blockers.cause(condition)
  )
  local blamed = words:match("clusterserviceversion (%S+) exists and is not referenced by a subscription")
  if not blamed then
    local block = condition.reason == "ConstraintsNotSatisfiable" and blockers.stuck_briefly or blockers.stuck
    local hint =
      "One bad Subscription or catalog fails all those of a namespace. Fix the one that is named, then rerun."
    block("ResolutionFailed", message, hint)
  end
  local present = need(install:list(csvs.ORIGINALS, { namespace = namespace }))
  local stray = csvs.named(present, blamed)
  local successor = stray and csvs.successor(present, stray)
  if successor then
    local waiting = ("OLM plans nothing until %s has replaced %s."):format(successor.metadata.name, blamed)
    blockers.preface(waiting, csvs.check, successor)
    blockers.wait("Resolving", waiting)
  elseif stray then
    local hint = "If that CSV is not wanted, delete it: kubectl delete csv %s -n %s. Then rerun."
    blockers.stuck_briefly("ResolutionFailed", message, hint:format(blamed, namespace))
  end
end

---Ends with a blocker if the Subscription's conditions show a fault that still holds.
---@param install Install
---@param subscription Object
function resolution.check(install, subscription)
  local unresolved = conditions.holding(subscription, "ResolutionFailed")
  if unresolved then
    check_resolution(install, unresolved)
  end
  local unpacking = conditions.holding(subscription, "BundleUnpacking")
  local unpack_failed = conditions.holding(subscription, "BundleUnpackFailed")
  local hint = "Check the bundle's image and its mirror, and the Job that unpacks it in the catalog's namespace."
  if unpack_failed then
    local message = ("OLM cannot unpack the bundle%s."):format(blockers.cause(unpack_failed))
    blockers.stuck_briefly("BundleUnpackFailed", message, hint)
  elseif unpacking and text.given(unpacking.message) then
    -- This condition has a message only when the bundle's image cannot be pulled.
    local message = ("OLM cannot unpack the bundle yet%s."):format(blockers.cause({ message = unpacking.message }))
    blockers.stuck("BundleNotPulled", message, hint)
  end
end

---@param install Install
---@param subscription Object
---@param goal string
local function explain(install, subscription, goal)
  resolution.check(install, subscription)
  if conditions.holding(subscription, "ResolutionFailed") then
    blockers.wait("Resolving", ("Having OLM resolve again, to plan %s."):format(goal))
  elseif conditions.holding(subscription, "BundleUnpacking") then
    blockers.wait("Resolving", ("OLM is unpacking %s."):format(goal))
  elseif install.bundle and tables.dig(subscription, "status", "state") ~= "UpgradePending" then
    local channel = text.given(subscription.spec.channel) or "(the default)"
    local message = ("OLM has offered no step from %s towards %s in channel %s."):format(
      install.bundle.name,
      goal,
      channel
    )
    local hint = "Ask first for a channel and a version that replace the installed one, or uninstall that. Then rerun."
    blockers.wait_briefly("NoUpgradePath", message, hint)
  end
  blockers.wait("Resolving", ("Waiting for OLM to plan %s."):format(goal))
end

---Waits for a plan. While a condition may be out of date, OLM is made to resolve again.
---@param install Install
---@param subscription Object
---@param goal string
function resolution.await(install, subscription, goal)
  local blocker = tables.merge(step.failure_of(explain, install, subscription, goal))
  for _, name in ipairs({ "ResolutionFailed", "BundleUnpackFailed", "BundleUnpacking" }) do
    if conditions.holding(subscription, name) then
      blocker.act = function()
        wake(install, subscription)
      end
    end
  end
  fail(blocker)
end

return resolution
