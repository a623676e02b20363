-- Compares the spec with what the latest attempt ran, which status keeps as a spec hash and a release.
local semver = require("lib.semver")
local tables = require("lib.tables")
local validation = require("lib.validation")

local intent = {}

-- An edit to these changes when something runs, not what. The release has rules of its own.
local NOT_COUNTED = { "release", "rerunOnChange", "suspend", "upgradePolicy" }

---@param rt Runtime
---@param spec DeploymentSpec?
---@return string
function intent.spec_hash(rt, spec)
  local counted = tables.merge(spec)
  for _, field in ipairs(NOT_COUNTED) do
    counted[field] = nil
  end
  return rt.hash.sha256(validation.is_too_large(counted) and "" or rt.json.encode(counted)):sub(1, 16)
end

---Why spec.release may not follow the last release that succeeded. One that has started stays allowed.
---@param spec DeploymentSpec
---@param status DeploymentStatus
---@return Condition?
function intent.refusal(spec, status)
  local from, to = status.installedRelease, spec.release or ""
  local has_started = to == status.release and not (status.phase == "Pending" and status.trigger == "Upgrade")
  if not from or from == to or has_started or spec.upgradePolicy == "Any" then
    return nil
  end
  ---@type string?, string?
  local reason, words = "UpgradesOff", "upgradePolicy is Never"
  if spec.upgradePolicy == "Semver" then
    reason, words = semver.unsafe_step(from, to)
  end
  local message = ("%s stays, and %s is not run: %s. upgradePolicy Any overrides this."):format(from, to, words)
  return reason and { status = "True", reason = reason, message = message }
end

---The Deployment as an attempt runs it. While its release is refused, reruns and retries keep the installed one.
---@param deployment Deployment
---@return Deployment
function intent.effective(deployment)
  local spec, status = deployment.spec or {}, deployment.status or {}
  local release = intent.refusal(spec, status) and status.installedRelease
  return tables.merge(deployment, { spec = tables.merge(spec, { release = release }) })
end

---@param spec DeploymentSpec
---@param status DeploymentStatus
---@return boolean
function intent.is_upgrade(spec, status)
  return status.specDigest ~= nil and spec.release ~= status.release and not intent.refusal(spec, status)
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
