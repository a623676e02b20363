-- What a run needs in its namespace: the `pipeline` account, and the Git token in a Secret that the account lists.
local credentials = require("credentials")
local failures = require("lib.failures")
local git_secret = require("services.git_secret")
local names = require("lib.names")
local secrets = require("services.secrets")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local need, optional = step.need, step.optional

local run_access = {}

run_access.ACCOUNT = "pipeline"
run_access.GIT_SECRET = "github-ibm-pat"
run_access.PROXY_SECRET = "itz-deployer-proxy"

local GIT_SERVER = "tekton.dev/git-0"

---The watches of the account and its Secrets. They select by name, so that the operator never lists anyone's Secrets.
---@param wake? fun(rt: Runtime, object: Object): ObjectKey[]?
---@return Watch[]
function run_access.watches(wake)
  return {
    { apiVersion = "v1", kind = "ServiceAccount", name = run_access.ACCOUNT, keep = { "secrets" }, wake = wake },
    { apiVersion = "v1", kind = "Secret", name = run_access.GIT_SECRET, wake = wake },
    { apiVersion = "v1", kind = "Secret", name = run_access.PROXY_SECRET, wake = wake },
  }
end

---@param globs string[]
---@param namespace string
---@return boolean
local function is_among(globs, namespace)
  for _, glob in ipairs(globs) do
    if text.matches_glob(namespace, glob) then
      return true
    end
  end
  return false
end

---@param settings Settings
---@param namespace string
---@return boolean
function run_access.covers(settings, namespace)
  return is_among(settings.pipelineNamespaces, namespace)
end

---Whether the operator reads with the site's token for the namespace's Deployments.
---@param settings Settings
---@param namespace string
---@return boolean
function run_access.may_use_token(settings, namespace)
  return is_among(settings.credentialNamespaces, namespace)
end

---Whether the namespace gets a copy of the site's token, which everyone who may edit there can read.
---@param settings Settings
---@param namespace string
---@return boolean
function run_access.gets_token(settings, namespace)
  return run_access.covers(settings, namespace) and run_access.may_use_token(settings, namespace)
end

---@param secret Object?
---@return boolean
local function is_ours(secret)
  return tables.dig(secret, "metadata", "labels", names.MANAGED_BY) == names.OPERATOR
end

---A Secret with a token that somebody else has put where the copy would be. It is never overwritten. The Go operator's
---copy has no label, and is known by its namespace and user name.
---@param rt Runtime
---@param namespace string
---@param gets_copy boolean the Go operator's copy is about to become ours
---@return Object?
function run_access.own_token(rt, namespace, gets_copy)
  local secret = rt.kube.cached(secrets.ref(namespace, run_access.GIT_SECRET))
  local stored = secret and not is_ours(secret) and git_secret.credential(rt, secret) or {}
  local is_inherited = gets_copy
    and namespace == "default"
    and stored.token_key == "password"
    and stored.username == git_secret.DEFAULT_USER
  return stored.token and not is_inherited and secret or nil
end

---The scheme and host that the token is good for.
---@param settings Settings
---@return string?
function run_access.git_server(settings)
  return settings.gitBaseURL and settings.gitBaseURL:match("^https?://[^/]+")
end

---@param rt Runtime
---@param ref ObjectRef
---@param secret_type string
---@param values table<string, string|Secret>
---@param annotations? table<string, string>
local function keep_secret(rt, ref, secret_type, values, annotations)
  local existing, data = rt.kube.cached(ref), {}
  if existing and existing.type ~= secret_type then
    local message = "Secret %s is of type %s, which cannot be changed to %s: delete it, and it is made anew"
    step.fail(failures.config(message:format(ref.name, existing.type, secret_type)))
  end
  -- A copy that has lost its labels is written again, or it would never be revoked, or removed with the operator.
  local current = is_ours(existing) and tables.dig(existing, "metadata", "labels", names.INSTALL) == rt.namespace
  for key, value in pairs(values) do
    data[key] = rt.hash.base64(value)
    local stored = tables.dig(existing, "data", key)
    current = current and stored ~= nil and rt.secret.reveal(stored) == rt.secret.reveal(data[key])
  end
  for key, value in pairs(annotations or {}) do
    current = current and tables.dig(existing, "metadata", "annotations", key) == value
  end
  if current then
    return
  end
  need(rt.kube.apply({
    apiVersion = "v1",
    kind = "Secret",
    metadata = {
      namespace = ref.namespace,
      name = ref.name,
      labels = { [names.MANAGED_BY] = names.OPERATOR, [names.INSTALL] = rt.namespace },
      annotations = annotations,
    },
    type = secret_type,
    data = data,
  }, { force = true }))
end

---@param rt Runtime
---@param namespace string
---@param listed table[]? the Secrets that it must list
local function keep_account(rt, namespace, listed)
  local ref = { apiVersion = "v1", kind = "ServiceAccount", namespace = namespace, name = run_access.ACCOUNT }
  local account, failure = rt.kube.cached(ref)
  if failures.is_absence(failure) then
    local metadata = { namespace = namespace, name = ref.name }
    account, failure = rt.kube.create({ apiVersion = "v1", kind = ref.kind, metadata = metadata, secrets = listed })
    if failure and failure.kind == "AlreadyExists" then
      account, failure = rt.kube.get(ref)
    end
  end
  account = need(account, failure)
  if listed and not tables.find(account.secrets, "name", listed[1].name) then
    need(rt.kube.patch(ref, { secrets = listed }, { strategic = true })) -- a strategic patch keeps the others
  end
end

---@param rt Runtime
---@param ref ObjectRef
local function delete_if_ours(rt, ref)
  local secret = rt.kube.cached(ref)
  if secret and is_ours(secret) then
    optional(rt.kube.delete(secret))
  end
end

---@param rt Runtime
---@param namespace string
local function keep_proxy_passwords(rt, namespace)
  local hidden = {}
  for name, url in pairs(rt.http.proxies()) do
    hidden[name] = rt.secret.is(url) and url or nil
  end
  local ref = secrets.ref(namespace, run_access.PROXY_SECRET)
  if not next(hidden) then
    return delete_if_ours(rt, ref)
  end
  keep_secret(rt, ref, "Opaque", hidden)
end

---Where the copy's name is that of the Secret which the token is read from, that Secret only gets Tekton's annotation.
---Writing the cached token into it would undo a rotation.
---@param rt Runtime
---@param ref ObjectRef
---@param server string
local function annotate_source(rt, ref, server)
  local secret = rt.kube.cached(ref)
  if secret and (is_ours(secret) or tables.dig(secret, "metadata", "annotations", GIT_SERVER) ~= server) then
    local labels = is_ours(secret) and { [names.MANAGED_BY] = rt.json.null, [names.INSTALL] = rt.json.null } or nil
    need(rt.kube.patch(ref, { metadata = { labels = labels, annotations = { [GIT_SERVER] = server } } }))
  end
end

---@param rt Runtime
---@param settings Settings
---@param ref ObjectRef
---@param credential Credential
local function keep_token(rt, settings, ref, credential)
  local server = run_access.git_server(settings)
  local source = settings.credentialProvider == "secret" and settings.gitSecret
  local is_due = settings.credentialProvider ~= "none" and run_access.may_use_token(settings, assert(ref.namespace))
  if not (server and is_due) then
    delete_if_ours(rt, ref)
  elseif credential.token and source and tables.equal(secrets.named_by(rt, source), ref) then
    annotate_source(rt, ref, server)
  elseif credential.token and not run_access.own_token(rt, assert(ref.namespace), true) then
    local values = { username = credential.username, password = credential.token }
    keep_secret(rt, ref, "kubernetes.io/basic-auth", values, { [GIT_SERVER] = server })
  end
end

---Puts the account and the Secrets in a namespace. It writes only what differs.
---@param rt Runtime
---@param settings Settings
---@param namespace string one that the settings cover
---@param credential Credential
function run_access.grant(rt, settings, namespace, credential)
  local has_token = run_access.git_server(settings) and credential.token and run_access.gets_token(settings, namespace)
  local ref = secrets.ref(namespace, run_access.GIT_SECRET)
  local failure = step.failure_of(function()
    keep_token(rt, settings, ref, credential)
    keep_proxy_passwords(rt, namespace)
    keep_account(rt, namespace, has_token and { { name = ref.name } } or nil)
  end)
  step.check(failure and failures.explain(failure, "cannot prepare namespace " .. namespace, "CredentialError"))
end

---Grants just before a run, so that the run does not depend on how soon the bootstrap gets to its namespace.
---@param rt Runtime
---@param settings Settings
---@param deployment Deployment
function run_access.prepare(rt, settings, deployment)
  local namespace = deployment.metadata.namespace
  if run_access.covers(settings, namespace) then
    local needs_token = run_access.may_use_token(settings, namespace) and not text.given(deployment.spec.gitSecret)
    run_access.grant(rt, settings, namespace, needs_token and need(credentials.get(rt, settings)) or {})
  end
end

---Deletes the Secrets that `grant` made. The account may be in use, and stays.
---@param rt Runtime
---@param namespace string
function run_access.revoke(rt, namespace)
  delete_if_ours(rt, secrets.ref(namespace, run_access.GIT_SECRET))
  delete_if_ours(rt, secrets.ref(namespace, run_access.PROXY_SECRET))
end

return run_access
