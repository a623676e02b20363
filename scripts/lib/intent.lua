-- Compares the spec with what the latest attempt ran, which status keeps as a spec hash and a release.
local semver = require("lib.semver")
local tables = require("lib.tables")
local validation = require("lib.validation")

local intent = {}

-- An edit to these changes when something runs, not what. The release has rules of its own.
local NOT_COUNTED = { "release", "rerunOnChange", "rollbackOnFailure", "suspend", "updates", "upgradePolicy" }

---@param rt Runtime
---@param spec DeploymentSpec?
---@return string
function intent.spec_hash(rt, spec)
  local counted = tables.merge(spec)
  for _, field in ipairs(NOT_COUNTED) do
    counted[field] = nil
  end
  counted.manifests = counted.manifests and tables.merge(counted.manifests)
  if counted.manifests then
    counted.manifests.drift = nil
  end
  return rt.hash.sha256(validation.is_too_large(counted) and "" or rt.json.encode(counted)):sub(1, 16)
end

---The release that the spec stands for: its own, or the tag that updates.semver has moved on to. An edit of
---spec.release to a version below that tag does not take the application back, unless the tag is not installed.
---@param spec DeploymentSpec
---@param status DeploymentStatus
---@return string?
function intent.release(spec, status)
  local update = tables.dig(spec, "updates", "semver") and status.update
  if not update then
    return spec.release
  end
  local own, followed = semver.parse(spec.release or ""), semver.parse(update.release)
  local is_installed = update.release == status.installedRelease
  local stands_in = update.of == spec.release or (is_installed and own and followed and semver.is_lower(own, followed))
  return stands_in and update.release or spec.release
end

---Why an upgradePolicy does not allow a step.
---@param policy? string
---@param from string
---@param to string
---@return string? reason CamelCase
---@return string? words
function intent.unsafe_step(policy, from, to)
  if policy == "Semver" then
    return semver.unsafe_step(from, to)
  elseif policy ~= "Any" then
    return "UpgradesOff", "upgradePolicy is Never"
  end
end

---Why the spec's release may not follow the last one that succeeded. One that has started stays allowed.
---@param spec DeploymentSpec
---@param status DeploymentStatus
---@return Condition?
function intent.refusal(spec, status)
  local from, to = status.installedRelease, intent.release(spec, status) or ""
  local has_started = to == status.release and not (status.phase == "Pending" and status.trigger == "Upgrade")
  if not from or from == to or has_started then
    return nil
  end
  local reason, words = intent.unsafe_step(spec.upgradePolicy, from, to)
  local message = ("%s stays, and %s is not run: %s. upgradePolicy Any overrides this."):format(from, to, words)
  return reason and { status = "True", reason = reason, message = message }
end

---The spec as an attempt runs it. A rollback has the earlier release. While the spec's is refused, reruns and retries
---keep the installed one.
---@param spec DeploymentSpec?
---@param status DeploymentStatus
---@return DeploymentSpec
function intent.effective(spec, status)
  spec = spec or {}
  local release = tables.dig(status, "rollback", "to", "release")
    or (intent.refusal(spec, status) and status.installedRelease)
    or intent.release(spec, status)
  return tables.merge(spec, { release = release })
end

---@param spec DeploymentSpec
---@param status DeploymentStatus
---@return boolean
function intent.is_upgrade(spec, status)
  return status.specDigest ~= nil
    and intent.release(spec, status) ~= status.release
    and not intent.refusal(spec, status)
end

---Whether the spec still asks for what a rollback has gone back from.
---@param rt Runtime
---@param spec DeploymentSpec
---@param status DeploymentStatus
---@return boolean
function intent.is_rolled_back(rt, spec, status)
  local from = tables.dig(status, "rollback", "from")
  return from ~= nil and from.release == intent.release(spec, status) and from.specDigest == intent.spec_hash(rt, spec)
end

---@param rt Runtime
---@param spec DeploymentSpec
---@param status DeploymentStatus
---@return boolean
function intent.has_changed(rt, spec, status)
  return status.specDigest ~= nil and intent.spec_hash(rt, spec) ~= status.specDigest
end

---A text that a run can carry, so that one which is adopted after an edit is recorded as what it is.
---@param rt Runtime
---@param spec DeploymentSpec
---@return string
function intent.stamp(rt, spec)
  return intent.spec_hash(rt, spec) .. (spec.release and " " .. spec.release or "")
end

---@param status DeploymentStatus edited in place
---@param stamp string
function intent.record(status, stamp)
  local digest, release = stamp:match("^(%S*) (.*)$")
  status.specDigest, status.release = digest or stamp, release
end

return intent
