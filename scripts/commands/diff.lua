-- itz-deployer diff: what applying a file of Deployments would create, change and prune, by the server's dry run.
local Files = require("commands.rehearsal.files")
local Rehearsal = require("commands.rehearsal")
local attempts = require("reconcile.deployment.attempts")
local changes = require("commands.rehearsal.changes")
local failures = require("lib.failures")
local helm = require("commands.rehearsal.helm")
local intent = require("lib.intent")
local phases = require("lib.phases")
local refusals = require("lib.refusals")
local requests = require("commands.rehearsal.requests")
local step = require("lib.step")
local tables = require("lib.tables")
local verb = require("commands.verb")

local need, optional = step.need, step.optional

local LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
local WORDS_BY_OUTCOME =
  { held = "It would be held", denied = "It would be denied", error = "It would be held by an error in policy" }

---The merge patch of `kubectl apply`: the file, and a null for each field that has left it.
---@param rt Runtime
---@param last any
---@param wanted any
---@return any
local function with_removals(rt, last, wanted)
  if not (tables.is_map(rt, last) and tables.is_map(rt, wanted)) then
    return wanted == nil and rt.json.null or wanted
  end
  local patch = tables.merge(wanted)
  for key, value in pairs(last) do
    patch[key] = with_removals(rt, value, wanted[key])
  end
  return patch
end

---The Deployment as the server would store it.
---@param rt Runtime
---@param wanted Object
---@param live? Object
---@return Object? stored
---@return Failure? refusal
local function as_applied(rt, wanted, live)
  local last = rt.json.decode(tables.dig(live, "metadata", "annotations", LAST_APPLIED) or "null")
  local options = { dry_run = true, strict = true, manager = "kubectl" }
  local metadata = { namespace = wanted.metadata.namespace, name = wanted.metadata.name }
  for _, field in ipairs({ "labels", "annotations" }) do
    metadata[field] = wanted.metadata[field]
  end
  wanted = tables.merge(wanted, { metadata = metadata })
  wanted.status = nil
  -- Where a patch has a wrong field, the server quotes the whole object before the reason. An apply has only the reason.
  local applied, refusal = rt.kube.apply(wanted, tables.merge(options, { force = true }))
  if type(last) ~= "table" then
    return applied, refusal
  end
  for _, field in ipairs({ "labels", "annotations" }) do -- the operator's own stay
    metadata[field] = with_removals(rt, tables.dig(last, "metadata", field) or {}, metadata[field] or {})
  end
  local patch = tables.merge(wanted, { spec = with_removals(rt, last.spec, wanted.spec or {}) })
  local patched, failure = rt.kube.patch(wanted, patch, options)
  return patched, failure and failure.message:find("patch: Invalid value: ", 1, true) and refusal or failure
end

---@param rt Runtime
---@param lines string[] gets them
---@param difference ObjectDifference
local function describe(rt, lines, difference)
  local object, sign = difference.object, difference.change
  table.insert(lines, ("%s %s"):format(sign, requests.title(object)))
  local metadata = { namespace = object.metadata.namespace, name = object.metadata.name }
  local empty = { apiVersion = object.apiVersion, kind = object.kind, metadata = metadata }
  for _, line in ipairs(sign == "+" and changes.between(rt, empty, object) or difference.lines) do
    table.insert(lines, "    " .. line)
  end
end

---What the release's account would write.
---@param rt Runtime
---@param writes Write[]
---@return ObjectDifference[]
local function of_rollout(rt, writes)
  local found = {}
  for _, write in ipairs(writes) do
    local before, after = write.account and write.before, write.account and write.after
    if before and write.was_deleted then
      table.insert(found, { object = before, change = "-", lines = {} })
    end
    found[#found + 1] = after and changes.among(rt, { not write.was_deleted and before or nil }, { after })[1] or nil
  end
  return found
end

---@param rehearsal Rehearsal
---@param old? Rehearsed the last run, made again
---@param new Rehearsed
---@return ObjectDifference[]
local function differences_of(rehearsal, old, new)
  if new.rollout then
    return of_rollout(rehearsal.rt, new.rollout.writes)
  elseif new.helm then
    return helm.differences(rehearsal, new, old)
  end
  return changes.among(rehearsal.rt, old and old.objects or {}, new.objects)
end

---@param rehearsal Rehearsal
---@param policy Policy
---@param stored Deployment
---@param live? Deployment
---@return string[] lines
---@return string[] unknown
---@return string? obstacle
local function of_attempt(rehearsal, policy, stored, live)
  local rt, lines, unknown = rehearsal.rt, {}, {}
  local new, old = rehearsal:run(policy, stored, { dry_run = true, rollout = true }), nil
  for index, item in ipairs(new.unknown) do
    unknown[index] = item.step ~= "children" and item.what or "its children: " .. item.what
  end
  if new.message and not new.unknown[1] then
    return lines, unknown, ("%s: %s"):format(WORDS_BY_OUTCOME[new.outcome] or "It would fail", new.message)
  elseif new.unknown[1] and new.unknown[1].step ~= "children" then
    return lines, unknown
  end
  local has_run = live and phases.of(live.status) ~= "Pending"
  if has_run and (not new.rollout or tables.dig(new.children, 1) or tables.dig(live, "status", "children")) then
    old = rehearsal:run(policy, assert(live), { past = "all", commit = tables.dig(live, "status", "commit") })
    if not new.helm and (old.failure or tables.find(old.unknown, "step", "objects")) then
      rehearsal.note(
        ("the last run of %s cannot be made again, so all of the next is shown"):format(stored.metadata.name)
      )
      old = nil
    end
  end
  local commit = tables.dig(live, "status", "commit")
  if new.commit and new.commit ~= commit then
    table.insert(lines, commit and ("~ commit: %s -> %s"):format(commit, new.commit) or "+ commit: " .. new.commit)
  end
  local children = not unknown[1] and new.children and changes.among(rt, old and old.children or {}, new.children)
  local problem = tables.dig(new.rollout, "problem") or not unknown[1] and tables.dig(new.children_failure, "message")
  local differences, failure = step.try(differences_of, rehearsal, old, new)
  unknown[#unknown + 1] = failure and new.scrub(tables.dig(failure, "unknown") or failure.message)
  for _, difference in ipairs(tables.concat(differences, children or nil)) do
    rehearsal.console.rest()
    describe(rt, lines, difference)
  end
  for index, line in ipairs(lines) do
    rehearsal.console.rest()
    lines[index] = new.scrub(old and old.scrub(line) or line)
  end
  for _, reason in ipairs(new.behind) do
    rehearsal.note(("%s would first wait, with the reason %s"):format(stored.metadata.name, reason))
  end
  for _, warning in ipairs(new.warnings) do
    rehearsal.note(("%s: %s"):format(stored.metadata.name, new.scrub(warning.message)))
  end
  return lines, unknown, problem and new.scrub(problem) or nil
end

---@param rehearsal Rehearsal
---@param policy Policy
---@param wanted Deployment
---@return string[] lines
---@return string[] unknown
local function of_deployment(rehearsal, policy, wanted)
  local rt, title = rehearsal.rt, requests.title(wanted)
  local live = optional(rt.kube.get(wanted)) --[[@as Deployment?]]
  local stored, refusal = as_applied(rt, wanted, live)
  if refusals.lacks_permission(refusal) then
    return {}, { ("a dry run of %s: you may not write it"):format(title) }
  elseif refusal and not refusal.retryable then
    return { ("! %s would be refused: %s"):format(title, refusal.message) }, {}
  end
  stored = need(stored, refusal) --[[@as Deployment]]
  local lines, edits = {}, live and changes.between(rt, live, stored) or {}
  if live and not edits[1] then
    return lines, {}
  end
  describe(rt, lines, { object = stored, change = live and "~" or "+", lines = edits })
  if phases.of(stored.status) ~= "Pending" and not attempts.asked_for(rt, stored) then
    local refused = intent.refusal(stored.spec, stored.status)
    if refused then
      table.insert(lines, 2, "! " .. refused.message)
      return lines, {}
    end
    table.insert(lines, "! This edit starts no attempt. A rerun would then do what follows.")
  end
  local more, unknown, obstacle = of_attempt(rehearsal, policy, stored, live)
  if obstacle then
    table.insert(lines, 2, "! " .. obstacle)
  end
  return tables.concat(lines, more), unknown
end

return verb(function(rt, console)
  local rehearsal, file = Rehearsal.on_cluster(rt, console), console.options.filename
  local objects = Files.read(rehearsal, file)
  local deployments, differs, has_gap = Files.deployments(objects), nil, nil
  step.check(not deployments[1] and failures.config(file .. " has no Deployment") or nil)
  if #objects > #deployments then
    rehearsal.note(file .. " has other objects too, which are left out: the Deployments see the cluster as it is")
  end
  rehearsal.checkouts:belong_to(deployments)
  local policy = rehearsal:chosen()
  for _, deployment in ipairs(deployments) do
    step.check(
      type(deployment.metadata.name) ~= "string" and failures.config(file .. ": metadata.name is required") or nil
    )
    deployment.metadata.namespace = deployment.metadata.namespace or rt.namespace
    local lines, unknown = of_deployment(rehearsal, policy, deployment)
    rehearsal:print(lines)
    for _, what in ipairs(unknown) do
      console.report(("%s: not known: %s"):format(deployment.metadata.name, what))
    end
    differs, has_gap = differs or lines[1], has_gap or unknown[1]
    rehearsal.source:tidy()
  end
  return rehearsal:exit(differs, has_gap)
end)
