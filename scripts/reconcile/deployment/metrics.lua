-- The Go operator's metrics of Deployments. Tenants choose the repository and the release, so both are bounded.
local duration = require("lib.duration")
local git_url = require("lib.git_url")
local phases = require("lib.phases")
local text = require("lib.text")

local metrics = {}

local TRANSITIONS =
  { name = "itz_deployer_phase_transitions_total", help = "Deployments that entered a phase, by repository." }
local ROLLBACKS = { name = "itz_deployer_rollbacks_total", help = "Rollbacks that have begun, by repository." }
local DURATION = {
  name = "itz_deployer_deployment_duration_seconds",
  help = "Time from the creation of a Deployment to its end.",
  buckets = { 60, 300, 600, 900, 1800, 3600, 7200 },
}

-- Few enough to stay under the runtime's own bound, past which the phase would read "other" too.
local MOST_VALUES, LONGEST_VALUE = 100, 63
local YEAR = 365 * 86400

---@param rt Runtime
---@param label string
---@param value string?
---@param scope? string values of different scopes count apart
---@return string value the first MOST_VALUES of a label stay, and later ones read "other"
local function bounded(rt, label, value, scope)
  local seen = rt.memo.get("metric label " .. label) or { count = 0 }
  rt.memo.set("metric label " .. label, seen, YEAR)
  value = text.head(value or "", LONGEST_VALUE)
  local key = (scope or "") .. " " .. value
  if not seen[key] and seen.count < MOST_VALUES then
    seen[key], seen.count = true, seen.count + 1
  end
  return seen[key] and value or "other"
end

---Counts a change of phase that has been written.
---@param rt Runtime
---@param before Deployment
---@param after Deployment
function metrics.record(rt, before, after)
  local phase = phases.of(after.status)
  local old = before.status or {}
  local is_first_write = phase == "Pending" and not old.attempt and after.status.attempt -- the CRD's default phase does not count
  if phase ~= after.status.phase or (phase == old.phase and not is_first_write) then
    return
  end
  local spec = after.spec or {}
  local repository = bounded(rt, "repository", ((git_url.named_by(spec) or ""):gsub("^https?://", "")))
  for _, each in ipairs({ "Pending", "Running", "Succeeded", "Failed" }) do -- increase() needs the 0 before a 1
    rt.metrics.add(TRANSITIONS, each == phase and 1 or 0, { repo_name = repository, phase = each })
  end
  -- A failure that is rolled back never shows as the phase Failed.
  local is_rollback = phase == "Pending" and after.status.trigger == "Rollback"
  rt.metrics.add(ROLLBACKS, is_rollback and 1 or 0, { repo_name = repository })
  if phases.is_finished(phase) then
    local seconds = math.max(duration.since(rt, after.metadata.creationTimestamp), 0)
    local release = bounded(rt, "release", spec.release, repository)
    rt.metrics.observe(DURATION, seconds, { repo_name = repository, release = release, phase = phase })
  end
end

return metrics
