---What has to hold, whatever the faults were.
local api = require("spec.support.api")
local content = require("spec.soak.content")
local files = require("spec.support.files")
local rt = require("deployer.native").rt
local shell = require("spec.support.shell")
local tables = require("scripts.lib.tables")

local invariants = {}

local DEPLOYMENT_LABEL = content.DEPLOYMENT_LABEL

local function count(set)
  local total = 0
  for _ in pairs(set) do
    total = total + 1
  end
  return total
end

local FAILURE_OF = content.FAILURE_OF

---Its steps have checked each outcome. A run too many may show later, so the runs are counted here.
---@return string? problem
local function judge_story(flow, case)
  local attempts, made, is_helm = #case.plot.runs, case.plot.restores + 1, case.engine == "helm"
  local counts = {
    { "Deployments of its name", made, count(case.uids) },
    { "runs", attempts, #flow.runs:of(case.name) },
    { "Jobs of Helm", is_helm and attempts or 0, flow.runs:real_jobs_of(case.name, "helm") },
    { "uninstalls by Helm", is_helm and made or 0, flow.runs:real_jobs_of(case.name, "uninstall") },
  }
  local problem = case.problem or case.relapse
  for _, row in ipairs(counts) do
    problem = problem or (row[2] ~= row[3] and ("should have had %d %s, and had %d"):format(row[2], row[1], row[3]))
  end
  return problem or nil
end

---@return string? outcome
---@return string? problem
local function judge(flow, case)
  local plot, status, runs, made = case.plot, case.status, #flow.runs:of(case.name), count(case.uids)
  local is_due = not case.parent or case.parent.status.phase == "Succeeded"
  if case.false_drift then
    return nil, ("reported drift that nobody caused (%s)"):format(case.false_drift)
  elseif plot.is_story then
    return "a story with several attempts", judge_story(flow, case)
  elseif made ~= (is_due and 1 or 0) then
    return nil, ("was created %d times"):format(made)
  elseif not is_due then
    return "child not due"
  elseif case.relapse then
    return nil, case.relapse
  elseif flow:has_lost_launch(case) and (status.phase == "Running" or status.failureCategory == "RunLost") then
    return "launch lost with the operator's memory, and not repeated"
  elseif plot.deleted and (runs > 1 or runs < plot.deleted) then
    return nil, ("had %d runs in one attempt"):format(runs)
  elseif plot.deleted then
    return "deleted", (not case.is_gone or status.phase == "Failed") and "is " .. tostring(status.phase) or nil
  elseif
    status.phase ~= plot.phase or (plot.phase == "Failed" and status.failureCategory ~= FAILURE_OF[case.engine])
  then
    return nil, ("should be %s, and is %s (%s)"):format(plot.phase, status.phase, status.failureCategory)
  elseif runs ~= #plot.runs or status.attempt ~= #plot.runs then
    return nil,
      ("should have one run in each of %d attempts, and had %d in %d"):format(#plot.runs, runs, status.attempt)
  end
  return plot.phase
    .. (case.parent and " as a child" or case.child and " with a child" or runs > 1 and " on a retry" or "")
end

---The right phase, one run for each attempt, one child, and no false report of drift.
function invariants.cases(flow, report)
  for _, case in ipairs(flow.cases) do
    local outcome, problem = judge(flow, case)
    if problem then
      report:violation(("%s %s: %s"):format(case.name, problem, case.status.message))
    else
      report:count("outcomes", case.engine .. ": " .. outcome)
    end
  end
  for name in pairs(flow.runs.by_deployment) do
    flow.strangers[name] = not flow.by_name[name] or flow.strangers[name]
  end
  for name in pairs(flow.strangers) do
    report:violation("nobody asked for " .. name)
  end
end

local WORDS = { Pending = "is starting", Running = "is running", Succeeded = "is finished", Failed = "failed" }

---A Deployment's banner goes before it does, so this holds at any time, while the flow goes on.
---@param banners table[] as listed just now
---@return string? problem
function invariants.orphan(flow, namespace, banners)
  for _, banner in ipairs(banners) do
    local its_namespace, name = banner.metadata.name:match("^([^.]+)%.(.+)%.status%-banner$")
    local case = flow.by_name[name]
    if its_namespace == namespace and (not case or case.is_gone) then
      return "the banner " .. banner.metadata.name .. " is orphaned"
    end
  end
end

---@return string? problem unless each Deployment has a banner with its phase, and there is no other
function invariants.banners(namespace)
  local wanted = {}
  for _, deployment in ipairs(api.list("Deployment", namespace)) do
    wanted[("%s.%s.status-banner"):format(namespace, deployment.metadata.name)] = WORDS[deployment.status.phase]
  end
  for _, banner in ipairs(api.list("ConsoleNotification")) do
    local name = banner.metadata.name
    if name:find(namespace, 1, true) and not wanted[name] then
      return "the banner " .. name .. " is orphaned"
    elseif wanted[name] and not banner.spec.text:find("' " .. wanted[name], 1, true) then
      return ("the banner %s says %q"):format(name, banner.spec.text)
    end
    wanted[name] = nil
  end
  return next(wanted) and ("the banner %s is missing"):format(next(wanted))
end

---What garbage collection would not remove must have gone with its Deployment.
function invariants.leftovers(world, report)
  local site, flow = world.site, world.flow
  local function expect_none(kind, namespace, label, name_of)
    for _, object in ipairs(api.list(kind, namespace, "labelSelector=" .. label)) do
      if flow.by_name[name_of(object.metadata)].is_gone then
        report:violation(("the %s %s outlived its Deployment"):format(kind, object.metadata.name))
      end
    end
  end
  local function owner(metadata)
    return metadata.annotations["techzone.ibm.com/owner"]:match("[^/]+$")
  end
  expect_none("Secret", site.operator_namespace, "techzone.ibm.com/revision-of", owner)
  expect_none("Secret", site.namespace, "techzone.ibm.com/applied-by", owner)
  expect_none("Job", site.namespace, "techzone.ibm.com/applied-by", owner)
  for _, config_map in ipairs(api.list("ConfigMap", site.namespace, "labelSelector=" .. DEPLOYMENT_LABEL)) do
    local metadata = config_map.metadata
    local is_anchor = tables.find(metadata.ownerReferences, "kind", "Namespace")
    if is_anchor and flow.by_name[metadata.labels[DEPLOYMENT_LABEL]].is_gone then
      report:violation(("the anchor %s outlived its Deployment"):format(metadata.name))
    end
  end
  local unfinished = world.awx:call("GET", "jobs/?status=pending").results
  flow.runs:ask_awx()
  for _, job in ipairs(unfinished) do
    local name = flow.runs.by_id[job.id].deployment
    if flow.by_name[name].is_gone then
      report:violation(("the AWX job of %s was left running"):format(name))
    end
  end
end

---@param secrets string[]
---@param outputs table<string, string> files, by what they hold
function invariants.secrets(secrets, outputs, report)
  local forms = {}
  for _, secret in ipairs(secrets) do
    table.insert(forms, secret)
    for skipped = 0, 2 do -- inside a longer text, such as a Basic header, it starts anywhere in a group of three bytes
      table.insert(forms, rt.hash.base64(secret:sub(skipped + 1, #secret - (#secret - skipped) % 3)))
    end
  end
  local patterns = files.temp_file(table.concat(forms, "\n"))
  for what, path in pairs(outputs) do
    local found = shell.try({ "grep", "--text", "--fixed-strings", "--max-count=1", "--file", patterns, path })
    if found.status ~= 1 then
      report:violation(("a secret is in %s: %s"):format(what, (found.stdout .. found.stderr):sub(1, 2000)))
    end
  end
end

return invariants
