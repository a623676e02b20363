-- Why OLM has no plan for a Subscription. Its conditions tell of OLM's last resolution, which may be long past.
local Install = require("services.olm.install")
local conditions = require("lib.conditions")
local csvs = require("services.olm.v0.csvs")
local hindrances = require("services.olm.hindrances")
local kinds = require("services.olm.v0.kinds")
local refusals = require("lib.refusals")
local tables = require("lib.tables")
local text = require("lib.text")

local resolution = {}

local RESOLVE_AT = "techzone.ibm.com/resolve-at"
local WAKE_EVERY = 10

---OLM resolves at a write to a Subscription, but not when a CSV goes. Its resync takes 15 minutes.
---@param install Install
---@param subscription Object
---@return Failure?
local function wake(install, subscription)
  local time = install.rt.time
  local now = time.format(math.floor(time.now() / WAKE_EVERY) * WAKE_EVERY)
  if tables.dig(subscription, "metadata", "annotations", RESOLVE_AT) == now then
    return nil
  end
  local _, failure = install.kube.patch(subscription, { metadata = { annotations = { [RESOLVE_AT] = now } } })
  return refusals.is_forbidden(failure) and Install.is_managed(subscription) and failure or nil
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

---@param install Install
---@param condition Condition
---@return Failure? failure none if what the condition blames has gone
local function explain_failure(install, condition)
  local words, namespace = condition.message or "", install.home
  local message = ("OLM cannot resolve the Subscriptions of namespace %s%s."):format(
    namespace,
    hindrances.cause(condition)
  )
  local blamed = words:match("clusterserviceversion (%S+) exists and is not referenced by a subscription")
  if blames_lost_subscription(install, words) then
    return nil
  elseif not blamed then
    local hindrance = condition.reason == "ConstraintsNotSatisfiable" and hindrances.doubt or hindrances.trouble
    local hint =
      "One bad Subscription or catalog fails all those of a namespace. Mend the one that is named, then rerun."
    return hindrance("ResolutionFailed", message, hint)
  end
  local present, failure = install:list(csvs.ORIGINALS, { namespace = namespace })
  local stray = present and csvs.named(present, blamed)
  local successor = stray and csvs.successor(assert(present), stray)
  if successor then
    local waiting = ("OLM plans nothing until %s has replaced %s."):format(successor.metadata.name, blamed)
    return hindrances.preface(waiting, csvs.health(successor)) or hindrances.wait("Resolving", waiting)
  end
  local hint = "If that CSV is not wanted, delete it: kubectl delete csv %s -n %s. Then rerun."
  return stray and hindrances.doubt("ResolutionFailed", message, hint:format(blamed, namespace)) or failure
end

---What is wrong, as far as the conditions still hold.
---@param install Install
---@param subscription Object
---@return Failure?
function resolution.trouble(install, subscription)
  local unresolved = conditions.holding(subscription, "ResolutionFailed")
  local unpacking = conditions.holding(subscription, "BundleUnpacking")
  local unpack_failed = conditions.holding(subscription, "BundleUnpackFailed")
  local failure = unresolved and explain_failure(install, unresolved)
  local hint = "Check the bundle's image and its mirror, and the Job that unpacks it in the catalog's namespace."
  if failure then
    return failure
  elseif unpack_failed then
    local message = ("OLM cannot unpack the bundle%s."):format(hindrances.cause(unpack_failed))
    return hindrances.doubt("BundleUnpackFailed", message, hint)
  elseif unpacking and text.given(unpacking.message) then -- it has one only when the image cannot be pulled
    local message = ("OLM cannot unpack the bundle yet%s."):format(hindrances.cause({ message = unpacking.message }))
    return hindrances.trouble("BundleNotPulled", message, hint)
  end
end

---@param install Install
---@param subscription Object
---@param goal string
---@return Hindrance
local function quiet_wait(install, subscription, goal)
  local status = subscription.status or {}
  if conditions.holding(subscription, "ResolutionFailed") then
    return hindrances.wait("Resolving", ("Having OLM resolve again, to plan %s."):format(goal))
  elseif conditions.holding(subscription, "BundleUnpacking") then
    return hindrances.wait("Resolving", ("OLM is unpacking %s."):format(goal))
  elseif install.bundle and status.state ~= "UpgradePending" then
    local message = "OLM has offered no step from %s towards %s in channel %s."
    return hindrances.expect(
      "NoUpgradePath",
      message:format(install.bundle.name, goal, text.given(subscription.spec.channel) or "(the default)"),
      "Ask first for a channel and a version that replace the installed one, or uninstall that. Then rerun."
    )
  end
  return hindrances.wait("Resolving", ("Waiting for OLM to plan %s."):format(goal))
end

---The wait for a plan. While a condition may be out of date, OLM is made to resolve again.
---@param install Install
---@param subscription Object
---@param goal string
---@return Failure
function resolution.await(install, subscription, goal)
  local hindrance = resolution.trouble(install, subscription) or quiet_wait(install, subscription, goal)
  for _, name in ipairs({ "ResolutionFailed", "BundleUnpackFailed", "BundleUnpacking" }) do
    if conditions.holding(subscription, name) then
      return tables.merge(hindrance, {
        act = function()
          return wake(install, subscription)
        end,
      })
    end
  end
  return hindrance
end

return resolution
