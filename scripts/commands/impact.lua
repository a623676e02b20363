-- itz-deployer impact: rehearses each Deployment under the installed policy and under a new one, and prints what
-- differs, grouped by cause.
local Edits = require("commands.rehearsal.edits")
local Files = require("commands.rehearsal.files")
local KIND = require("lib.deployment_kind")
local Rehearsal = require("commands.rehearsal")
local changes = require("commands.rehearsal.changes")
local failures = require("lib.failures")
local phases = require("lib.phases")
local refusals = require("lib.refusals")
local requests = require("commands.rehearsal.requests")
local step = require("lib.step")
local tables = require("lib.tables")
local verb = require("commands.verb")

local need = step.need

---@class Finding
---@field cause string a key of TITLES
---@field detail string
---@field changes? string[]

---@class Group: Finding
---@field deployments { namespace: string, name: string, behind: string[]? }[]

---One Deployment, and where and against which policy it is rehearsed. One from a cluster stays JSON until its turn.
---@alias Subject { rehearsal: Rehearsal, installed: Policy, deployment: any, is_file: boolean? }

local CAUSES =
  { "error", "denied", "fails", "held", "released", "engine", "objects", "children", "health", "warning", "unknown" }
local TITLES = {
  error = "An error in policy",
  denied = "Denied",
  fails = "Cannot start",
  held = "Held",
  released = "Released",
  engine = "Another engine",
  objects = "Other objects",
  children = "Other children",
  health = "Another health",
  warning = "A new warning",
  unknown = "Not known",
}
local STEPS = { gates = 1, engine = 2, objects = 3, children = 4 }
local PREFIX_BY_OUTCOME = { denied = "^Denied by policy: ", held = "^Held by policy: " }

---Whether all is known up to a step. The children do not depend on the objects.
---@param seen Rehearsed
---@param wanted Step
---@return boolean
local function is_known(seen, wanted)
  for _, unknown in ipairs(seen.unknown) do
    if STEPS[unknown.step] <= STEPS[wanted] and not (unknown.step == "objects" and wanted == "children") then
      return false
    end
  end
  return true
end

---What stops it, as far as that is certain. A stop that comes of something unknown is none.
---@param seen Rehearsed
---@return string? outcome
---@return string? message
local function obstacle(seen)
  if seen.message and is_known(seen, "objects") then
    return seen.outcome, (seen.message:gsub(PREFIX_BY_OUTCOME[seen.outcome] or "^$", ""))
  end
end

---@param rt Runtime
---@param cause "objects"|"children"
---@param old Rehearsed
---@param new Rehearsed
---@return Finding[]
local function differences(rt, cause, old, new)
  local findings = {}
  for index, difference in ipairs(changes.among(rt, old[cause] or {}, new[cause] or {})) do
    local object, lines = difference.object, difference.lines
    if cause == "children" and difference.change ~= "~" then
      local whole, bare = tables.merge(object, { metadata = {} }), tables.merge(KIND, { metadata = {} })
      lines = difference.change == "+" and changes.between(rt, bare, whole) or changes.between(rt, whole, bare)
    end
    for position, line in ipairs(lines) do
      lines[position] = new.scrub(old.scrub(line))
    end
    local words = ({ ["+"] = "one more %s", ["-"] = "one %s less", ["~"] = "%s" })[difference.change]
    findings[index] = { cause = cause, detail = words:format(object.kind), changes = lines[1] and lines }
  end
  return findings
end

---@param rt Runtime
---@param old Rehearsed
---@param new Rehearsed
---@return Finding[]
local function compare(rt, old, new)
  local findings = {}
  ---@param cause string
  ---@param detail string
  local function add(cause, detail)
    table.insert(findings, { cause = cause, detail = detail })
  end
  for _, unknown in ipairs(tables.concat(old.unknown, new.unknown)) do
    if not tables.find(findings, "detail", unknown.what) then
      add("unknown", unknown.what)
    end
  end
  local was, why_was = obstacle(old)
  local is, why_is = obstacle(new)
  if not (is == "error" or is_known(old, "gates") and is_known(new, "gates")) then
    return findings
  end
  if is and (is ~= was or why_is ~= why_was) then
    add(is, assert(why_is))
  elseif was and not is and (is_known(new, "objects") or not old.engine and is_known(new, "engine")) then
    add("released", ("was %s: %s"):format(TITLES[was]:lower(), why_was))
  elseif not tables.equal(old.behind, new.behind) and not is then
    add(#new.behind > #old.behind and "held" or "released", "at other gates: " .. table.concat(new.behind, ", "))
  end
  for _, warning in ipairs(not is and is_known(old, "objects") and new.warnings or {}) do
    if warning.reason == "PolicyWarning" and not tables.find(old.warnings, "message", warning.message) then
      add("warning", new.scrub(warning.message))
    end
  end
  if old.engine and new.engine and old.engine ~= new.engine and is_known(old, "engine") and is_known(new, "engine") then
    add("engine", ("%s in place of %s"):format(new.engine, old.engine))
  end
  if is or not is_known(new, "engine") then
    return findings
  end
  local failed, had_failed = tables.dig(new.children_failure, "message"), tables.dig(old.children_failure, "message")
  if failed and failed ~= had_failed and is_known(new, "children") then
    add(assert(new.children_failure).kind == "PolicyError" and "error" or "children", new.scrub(failed))
  end
  if was or not is_known(old, "engine") then
    return findings
  elseif old.engine == new.engine and is_known(old, "objects") and is_known(new, "objects") then
    findings = tables.concat(findings, differences(rt, "objects", old, new))
  end
  local are_children_known = not failed and is_known(old, "children") and is_known(new, "children")
  return tables.concat(findings, are_children_known and differences(rt, "children", old, new) or nil)
end

---@param finding Finding
---@return string
local function key_of(finding)
  return ("%02d %s\n%s"):format(
    tables.index_of(CAUSES, finding.cause),
    finding.detail,
    table.concat(finding.changes or {}, "\n")
  )
end

---@param policy Policy
---@return table<string, string> files of its credential providers
local function providers(policy)
  local files = {}
  for path, content in pairs(policy.files) do
    files[path:gsub("/", ".")] = path:find("^credentials[./]") and content or nil
  end
  return files
end

---@param verdict HealthVerdict
---@return string
local function health_words(verdict)
  return verdict.status .. (verdict.message and (" (%s)"):format(verdict.message) or "")
end

---Runs the health scripts that have changed on the release's objects, as those are now.
---@param subject Subject
---@param deployment Deployment
---@param policy Policy
---@param edits Edits
---@param objects Object[]
---@return Finding[]
local function judge_health(subject, deployment, policy, edits, objects)
  local files, judged, scripts = edits:against(subject.installed).files, {}, {}
  for _, object in ipairs(objects) do
    local was, is = subject.installed.play.health_script(object) or "", policy.play.health_script(object) or ""
    if files[was] or files[is] then
      table.insert(judged, tables.merge({ namespace = deployment.metadata.namespace }, requests.ref(object)))
      table.insert(scripts, { was, is })
    end
  end
  if not judged[1] then
    return {}
  end
  local rehearsal, options = subject.rehearsal, { only = "health", judged = judged }
  local old, new = rehearsal:run(subject.installed, deployment, options), rehearsal:run(policy, deployment, options)
  local findings = compare(rehearsal.rt, old, new)
  for index, ref in ipairs(judged) do
    local was, is = tables.dig(old.health, index), tables.dig(new.health, index)
    if was and is then
      edits:has_run(table.unpack(scripts[index]))
    end
    if was and is and health_words(was) ~= health_words(is) then
      local is_fault = (is.message or ""):find("^its health script")
      local words = is_fault and is.message or ("%s in place of %s"):format(health_words(is), health_words(was))
      table.insert(
        findings,
        { cause = is_fault and "error" or "health", detail = new.scrub(ref.kind .. ": " .. words) }
      )
    end
  end
  return findings
end

---Runs what is no part of a start, if it has changed: `teardown` as if the Deployment were deleted, `notify` for its
---last change of phase and for those of its next attempt, and the health scripts.
---@param subject Subject
---@param deployment Deployment
---@param policy Policy
---@param edits Edits
---@param start Rehearsed under the new policy
---@return Finding[]
local function judge_rest(subject, deployment, policy, edits, start)
  local rehearsal, hooks = subject.rehearsal, edits:against(subject.installed).hooks
  local findings = start.engine == "manifests" and judge_health(subject, deployment, policy, edits, start.objects) or {}
  ---@param prefix string
  ---@param fields table in which it differs from the Deployment
  ---@param options? PlayOptions
  local function try(prefix, fields, options)
    local other = tables.merge(deployment, fields)
    local old, new = rehearsal:run(subject.installed, other, options), rehearsal:run(policy, other, options)
    for _, finding in ipairs(compare(rehearsal.rt, old, new)) do
      table.insert(findings, tables.merge(finding, { detail = prefix .. finding.detail }))
    end
  end
  if hooks.teardown and not deployment.metadata.deletionTimestamp then
    local deleted = { deletionTimestamp = rehearsal.rt.time.format(rehearsal.now) }
    try("on deletion: ", { metadata = tables.merge(deployment.metadata, deleted) })
  end
  for _, status in ipairs(hooks.notify and { start.status, deployment.status } or {}) do
    if phases.of(status) ~= "Pending" then
      try("notify: ", { status = status }, { only = "notify" })
    end
  end
  return findings
end

---@param subject Subject
---@param deployment Deployment
---@param policy Policy the new one
---@param accepted table<string, true> what the server has taken in a dry run
---@return Finding[] findings
---@return Rehearsed new
local function judge(subject, deployment, policy, accepted)
  local rehearsal, rt = subject.rehearsal, subject.rehearsal.rt
  local options = { preview = subject.is_file } -- with no cluster, only the objects of a start can be known
  local old, new = rehearsal:run(subject.installed, deployment, options), rehearsal:run(policy, deployment, options)
  local is_start_known = is_known(old, "objects") and is_known(new, "objects")
  local is_bundled = not (subject.installed.play.has_own_engines() or policy.play.has_own_engines())
  -- The rest of a bundled engine's start is the same under both policies, so its objects are all that can differ.
  if not (is_start_known or options.preview) and is_bundled and new.engine then
    options = { preview = true }
    old, new = rehearsal:run(subject.installed, deployment, options), rehearsal:run(policy, deployment, options)
  end
  local findings, key = compare(rt, old, new), ""
  for _, finding in ipairs(findings) do
    key = key .. ((finding.cause == "objects" or finding.cause == "children") and key_of(finding) or "")
  end
  -- Quotas, rights and admission depend on the namespace, and on the rest of each object.
  local metadata = deployment.metadata
  key = key ~= "" and rt.hash.sha256(rt.json.encode({ key, metadata.namespace, deployment.spec, metadata.labels }))
    or ""
  if key ~= "" and not accepted[key] and is_start_known and not rehearsal.console.argument then
    local checked = rehearsal:run(policy, deployment, { dry_run = true })
    if obstacle(checked) or (checked.children_failure and not new.children_failure and not checked.unknown[1]) then
      -- It refuses what the new policy has made, unless it refuses the object in any case.
      findings = compare(rt, rehearsal:run(subject.installed, deployment, { dry_run = true }), checked)
    else
      accepted[key] = true
    end
    if checked.unknown[1] then
      rehearsal.note("whether the server would take the other objects is not checked: " .. checked.unknown[1].what)
    end
  end
  if new.assumes_token and not tables.equal(providers(subject.installed), providers(policy)) then
    table.insert(
      findings,
      { cause = "unknown", detail = "the site's Git token: its provider is edited, and has not run to its end" }
    )
  end
  return findings, new
end

---@param console Console
---@return string? namespace nothing for all
local function scope(console)
  return not console.options["all-namespaces"] and console.namespace or nil
end

---@param rehearsal Rehearsal
---@return Subject[]
---@return Policy installed
local function subjects_on_cluster(rehearsal)
  local rt, console, subjects, specs = rehearsal.rt, rehearsal.console, {}, {}
  local cluster = rehearsal.source --[[@as ClusterSource]]
  local installed = rehearsal:installed()
  local listing, failure = cluster:listing(tables.merge(KIND, { namespace = scope(console) }))
  if refusals.is_forbidden(failure) and not scope(console) then
    step.fail(failures.config("Not known: the Deployments of all namespaces: you may not list them. Name one with -n."))
  end
  listing = need(listing, failure)
  cluster.is_fleet = true
  for index, identity in ipairs(tables.sorted_keys(listing)) do
    subjects[index] = { rehearsal = rehearsal, installed = installed, deployment = listing[identity] }
    if console.options.repo then
      console.rest()
      local spec = rt.json.decode(listing[identity]).spec or {}
      specs[index] = { spec = { repoName = spec.repoName, repoURL = spec.repoURL } }
    end
  end
  rehearsal.checkouts:belong_to(specs)
  return subjects, installed
end

---@param rehearsal Rehearsal
---@param path string
---@param objects Object[] gets those of its files
---@param captures string[] gets the folders that are captures
local function gather(rehearsal, path, objects, captures)
  local entries, failure = rehearsal.console.list(path)
  if tables.dig(failure, "kind") == "NotAFolder" then
    local read, fault = step.try(Files.read, rehearsal, path)
    local found = tables.dig(fault, "kind") == "Empty" and {} or need(read, fault)
    table.move(found, 1, #found, #objects + 1, objects)
  elseif need(entries, failure)["capture.yaml"] then
    table.insert(captures, path)
  else
    for _, name in ipairs(tables.sorted_keys(assert(entries))) do
      if
        not name:find("^%.")
        and (tables.dig(entries, name) == "folder" or name:find("%.ya?ml$") or name:find("%.json$"))
      then
        gather(rehearsal, path .. "/" .. name, objects, captures)
      end
    end
  end
end

---The policy's ConfigMap among the files stands for the installed one. Without it, a capture has its own.
---@param rehearsal Rehearsal
---@return Subject[]
local function subjects_in_folder(rehearsal)
  local console, objects, captures, subjects, installed = rehearsal.console, {}, {}, {}, nil
  gather(rehearsal, assert(console.argument), objects, captures)
  local deployments, chosen = Files.deployments(objects), {}
  for _, object in ipairs(objects) do
    if object.kind == "ConfigMap" and object.metadata.name == Rehearsal.POLICY then
      installed = rehearsal:load(rehearsal:files_in(object))
    elseif object.kind == "ConfigMap" and object.metadata.name == "itz-deployer-config" then
      rehearsal.namespace = object.metadata.namespace or rehearsal.namespace
    end
  end
  rehearsal.namespace = console.options["operator-namespace"] or rehearsal.namespace
  if deployments[1] and not installed then
    rehearsal.note(
      ("%s has no ConfigMap %s, so no policy counts as installed"):format(console.argument, Rehearsal.POLICY)
    )
  end
  local baseline = deployments[1] and (installed or rehearsal:load({}))
  ---@param subject Subject
  local function add(subject)
    local namespace = subject.deployment.metadata.namespace
    if (scope(console) or namespace) == namespace then
      subjects[#subjects + 1], chosen[#chosen + 1] = subject, subject.deployment
    end
  end
  for _, deployment in ipairs(deployments) do
    local problem = Files.problem(rehearsal, deployment)
    step.check(problem and failures.explain(problem, requests.title(deployment), "ConfigError"))
    deployment.metadata.namespace = deployment.metadata.namespace or console.namespace or "default"
    deployment = deployment.metadata.uid and deployment or Files.as_new(deployment, deployment.metadata.namespace)
    add({ rehearsal = rehearsal, installed = baseline, deployment = deployment, is_file = true })
  end
  rehearsal.source = Files.new(rehearsal, objects)
  for _, folder in ipairs(captures) do
    local replay, deployment = rehearsal:of_capture(folder)
    add({ rehearsal = replay, installed = installed or replay:load(folder .. "/policy"), deployment = deployment })
  end
  if not subjects[1] then -- a wrong path must not pass a gate in CI
    local where = scope(console) and " in namespace " .. scope(console) or ""
    step.fail(failures.config(console.argument .. " has no Deployment and no capture" .. where))
  end
  rehearsal.checkouts:belong_to(chosen)
  return subjects
end

---@param group Group
---@param width integer
---@return string[]
local function as_lines(group, width)
  local lines, namespace = { ("%s (%d): %s"):format(TITLES[group.cause], #group.deployments, group.detail) }, nil
  for _, line in ipairs(group.changes or {}) do
    table.insert(lines, "    " .. line)
  end
  for _, member in ipairs(group.deployments) do
    local name = member.name .. (member.behind and (" (after %s)"):format(table.concat(member.behind, ", ")) or "")
    if member.namespace ~= namespace then
      table.insert(lines, ("  %s: %s"):format(member.namespace, name))
    elseif #lines[#lines] + #name + 3 > width then
      lines[#lines] = lines[#lines] .. ","
      table.insert(lines, "    " .. name)
    else
      lines[#lines] = lines[#lines] .. ", " .. name
    end
    namespace = member.namespace
  end
  return tables.concat(lines, { "" })
end

return verb(function(rt, console)
  if console.options.output and console.options.output ~= "json" then
    step.fail(failures.config("-o takes only json"))
  end
  local rehearsal = (console.argument and Rehearsal.new or Rehearsal.on_cluster)(rt, console)
  local policy = rehearsal:load(assert(console.policy_dir))
  local subjects, installed = (console.argument and subjects_in_folder or subjects_on_cluster)(rehearsal)
  local by_key, accepted, counts = {}, {}, { rehearsed = #subjects, different = 0, unknown = 0 }
  local edits = Edits.new(rehearsal, policy)
  for _, subject in ipairs(subjects[1] and subjects or { { installed = installed } }) do
    edits:against(subject.installed)
  end
  for index, subject in ipairs(subjects) do
    if console.columns and index % 10 == 1 then
      console.print(("\rRehearsing %d of %d\r"):format(index, #subjects))
    end
    console.rest()
    local deployment = type(subject.deployment) == "string" and rt.json.decode(subject.deployment) or subject.deployment
    local findings, behind, kinds = {}, {}, {}
    if subject.installed.version ~= policy.version then
      edits:watch()
      local of_start, start = judge(subject, deployment, policy, accepted)
      findings, behind = tables.concat(of_start, judge_rest(subject, deployment, policy, edits, start)), start.behind
    end
    local member =
      { namespace = deployment.metadata.namespace, name = deployment.metadata.name, behind = behind[1] and behind }
    for _, finding in ipairs(findings) do
      local key = key_of(finding)
      by_key[key] = by_key[key] or tables.merge(finding, { deployments = {} })
      local members = by_key[key].deployments
      members[#members + 1] = members[#members] ~= member and member or nil
      kinds[finding.cause == "unknown" and "unknown" or "different"] = 1
    end
    counts.different, counts.unknown = counts.different + (kinds.different or 0), counts.unknown + (kinds.unknown or 0)
    subject.rehearsal.source:tidy()
  end
  console.print(console.columns and "\r\27[K" or "")
  local groups = rt.json.array()
  for index, key in ipairs(tables.sorted_keys(by_key)) do
    groups[index] = by_key[key]
    table.sort(groups[index].deployments, function(a, b)
      return a.namespace < b.namespace or (a.namespace == b.namespace and a.name < b.name)
    end)
    console.rest()
    rehearsal:print(console.options.output and {} or as_lines(groups[index], console.columns or 120))
  end
  local left = rt.json.array()
  for index, words in ipairs(edits:not_exercised()) do
    left[index] = words
    rehearsal:print({ not console.options.output and "Not exercised: " .. words or nil })
  end
  if console.options.output then
    console.print(rt.json.encode(tables.merge(counts, { groups = groups, notExercised = left })) .. "\n")
  else
    local unknown = counts.unknown > 0 and (", and for %d something is not known"):format(counts.unknown) or ""
    local untried = left[1] and " Nothing is known of the edits that were not exercised." or ""
    console.report(("%d of %d Deployments would differ%s.%s"):format(counts.different, #subjects, unknown, untried))
  end
  return rehearsal:exit(counts.different > 0, counts.unknown > 0 or left[1])
end)
