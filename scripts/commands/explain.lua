-- itz-deployer explain: each gate and hook of a Deployment in order, with its answer and the line that gave it. It goes
-- on after a gate that is closed, so that the next obstacle shows too.
local Rehearsal = require("commands.rehearsal")
local changes = require("commands.rehearsal.changes")
local phases = require("lib.phases")
local requests = require("commands.rehearsal.requests")
local tables = require("lib.tables")
local text = require("lib.text")
local verb = require("commands.verb")

local MOST_NAMED = 8
local VERB_BY_KIND = { Waiting = "waits", PolicyDenied = "denies", PolicyError = "has an error" }
local RELEASE_BY_REASON = {
  Suspended = "Set spec.suspend to false.",
  ReleaseRefused = "Change spec.release or spec.upgradePolicy.",
  Retry = "It goes on by itself at that time.",
  StillStopping = "It goes on by itself once that run has ended.",
  DependencyMissing = "Create that Deployment, or take it out of spec.dependsOn.",
  DependencyFailed = "Fix that Deployment, and rerun it.",
  DependencyOutdated = "Run the present spec of that Deployment.",
  DependencyPending = "It goes on by itself once that Deployment has succeeded.",
  DependencyCycle = "Take one of them out of spec.dependsOn.",
  BadSettings = "Fix the settings.",
  Queued = "It goes on by itself once a slot is free. A higher maxRunning or maxRunningPerNamespace makes more.",
  PolicyWait = "The hook is asked again within 30 s, so change what it reads, the Deployment or the policy.",
  PolicyDenied = "Change what the hook reads, the Deployment or the policy. Then rerun.",
  PolicyError = "Fix the policy. It is then tried again by itself.",
  Dependants = "It goes on by itself once they have gone.",
  Parent = "It goes on by itself once its parent's removal has begun.",
}

---@param rt Runtime
---@param answer Answer
---@return string words
---@return string[]? more lines
local function words_of(rt, answer)
  local failure, result = answer.failure, answer.result
  if answer.unknown then
    return "is not known: " .. answer.unknown
  elseif failure then
    local release = RELEASE_BY_REASON[failure.reason or failure.kind] or failure.hint
    local message = failure.message:gsub("^%a+ by policy: ", "")
    return ("%s: %s"):format(VERB_BY_KIND[failure.kind] or "fails", message),
      { release and "To release it: " .. release }
  elseif answer.reads and not answer.has_returned then
    return "has an error"
  elseif answer.name == "mutate" then
    local lines = changes.between(rt, result[1], result[2])
    return ("%s %s"):format(lines[1] and "changes" or "leaves", requests.title(result[1])), lines
  elseif answer.name == "route" or answer.name == "chain" then
    return result == nil and "leaves it to the default" or "decides"
  end
  return tables.dig(result, "warn") and "passes, and warns: " .. result.warn or "passes"
end

---What follows the gates.
---@param seen Rehearsed
---@return Answer[]
local function ending(seen)
  local unknown, answers = {}, {}
  for _, item in ipairs(seen.unknown) do
    unknown[item.step == "children" and "children" or item.step == "gates" and "gates" or "start"] = item.what
  end
  if seen.outcome ~= "removed" then
    local words = ("would run %s%s"):format(seen.engine, seen.commit and " at " .. seen.commit or "")
    local gap = unknown.start or not seen.engine and unknown.gates or nil
    answers[1] = { name = "start", failure = seen.failure, unknown = gap, words = words }
  end
  if seen.children or seen.children_failure then
    local words = text.given(text.listing(seen.children or {}, MOST_NAMED, function(child)
      return child.metadata.name
    end))
    answers[2] =
      { name = "children", failure = seen.children_failure, unknown = unknown.children, words = words or "none" }
  end
  return answers
end

---@param reads string[]
---@return string?
local function reads_line(reads)
  local distinct, seen = {}, {}
  for _, read in ipairs(reads) do
    distinct[#distinct + 1], seen[read] = not seen[read] and read or nil, true
  end
  return distinct[1] and "It read: " .. text.listing(distinct, MOST_NAMED)
end

return verb(function(rt, console)
  local rehearsal = Rehearsal.on_cluster(rt, console)
  local deployment = rehearsal:named_deployment()
  local seen = rehearsal:run(rehearsal:chosen(), deployment, { past = "all", trace = true })
  rehearsal.checkouts:check_names()
  local status, is_deleted = deployment.status or {}, deployment.metadata.deletionTimestamp
  local lines = {
    ("%s is %s: %s"):format(console.argument, phases.of(status), status.message or "the operator has not seen it yet"),
    "",
    is_deleted and "Its deletion:" or ("%s attempt, number %d:"):format(
      phases.of(status) == "Pending" and "This" or "Its next",
      seen.status.attempt or 1
    ),
  }
  local is_first_mutate = true
  for _, answer in ipairs(tables.concat(seen.answers, ending(seen))) do
    local words, more = words_of(rt, answer)
    words = not (answer.failure or answer.unknown) and answer.words or words
    if answer.name ~= "mutate" or is_first_mutate or not words:find("^leaves") then -- a release may have thousands
      table.insert(lines, ("  %-14s %s%s"):format(answer.name, words, answer.at and ("  (%s)"):format(answer.at) or ""))
      for _, line in ipairs(tables.concat({ reads_line(answer.reads or {}) }, more)) do
        table.insert(lines, ("  %-14s %s"):format("", line))
      end
    end
    is_first_mutate = is_first_mutate and answer.name ~= "mutate"
  end
  for index, line in ipairs(lines) do
    lines[index] = seen.scrub(line)
  end
  rehearsal:print(lines)
  return true
end)
