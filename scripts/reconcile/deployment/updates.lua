-- spec.updates: polls the Git host for a new commit of the branch, or for a higher tag in the range. What it finds
-- starts an attempt like any other, which passes the gates. status.update names the last one, so each is tried once.
local Repository = require("services.git_repository")
local duration = require("lib.duration")
local git_access = require("services.git_access")
local git_url = require("lib.git_url")
local intent = require("lib.intent")
local lazy = require("lib.lazy")
local semver = require("lib.semver")
local step = require("lib.step")
local tables = require("lib.tables")

local version_range = lazy("lib.version_range") ---@module "lib.version_range"

local updates = {}

local DEFAULT_INTERVAL, SHORTEST_INTERVAL, REMEMBERED = 300, 5, 3600
local LONGEST_WAIT = 30 -- seconds, for the listing of another Deployment, which may have been deleted

---@param status "True"|"Unknown"
---@param reason string
---@param message string
---@return Outcome
local function not_run(status, reason, message)
  return { conditions = { UpdateAvailable = { status = status, reason = reason, message = message } } }
end

---The runtime shares a listing for only a minute, so all who follow a repository poll it at the same moments. Those
---differ from one repository to the next, which spreads the load on the Git host.
---@param rt Runtime
---@param spec DeploymentSpec
---@return { began_at: number, ends_at: number } round the interval that is running
local function current_round(rt, spec)
  local interval = math.max(duration.parse(assert(spec.updates).interval or "") or DEFAULT_INTERVAL, SHORTEST_INTERVAL)
  local offset = tonumber(rt.hash.sha256(git_url.named_by(spec) or ""):sub(1, 6), 16)
  local began_at = math.floor((rt.time.now() - offset) / interval) * interval + offset
  return { began_at = began_at, ends_at = began_at + interval }
end

---The first to poll in a round asks for a new listing. The others with the same credentials wait for it, since they
---would otherwise get the last one, or ask for one more.
---@param rt Runtime
---@param attempt Attempt
---@return table<string, string> tags
---@return table<string, string> branches
local function list_refs(rt, attempt)
  local spec, uid = attempt.spec, attempt.deployment.metadata.uid
  local access = git_access.of(rt, attempt.settings, attempt.deployment)
  local repository = Repository.new(rt, attempt.settings, access, assert(git_url.named_by(spec)))
  local key, now = "updates listed " .. repository:reader(), rt.time.now()
  local listing = rt.memo.get(key)
  if not listing or listing.asked_at < current_round(rt, spec).began_at then
    listing = { asked_at = now, awaited_by = uid }
    rt.memo.set(key, listing, REMEMBERED)
  elseif (listing.awaited_by or uid) ~= uid and now < listing.asked_at + LONGEST_WAIT then
    step.wait("Another Deployment is listing the repository.", 1)
  end
  local is_first = listing.awaited_by == uid
  local tags, failure = step.try(repository.call, repository, function(remote)
    return rt.git.tags(remote, { fresh = is_first })
  end)
  if is_first and tables.dig(failure, "kind") ~= "InProgress" then
    listing.awaited_by = nil
  end
  return step.need(tags, failure), assert(repository:call(rt.git.branches))
end

---@param deployment Deployment
---@param tags table<string, string>
---@param branches table<string, string>
---@return Outcome
local function follow_branch(deployment, tags, branches)
  local spec, status = deployment.spec, deployment.status
  local commit = not tags[spec.release] and branches[(spec.release:gsub("^refs/heads/", ""))]
  if not commit then
    return not_run("Unknown", "NotABranch", spec.release .. " is no branch. To follow tags, set updates.semver.")
  end
  local update, tried = { of = spec.release, release = spec.release, commit = commit }, status.update or {}
  local gone_back_from = tables.dig(status, "rollback", "from", "commit")
  -- An attempt may name no commit. Then the first that is seen counts as tried, unless the branch could not be fetched.
  if not (status.commit or tried.commit or status.failureCategory == "CloneError") then
    return { update = update }
  elseif
    (commit == status.commit and not gone_back_from) -- after a rollback, a branch that is reset to this commit is news
    or commit == tried.commit
    or commit == gone_back_from
  then
    return {}
  end
  local found = ("%s has moved to %s"):format(spec.release, commit:sub(1, 12))
  if spec.upgradePolicy == "Never" then
    return not_run("True", "UpgradesOff", found .. ", which is not run: upgradePolicy is Never.")
  end
  return { next_attempt = { trigger = "Update", message = ("Updating, because %s."):format(found), update = update } }
end

---The tags in a range, highest first. A pre-release counts only if the range names one.
---@param range_text string
---@param tags table<string, string>
---@return { name: string, version: Version }[]
local function tags_in(range_text, tags)
  local range, found = assert(version_range.parse(range_text)), {}
  for name in pairs(tags) do
    local version = version_range.contains(range, name) and semver.parse(name)
    if version and (range_text:find("-", 1, true) or not version.prerelease[1]) then
      table.insert(found, { name = name, version = version })
    end
  end
  table.sort(found, function(a, b)
    return semver.is_lower(b.version, a.version) or (not semver.is_lower(a.version, b.version) and a.name < b.name)
  end)
  return found
end

---@param deployment Deployment
---@param tags table<string, string>
---@return Outcome
local function follow_range(deployment, tags)
  local spec, status, range = deployment.spec, deployment.status, assert(assert(deployment.spec.updates).semver)
  local release, candidates, refused = assert(intent.release(spec, status)), tags_in(range, tags), {}
  if not candidates[1] then
    return not_run("Unknown", "NoTagInRange", ("No tag of the repository is in the range %s."):format(range))
  end
  -- It goes down only from a tag that it has followed itself, and that the range no longer has.
  local may_go_down = release ~= spec.release
    and not version_range.contains(assert(version_range.parse(range)), release)
  local floor = not may_go_down and semver.parse(release)
  for _, tag in ipairs(candidates) do
    if (floor and not semver.is_lower(floor, tag.version)) or tag.name == tables.dig(status, "update", "release") then
      break
    end
    local reason, words = intent.unsafe_step(spec.upgradePolicy, status.installedRelease or release, tag.name)
    if not reason then
      local update = { of = spec.release, release = tag.name, commit = tags[tag.name] }
      local message = ("Updating from %s to %s."):format(status.release, tag.name)
      return { next_attempt = { trigger = "Update", message = message, update = update } }
    end
    refused = next(refused) and refused or not_run("True", reason, ("%s is not run: %s."):format(tag.name, words))
  end
  return refused
end

---@param rt Runtime
---@param deployment Deployment
---@param attempt Attempt
---@return Outcome
local function look_for_update(rt, deployment, attempt)
  local problem = updates.problem(deployment.spec)
  if problem then
    return not_run("Unknown", "ConfigError", problem)
  end
  local tags, branches = list_refs(rt, attempt)
  return assert(deployment.spec.updates).semver and follow_range(deployment, tags)
    or follow_branch(deployment, tags, branches)
end

---What the CRD cannot check.
---@param spec DeploymentSpec
---@return string?
function updates.problem(spec)
  if spec.updates and not (git_url.named_by(spec) and spec.release) then
    return "spec.updates needs a repository and a release to follow"
  elseif spec.updates and spec.updates.semver and not version_range.parse(spec.updates.semver) then
    return "spec.updates.semver must be a range such as 1.x, ^1.2.0 or >=1.2 <2"
  end
end

---The next attempt, or the condition UpdateAvailable, and when to poll again.
---@param rt Runtime
---@param deployment Deployment
---@param attempt Attempt
---@return Outcome
function updates.poll(rt, deployment, attempt)
  local spec, status, none = attempt.spec, deployment.status, { conditions = { UpdateAvailable = false } }
  -- Nobody knows what a lost run has left behind, so only a person starts the next.
  if not spec.updates or spec.suspend or status.failureCategory == "RunLost" then
    return none
  end
  local metadata, round = deployment.metadata, current_round(rt, spec)
  local key = ("updates %s %s %s %s"):format(metadata.uid, metadata.generation, attempt.number, status.phase)
  local polled = rt.memo.get(key)
  if tables.dig(polled, "round") ~= round.began_at then
    local outcome, failure = step.try(look_for_update, rt, deployment, attempt)
    if failure and failure.kind == "InProgress" then
      return { failure = failure }
    elseif failure and failure.kind == "Waiting" then
      return { after = failure.after }
    end
    outcome = outcome or not_run("Unknown", assert(failure).category or "CloneError", assert(failure).message)
    polled = { outcome = outcome, round = round.began_at }
    rt.memo.set(key, polled, round.ends_at - round.began_at)
  end
  return tables.merge(none, polled.outcome, { after = math.max(round.ends_at - rt.time.now(), 0.1) })
end

return updates
