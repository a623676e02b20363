-- Copies of the Secrets that runs are given, so that a value can be scrubbed from a run's output though its Secret has
-- changed or gone, and the operator has restarted. They are Secrets in the operator's namespace, one for each version,
-- and runs share them. reconcile/snapshots.lua deletes them.
local failures = require("lib.failures")
local run_access = require("services.run_access")
local secrets = require("services.secrets")
local step = require("lib.step")
local tables = require("lib.tables")

local snapshots = {}

---The label whose value stands for the original Secret, and the annotation that names it as namespace/name.
snapshots.OF = "techzone.ibm.com/snapshot-of"

local MEMORY = 3600 -- seconds for which a stored snapshot is not checked again
local RETRY = 30 -- seconds

---@param rt Runtime
---@param namespace string
---@param name string
---@return string
local function identity(rt, namespace, name)
  return rt.hash.sha256(namespace .. "/" .. name):sub(1, 16)
end

---@param rt Runtime
---@param secret Object
local function store(rt, secret)
  local metadata = secret.metadata
  local name = "itz-deployer-snapshot-" .. rt.hash.sha256(metadata.uid .. " " .. metadata.resourceVersion):sub(1, 20)
  if rt.secret.kept(name) then
    return
  elseif rt.kube.get(secrets.ref(rt.namespace, name)) then -- it was stored before a restart
    return rt.secret.keep(name, "stored", MEMORY)
  end
  local _, failure = rt.kube.create({
    apiVersion = "v1",
    kind = "Secret",
    type = "techzone.ibm.com/snapshot",
    immutable = true,
    metadata = {
      namespace = rt.namespace,
      name = name,
      labels = { [snapshots.OF] = identity(rt, metadata.namespace, metadata.name) },
      annotations = { [snapshots.OF] = metadata.namespace .. "/" .. metadata.name },
    },
    data = secret.data,
  })
  if failure and failure.kind ~= "AlreadyExists" then
    local hint = "The operator needs the rights in deploy/operator/rbac.yaml, and room for Secrets in its namespace."
    failure = failures.explain(failure, "cannot keep a snapshot of Secret " .. metadata.name, "Unknown", hint)
    step.fail(tables.merge(failure, { retryable = true }))
  end
  rt.secret.keep(name, "stored", MEMORY)
end

---Reads each Secret once, as the run's account unless its source names another.
---@param rt Runtime
---@param namespace string
---@param account string
---@param sources SecretSource[]
---@return table<string, { secret: Object?, failure: Failure?, account: string }>? by_name
---@return Failure? failure a transient one
function snapshots.read_originals(rt, namespace, account, sources)
  local by_name = {}
  for _, source in ipairs(sources) do
    local name, reader = tostring(source.name), tostring(source.account or account)
    if not by_name[name] then
      local secret, failure = rt.kube.as(namespace, reader).get(secrets.ref(namespace, name))
      if failure and failure.retryable then
        return nil, failure
      end
      by_name[name] = { secret = secret, failure = failure, account = reader }
    end
  end
  return by_name
end

---Keeps the Secrets as they are now, and the namespace's Git token. Call it before a run starts.
---@param rt Runtime
---@param namespace string
---@param account string the run's
---@param sources SecretSource[]
function snapshots.take(rt, namespace, account, sources)
  local originals = step.need(snapshots.read_originals(rt, namespace, account, sources))
  originals[run_access.GIT_SECRET] = { secret = rt.kube.cached(secrets.ref(namespace, run_access.GIT_SECRET)) }
  for _, name in ipairs(tables.sorted_keys(originals)) do
    if originals[name].secret then
      store(rt, originals[name].secret)
    end
  end
end

---Takes snapshots again during a run, since each of its pods reads the Secrets as it starts. After a failure the
---next call tries again.
---@param rt Runtime
---@param run Object
---@param account string
---@param sources SecretSource[]
---@param stage string it changes when a pod or a container starts
---@return number? after seconds until that call, if there was a failure
function snapshots.retake(rt, run, account, sources, stage)
  local key = "snapshots of " .. run.metadata.uid
  local namespace = run.metadata.namespace
  if rt.secret.kept(key) == stage then
    return nil
  elseif step.failure_of(snapshots.take, rt, namespace, account, sources) then
    return RETRY
  end
  -- A run with no Secrets but the Git token needs no record, since checking the token takes no request.
  rt.secret.keep(key, sources[1] and stage, MEMORY)
end

---@param rt Runtime
---@param namespace string
---@param names string[] of Secrets there
---@return table<string, Object[]> versions by name
---@return Failure? failure
function snapshots.list(rt, namespace, names)
  local identities, by_identity, versions = {}, {}, {}
  for index, name in ipairs(names) do
    identities[index], versions[name] = identity(rt, namespace, name), {}
    by_identity[identities[index]] = versions[name]
  end
  local selector = ("%s in (%s)"):format(snapshots.OF, table.concat(identities, ","))
  local found, failure =
    rt.kube.list({ apiVersion = "v1", kind = "Secret", namespace = rt.namespace, labelSelector = selector })
  for _, snapshot in ipairs(found or {}) do
    table.insert(by_identity[snapshot.metadata.labels[snapshots.OF]], snapshot)
  end
  return versions, failure
end

---@param rt Runtime
---@param snapshot Object
function snapshots.delete(rt, snapshot)
  local _, failure = rt.kube.delete(snapshot)
  -- The snapshot is forgotten even if the deletion failed, since it may be gone all the same.
  rt.secret.keep(snapshot.metadata.name, nil, 0)
  step.check(failures.unless_absent(failure))
end

return snapshots
