-- The Go operator's metrics of Deployments. Tenants choose the repository and the release, so both are bounded.
local duration = require("lib.duration")
local git_url = require("lib.git_url")
local phases = require("lib.phases")
local text = require("lib.text")

local metrics = {}

local TRANSITIONS =
  { name = "itz_deployer_phase_transitions_total", help = "Deployments that entered a phase, by repository." }
local DURATION = {
  name = "itz_deployer_deployment_duration_seconds",
  help = "Time from the creation of a Deployment to its end.",
  buckets = { 60, 300, 600, 900, 1800, 3600, 7200 },
}

-- Few enough to stay under the runtime's own bound, past which the phase would read "other" too.
local MOST_VALUES, LONGEST_VALUE = 100, 63

---@return fun(value: string?, scope?: string): string label the first MOST_VALUES stay, and later ones read "other"
local function bounded()
  local seen, count = {}, 0
  return function(value, scope)
    value = text.head(value or "", LONGEST_VALUE)
    local key = (scope or "") .. " " .. value
    if not seen[key] and count < MOST_VALUES then
      seen[key], count = true, count + 1
    end
    return seen[key] and value or "other"
  end
end

local repository_label, release_label = bounded(), bounded()

---Counts a change of phase that has been written.
---@param rt Runtime
---@param before Deployment
---@param after Deployment
function metrics.record(rt, before, after)
  local phase = phases.of(after.status)
  local old = before.status or {}
  local is_first_word = phase == "Pending" and not old.attempt and after.status.attempt -- the CRD's default is no entry
  if phase ~= after.status.phase or (phase == old.phase and not is_first_word) then
    return
  end
  local spec = after.spec or {}
  local repository = repository_label(((git_url.named_by(spec) or ""):gsub("^https?://", "")))
  for _, each in ipairs({ "Pending", "Running", "Succeeded", "Failed" }) do -- increase() needs the 0 before a 1
    rt.metrics.add(TRANSITIONS, each == phase and 1 or 0, { repo_name = repository, phase = each })
  end
  if phases.is_finished(phase) then
    local seconds = math.max(duration.since(rt, after.metadata.creationTimestamp), 0)
    local release = release_label(spec.release, repository)
    rt.metrics.observe(DURATION, seconds, { repo_name = repository, release = release, phase = phase })
  end
end

return metrics
