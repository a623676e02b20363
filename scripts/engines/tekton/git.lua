-- Gives spec.gitSecret to Git in every step, whichever Task the step is from.
--
-- Tekton's own mechanism needs a typed Secret that the account lists, and cannot pass a CA. A variable would show
-- the token in any step that prints its environment, and Git reads a CA only from a file. A pod template cannot mount
-- files, with one exception: where a pod has a volume named kube-api-access-*, Kubernetes mounts it in place of the one
-- that it would make for the account's token. So this is that volume, with a folder added.
local git_url = require("lib.git_url")
local tables = require("lib.tables")
local text = require("lib.text")

local git = {}

local VOLUME_PREFIX = "kube-api-access-"
local FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount/git"

---What Kubernetes and OpenShift put into the volume.
---@return table
local function account_volume()
  local namespace = { path = "namespace", fieldRef = { apiVersion = "v1", fieldPath = "metadata.namespace" } }
  local service_ca = { { key = "service-ca.crt", path = "service-ca.crt" } }
  local sources = {
    { serviceAccountToken = { path = "token", expirationSeconds = 3607 } },
    { configMap = { name = "kube-root-ca.crt", items = { { key = "ca.crt", path = "ca.crt" } } } },
    { downwardAPI = { items = { namespace } } },
    { configMap = { name = "openshift-service-ca.crt", items = service_ca, optional = true } },
  }
  return { name = VOLUME_PREFIX .. "git", projected = { sources = sources } }
end

---A Git configuration that applies to the repository's server alone, and the files that it names. The empty `helper`
---turns off earlier helpers, which would offer another token or store this one.
---@param release Release
---@return table<string, string> files
local function files_for(release)
  local server, files = assert(git_url.split(release.remote.url)).server, { config = "" }
  if release.pod_credential then
    files.config = ('[credential "%s"]\nhelper =\nhelper = !sh %s/git-credential.sh\n'):format(server, FOLDER)
    files["git-credential.sh"] = asset("engines/tekton/git-credential.sh")
    files["tidy.sh"] = asset("engines/common/files/tidy.sh")
  end
  if release.own_roots then
    files.config = files.config .. ('[http "%s"]\nsslCAInfo = %s/ca.pem\n'):format(server, FOLDER)
    files["ca.pem"] = release.remote.ca
  end
  return files
end

---@param config_map Object
---@param credential PodCredential?
---@return table[] sources of a projected volume
local function sources_for(config_map, credential)
  local files = {}
  for index, name in ipairs(tables.sorted_keys(config_map.data)) do
    files[index] = { key = name, path = "git/" .. name }
  end
  local sources = { { configMap = { name = config_map.metadata.name, items = files } } }
  if credential then
    local keys = { { key = credential.token_key, path = "git/token" } }
    keys[2] = credential.username_key and { key = credential.username_key, path = "git/username" }
    sources[2] = { secret = { name = credential.secret, items = keys, optional = true } }
  end
  return sources
end

---@param template table a pod template, edited in place
---@param sources table[]
local function mount(template, sources)
  local volume
  for _, own in ipairs(template.volumes or {}) do
    volume = volume or (own.projected and tostring(own.name):sub(1, #VOLUME_PREFIX) == VOLUME_PREFIX and own)
  end
  if not volume then
    volume = account_volume()
    template.volumes = tables.concat(template.volumes, { volume })
  end
  volume.projected.sources = tables.concat(volume.projected.sources, sources)

  -- Unlike GIT_CONFIG_COUNT, this displaces nothing that a step sets, and every version of Git reads it.
  local include = ("'include.path=%s/config'"):format(FOLDER)
  local variable = tables.find(template.env, "name", "GIT_CONFIG_PARAMETERS")
  if variable and text.given(variable.value) then
    variable.value = variable.value .. " " .. include
  else
    template.env = tables.concat(template.env, { { name = "GIT_CONFIG_PARAMETERS", value = include } })
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param run_template table the run's taskRunTemplate
---@return boolean
local function mounts_account_token(rt, attempt, run_template)
  local mounts = run_template.podTemplate.automountServiceAccountToken
  if mounts == nil then
    local name = run_template.serviceAccountName
    local account =
      rt.kube.get({ apiVersion = "v1", kind = "ServiceAccount", namespace = attempt.namespace, name = name })
    mounts = account and account.automountServiceAccountToken
  end
  return mounts ~= false
end

---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@param spec table the run's, edited in place
---@return Object? config_map to create before the run
function git.configure(rt, attempt, release, spec)
  if not text.given(attempt.spec.gitSecret) then
    return nil
  end
  local files, credential = files_for(release), release.pod_credential
  if credential then
    -- The account that the PipelineRun file names may have no right to the Secret, so the spec's account reads it.
    local source = { name = credential.secret, key = credential.token_key, account = attempt:account() }
    attempt:use_secret(source, release.remote.password)
  end
  local name = attempt:unique_name(attempt.name .. "-git", rt.json.encode(files))
  local config_map =
    { apiVersion = "v1", kind = "ConfigMap", metadata = { name = name }, data = files, immutable = true }
  mount(tables.ensure(spec.taskRunTemplate, "podTemplate"), sources_for(config_map, credential))
  if not mounts_account_token(rt, attempt, spec.taskRunTemplate) then
    attempt:warn("GitSecretUnused", "The steps do not get spec.gitSecret: automountServiceAccountToken is false.")
  end
  return config_map
end

return git
