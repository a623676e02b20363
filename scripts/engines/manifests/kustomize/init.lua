-- Builds a kustomization with the real Kustomize, in a Job that has the checkout and no account token. The attempt stays
-- Pending meanwhile, so `admit` sees the commit and the spec whose output becomes the revision.
--
-- The output may hold Secrets, so the pod encrypts it before it prints it. The private key belongs to one attempt,
-- commit and spec, and is only in the operator's memory. A build changes nothing, so a Job whose key is gone, after a
-- restart or an edit, is deleted and made again.
--
--   pod       the Job and its ConfigMap
--   build.py  runs Kustomize in the pod, and encrypts its output
--   gate.py   the proxy in the pod that keeps remote bases to `gitHosts`
local duration = require("lib.duration")
local failures = require("lib.failures")
local job = require("engines.common.job")
local job_progress = require("engines.common.job_progress")
local pod = require("engines.manifests.kustomize.pod")
local step = require("lib.step")
local tables = require("lib.tables")
local need, check, fail, wait = step.need, step.check, step.fail, step.wait

---Gives the YAML that a folder builds to, or ends the step. The result is called in each reconcile that reads on, so
---that a draft need not hold megabytes in between.
---@alias Build fun(rt: Runtime, attempt: Attempt, folder: string): fun(rt: Runtime): string

local kustomize = {}

local KEY_LIFETIME = 3600 -- seconds after the last poll
local POLL = 30 -- seconds; only a safety net, since the Job is watched
local LOG_LINES = 5000 -- a container runtime stores one long line as many
local MARKER = "DEPLOYER_SEALED "

local builder =
  job.engine({ suffix = "-kustomize", component = "Kustomize", objects = pod.objects, explain = pod.explain })

kustomize.watches = builder.watches

---The attempt as the Job's engine sees it, since `status.run` is the rollout's.
---@param attempt Attempt
---@param fields table
---@return Attempt
local function with(attempt, fields)
  return setmetatable(fields, { __index = attempt })
end

---Deletes the attempt's Job, if it has one, with its pod and its ConfigMap.
---@param rt Runtime
---@param attempt Attempt
function kustomize.discard(rt, attempt)
  local found = need(builder.find(rt, attempt))
  check(found and failures.unless_absent(builder.discard(rt, with(attempt, { run = found.run }))))
end

---@param rt Runtime
---@param attempt Attempt
local function start_again(rt, attempt)
  kustomize.discard(rt, attempt)
  wait("Building the kustomization again.", 1, "Building")
end

---The Job that this process has made for this commit and spec.
---@param rt Runtime
---@param attempt Attempt
---@param folder string
---@return RunHandle run
---@return string private_key
local function find_or_create(rt, attempt, folder)
  local id = "manifests/kustomize/" .. attempt:unique_name("build", need(attempt:release()).commit .. attempt:stamp())
  local key, found = rt.secret.kept(id) or rt.hash.nonce(), need(builder.find(rt, attempt))
  if found and found.run.uid ~= rt.secret.kept(id .. "/job") then
    start_again(rt, attempt)
  end
  need(rt.secret.keep(id, key, KEY_LIFETIME))
  found = found or need(builder.advance(rt, with(attempt, { folder = folder, public_key = rt.secret.public_key(key) })))
  need(rt.secret.keep(id .. "/job", found.run.uid, KEY_LIFETIME))
  return found.run, key --[[@as string]]
end

---@param rt Runtime
---@param attempt Attempt with the Job as its run
---@param observation Observation
local function fail_with_diagnosis(rt, attempt, observation)
  local failed = tables.merge(observation, need(builder.diagnose(rt, attempt)))
  local failure = { kind = "BuildFailed", retryable = false }
  fail(
    tables.merge(failure, { category = failed.category, message = failed.message, diagnostics = failed.diagnostics })
  )
end

---The controller's deadline begins with the rollout, so the build has a `timeout` of its own.
---@param rt Runtime
---@param attempt Attempt with the Job as its run
---@param observation Observation
local function wait_until_timeout(rt, attempt, observation)
  local ref = { apiVersion = "batch/v1", kind = "Job", namespace = attempt.namespace, name = attempt.run.name }
  local timeout, run = duration.parse(attempt.spec.timeout or "0") or 0, rt.kube.cached(ref)
  local left = timeout > 0 and timeout - (run and duration.since(rt, run.metadata.creationTimestamp) or 0) or POLL
  local message = "Building the kustomization. " .. (observation.message or "")
  if left > 0 then
    wait(message, math.min(left, observation.after or POLL), observation.reason == "Stuck" and "Stuck" or "Building")
  end
  local hint = "Fix what holds up the build, or raise spec.timeout."
  message = ("Timed out after %g s. %s"):format(timeout, message)
  fail({ kind = "Timeout", category = "Timeout", retryable = false, message = message, hint = hint })
end

---@param problem string
local function refuse_output(problem)
  local hint = "Rerun. If it happens again, check that the kubelet's containerLogMaxSize is at least 6Mi."
  fail(failures.explain({ kind = "BuildFailed", message = problem }, "cannot read the build", "JobFailed", hint))
end

---The public key is no secret, so the output is trusted for where it is: in the log of the Job's only pod.
---@param rt Runtime
---@param attempt Attempt with the Job as its run
---@return string? sealed nothing if the pod is gone
local function sealed_output(rt, attempt)
  local metadata = { namespace = attempt.namespace, uid = attempt.run.uid }
  local found = need(job_progress.list_pods(rt, { apiVersion = "batch/v1", kind = "Job", metadata = metadata }))
  if found[2] then
    refuse_output(("more than one pod has the labels of Job %s"):format(attempt.run.name))
  elseif not (found[1] and tables.find(found[1].metadata.ownerReferences, "uid", attempt.run.uid)) then
    return nil
  end
  local name = found[1].metadata.name
  local log =
    need(rt.kube.logs({ namespace = attempt.namespace, name = name, container = pod.CONTAINER, lines = LOG_LINES }))
  local _, last = log:find(MARKER, 1, true)
  return last and rt.hash.unbase64(log:sub(last + 1)) or refuse_output("it is not in the log of pod " .. name)
end

---@type Build
function kustomize.build(rt, attempt, folder)
  local run, key = find_or_create(rt, attempt, folder)
  local building = with(attempt, { run = run })
  local observation = need(builder.advance(rt, building))
  if observation.phase == "Running" then
    wait_until_timeout(rt, building, observation)
  elseif observation.phase == "Failed" and observation.category ~= "RunLost" then
    fail_with_diagnosis(rt, building, observation)
  end
  local sealed = observation.phase == "Succeeded" and sealed_output(rt, building) or start_again(rt, attempt)
  return function(current)
    local output, failure = current.secret.unseal(key, assert(sealed))
    return output or refuse_output(assert(failure).message) --[[@as string]]
  end
end

return kustomize
