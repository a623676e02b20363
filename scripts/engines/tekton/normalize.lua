-- Makes a Tekton document a v1 object with the field names and shapes that the rest of the engine relies on. The Go
-- operator matched keys in any case, so released files have such typos as `TaskRef`. And changing only the apiVersion
-- of a v1beta1 run would drop its account and time-out without an error.
local parts = require("engines.tekton.parts")
local tables = require("lib.tables")

local normalize = {}

-- The field names of Tekton's kinds, and of the Kubernetes types in them.
local KNOWN = tables.set([[
  accessModes add affinity allowPrivilegeEscalation annotations apiVersion appArmorProfile args audience
  automountServiceAccountToken bundle capabilities cel certificateChainPath claimName claims clusterTrustBundle
  command computeResources configMap configMapKeyRef configMapRef containerName containerPort credentialBundlePath
  csi dataSource default defaultMode description devicePath displayName divisor dnsConfig dnsPolicy downwardAPI
  driver drop effect emptyDir enableServiceLinks enum env envFrom exec expirationSeconds failureThreshold fieldName
  fieldPath fieldRef fileKeyRef finally from fsGroup fsGroupChangePolicy fsType generateName gmsaCredentialSpec
  gmsaCredentialSpecName grpc host hostAliases hostIP hostnames hostNetwork hostPath hostPort hostProcess hostUsers
  httpGet httpHeaders image imagePullPolicy imagePullSecrets include initialDelaySeconds input inputs ip items key
  keyPath keyType kind labels labelSelector level lifecycle limits livenessProbe localhostProfile managedBy
  matchExpressions matchLabelKeys matchLabels matrix maxExpirationSeconds maxSkew medium metadata minDomains mode
  mountPath mountPropagation name nameservers namespace nodeAffinity nodeAffinityPolicy nodePublishSecretRef
  nodeSelector nodeSelectorTerms nodeTaintsPolicy onError operator optional options outputs params path
  periodSeconds persistentVolumeClaim pipeline pipelineRef pipelineSpec pipelineTaskName podAffinity podAffinityTerm
  podAntiAffinity podCertificate podTemplate port ports postStart preference
  preferredDuringSchedulingIgnoredDuringExecution prefix preStop priorityClassName privileged procMount projected
  properties protocol readinessProbe readOnly readOnlyRootFilesystem recursiveReadOnly ref request requests
  requiredDuringSchedulingIgnoredDuringExecution resolver resource resourceFieldRef resourceRef resources
  resourceSpec restartPolicy results retries role runAfter runAsGroup runAsNonRoot runAsUser runAsUserName
  runtimeClassName schedulerName scheme script searches seccompProfile seconds secret secretKey secretKeyRef
  secretName secretRef secrets securityContext selector seLinuxOptions service serviceAccountName
  serviceAccountToken sidecarOverrides sidecars sidecarSpecs signerName sizeLimit sleep sources spec startupProbe
  status stderrConfig stdin stdinOnce stdoutConfig stepOverrides steps stepSpecs stepTemplate stopSignal
  storageClassName subPath subPathExpr successThreshold supplementalGroups sysctls targetPath taskPodTemplate
  taskRef taskRunSpecs taskRunTemplate tasks taskServiceAccountName taskSpec tcpSocket terminationGracePeriodSeconds
  terminationMessagePath terminationMessagePolicy timeout timeouts timeoutSeconds tolerations tolerationSeconds
  topologyKey topologySpreadConstraints tty type user userAnnotations value valueFrom values volumeAttributes
  volumeClaimTemplate volumeDevices volumeMode volumeMounts volumeName volumes weight when whenUnsatisfiable
  windowsOptions workingDir workspace workspaces
]])
-- Below these, the keys are the author's own.
local FREE_FORM = tables.set([[
  annotations default labels limits matchLabels nodeSelector options properties requests value volumeAttributes
]])
-- These hold text, so what was typed counts where YAML sees a number or a boolean: `4.10` must not become "4.1".
local TEXT = tables.set([[
  annotations args command default description displayName enum image input key labels name nodeSelector
  pipelineTaskName runAfter script secretName serviceAccountName subPath taskServiceAccountName timeout value values
  workspace
]])
local LISTS_OF_MAPS = tables.set([[
  env finally params sidecarOverrides sidecars stepOverrides steps taskRunSpecs tasks tolerations volumes workspaces
]])
local MAPS = tables.set([[
  annotations labels metadata nodeSelector pipelineRef pipelineSpec podTemplate ref spec stepTemplate taskRef
  taskRunTemplate taskSpec timeouts
]])

-- Tekton's own conversion accepts these in a step or a step template, and drops them.
local DROPPED = tables.set([[
  lifecycle livenessProbe ports readinessProbe startupProbe stdin stdinOnce terminationMessagePath
  terminationMessagePolicy tty
]])

local LONGEST_LIST = 1000

local BY_LOWER_CASE = {}
for name in pairs(KNOWN) do
  BY_LOWER_CASE[name:lower()] = name
end

---@param rt Runtime
---@param key string
---@param value any
---@return string?
local function wrong_shape(rt, key, value)
  if LISTS_OF_MAPS[key] and type(value) == "table" and #value > LONGEST_LIST then
    return ("has more than %d items"):format(LONGEST_LIST)
  end
  if MAPS[key] and not tables.is_map(rt, value) then
    return "must be a map"
  elseif key == "name" and type(value) == "table" then
    return "must be text"
  elseif LISTS_OF_MAPS[key] then
    local fits = rt.json.is_array(value)
    for _, item in ipairs(fits and value or {}) do
      fits = fits
        and tables.is_map(rt, item)
        and (key ~= "params" or (tables.dig(item, "name") or tables.dig(item, "Name")) ~= nil)
    end
    return not fits and "must be a list of maps" .. (key == "params" and ", each with a name" or "") or nil
  end
end

---@param value any
---@return boolean
local function is_all_text(value)
  for _, member in pairs(type(value) == "table" and value or { value }) do
    if type(member) ~= "string" then
      return false
    end
  end
  return true
end

---@class FieldWalk
---@field rt Runtime
---@field as_typed fun(): table
---@field path (string|integer)[] to the node, with the keys as they were written
---@field renamed table<string, true>

---@param walk FieldWalk
---@param node table
---@param parent? string|integer the node's own key
---@return string? problem
local function normalize_node(walk, node, parent)
  local rt, path, renames = walk.rt, walk.path, {}
  rt.yield()
  for _, written in ipairs(tables.sorted_keys(node)) do -- in order, so that a file always gives the same first error
    local value = node[written]
    local key = (KNOWN[written] or type(written) ~= "string") and written or BY_LOWER_CASE[written:lower()] or written
    -- Under `timeouts`, the keys `tasks` and `finally` hold durations, and not the lists that they hold elsewhere.
    local role = parent == "timeouts" and "timeout" or key
    -- The `spec` inside a `taskSpec` belongs to a custom task, whose fields are unknown here.
    local is_foreign = parent == "taskSpec" and key == "spec"
    path[#path + 1] = written
    if value == rt.json.null and type(key) == "string" then
      node[written] = key == "value" and "" or nil -- as in `annotations:` with nothing after it
    elseif TEXT[role] and not is_all_text(value) and not wrong_shape(rt, role, value) then
      node[written] = tables.dig(walk.as_typed(), table.unpack(path)) or value
    elseif not is_foreign then
      local problem = wrong_shape(rt, role, value)
        or (type(value) == "table" and not FREE_FORM[key] and normalize_node(walk, value, key))
      if problem then
        return problem
      end
    end
    path[#path] = nil
    renames[#renames + 1] = key ~= written and { written, key } or nil
  end
  for _, rename in ipairs(renames) do
    local written, key = rename[1], rename[2]
    if node[key] == nil then
      node[key], node[written] = node[written], nil
      walk.renamed[("%s as %s"):format(written, key)] = true
    end
  end
end

---Fixes the case of keys, drops null fields and restores text, in place.
---@param rt Runtime
---@param document table
---@param as_typed fun(): table the same document, with its scalars as they were typed
---@return string[] renamed such as "TaskRef as taskRef"
---@return string? problem a field of the wrong shape
function normalize.fields(rt, document, as_typed)
  local walk = { rt = rt, as_typed = as_typed, path = {}, renamed = {} }
  document.status = nil
  local problem = normalize_node(walk, document)
  local field = ""
  for _, key in ipairs(walk.path) do
    field = field .. (type(key) == "string" and "." .. key or ("[%d]"):format(key - 1))
  end
  return tables.sorted_keys(walk.renamed), problem and field:sub(2) .. " " .. problem
end

---Moves a field, unless the new one is set already.
---@param from table?
---@param old string
---@param new string
---@param into? string a map in `from` that the new field belongs to
local function move(from, old, new, into)
  if not from or from[old] == nil then
    return
  end
  local to = into and tables.ensure(from, into) or from
  if to[new] == nil then
    to[new], from[old] = from[old], nil
  end
end

---@param ref table?
---@param kind string
local function convert_bundle(ref, kind)
  if ref and ref.bundle then
    ref.resolver = "bundles"
    ref.params = {
      { name = "bundle", value = ref.bundle },
      { name = "name", value = ref.name },
      { name = "kind", value = kind },
    }
    ref.bundle, ref.name = nil, nil
  end
end

---@param spec table
local function convert_run(spec)
  move(spec, "serviceAccountName", "serviceAccountName", "taskRunTemplate")
  move(spec, "podTemplate", "podTemplate", "taskRunTemplate")
  move(spec, "timeout", "pipeline", "timeouts")
  convert_bundle(spec.pipelineRef, "pipeline")
  for _, task in ipairs(spec.taskRunSpecs or {}) do
    for _, override in ipairs(tables.concat(task.stepOverrides, task.sidecarOverrides)) do
      move(override, "resources", "computeResources")
    end
    move(task, "taskServiceAccountName", "serviceAccountName")
    move(task, "taskPodTemplate", "podTemplate")
    move(task, "stepOverrides", "stepSpecs")
    move(task, "sidecarOverrides", "sidecarSpecs")
  end
end

---@param spec table a Task's
---@param dropped table<string, true> the fields that were there are added
local function drop_old_step_fields(spec, dropped)
  for _, step in ipairs(tables.concat(spec.steps, { spec.stepTemplate })) do
    for field in pairs(step) do
      if DROPPED[field] or (field == "name" and step == spec.stepTemplate) then
        step[field], dropped[field] = nil, true
      end
    end
  end
end

---Converts in place. A file that says v1 is converted too, since it often keeps an old field.
---@param object table
---@return string? problem
---@return string[]? dropped the fields of steps that v1 does not have
function normalize.to_v1(object)
  if object.kind == "StepAction" then -- it has no v1, and v1alpha1 has the same fields
    object.apiVersion = "tekton.dev/v1beta1"
    return nil
  end
  object.apiVersion = "tekton.dev/v1"
  local found = parts.of(object)
  for _, spec in ipairs(tables.concat(found.runs, found.pipelines, found.pipeline_tasks, found.tasks)) do
    if type(spec.resources) == "table" and next(spec.resources) then
      return "it uses PipelineResources, which Tekton has removed"
    end
    spec.resources = nil
  end
  for _, spec in ipairs(found.runs) do
    convert_run(spec)
    if spec.timeout then
      return "it sets both spec.timeout and spec.timeouts.pipeline"
    end
  end
  for _, task in ipairs(found.pipeline_tasks) do
    convert_bundle(task.taskRef, "task")
    convert_bundle(task.pipelineRef, "pipeline")
  end
  local dropped = {}
  for _, spec in ipairs(found.tasks) do
    drop_old_step_fields(spec, dropped)
    for _, container in ipairs(tables.concat(spec.steps, spec.sidecars, { spec.stepTemplate })) do
      move(container, "resources", "computeResources")
    end
  end
  return nil, next(dropped) and tables.sorted_keys(dropped)
end

return normalize
