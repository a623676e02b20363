-- The Job, and the ConfigMap with its scripts and variables. The scripts are fixed: a tenant's text reaches them
-- only as the value of a variable or the content of a file.
local Output = require("engines.common.output")
local git_url = require("lib.git_url")
local names = require("lib.names")
local results = require("engines.common.results")
local run_access = require("services.run_access")
local ssh = require("engines.ansible.ssh")
local tables = require("lib.tables")

---@class AnsiblePlan
---@field release Release
---@field checkouts Checkout[] the repository's own, then its submodules'
---@field paths AnsiblePaths
---@field image string
---@field variables AnsibleVariables
---@field ssh? SSHSecret
---@field openshift boolean

local pod = {}

pod.CLONER = "git-cloner"

local SCRIPTS = tables.set([[
  setup.sh clone.sh checkout.sh run.sh ssh.sh mask.py masked.py secret_vars.py deployer_fields.py deployer_report.py
]])
local WORKSPACE, FILES = "/workspace", "/deployer"
local USER_OFF_OPENSHIFT = 1001 -- OpenShift assigns one, and rejects any other

---@param checkout Checkout
---@return string url or why it may not be used, which matters only if a file is in LFS
local function lfs_server(checkout)
  return checkout.lfs_url or assert(checkout.lfs_refusal)
end

---A line for each, as checkout.sh reads it. A path with a control character matches no folder, and so fails by name.
---@param checkouts Checkout[]
---@return string
local function submodule_table(checkouts)
  local lines = {}
  for index = 2, #checkouts do
    local checkout = checkouts[index]
    local columns = { checkout.url, checkout.commit, lfs_server(checkout), WORKSPACE .. "/" .. checkout.path }
    for at, column in ipairs(columns) do
      columns[at] = column:gsub("%c", "//")
    end
    lines[#lines + 1] = table.concat(columns, "\t") .. "\n"
  end
  return table.concat(lines)
end

---@param rt Runtime
---@param attempt Attempt
---@param plan AnsiblePlan
---@return Object
local function files(rt, attempt, plan)
  local secret_names = rt.json.array()
  for index, item in ipairs(plan.variables.secrets) do
    secret_names[index] = item.name
  end
  local data = {
    ["fields.json"] = rt.json.encode(plan.variables.fields),
    ["values.json"] = rt.json.encode(plan.variables.values),
    ["resource.json"] = rt.json.encode(plan.variables.resource),
    ["secret-names.json"] = rt.json.encode(secret_names),
    ["results-secret.json"] = rt.json.encode(results.empty_secret(rt, attempt.deployment, attempt.number)),
    submodules = submodule_table(plan.checkouts),
    ["ca.pem"] = plan.release.remote.ca,
    ["tidy.sh"] = asset("engines/common/files/tidy.sh"),
  }
  for script in pairs(SCRIPTS) do
    data[script] = asset("engines/ansible/files/" .. script)
  end
  local name = attempt:unique_name(attempt.name .. "-ansible", rt.json.encode(data))
  return { apiVersion = "v1", kind = "ConfigMap", metadata = { name = name }, data = data, immutable = true }
end

---@param name string
---@param key string
---@return table
local function from_secret(name, key)
  return { secretKeyRef = { name = name, key = key, optional = true } }
end

---Variables in the order of their names. A table is a valueFrom.
---@param values table<string, string|table>
---@param skipped? table[] variables that are set elsewhere
---@return table[]
local function environment(values, skipped)
  local list = {}
  for _, name in ipairs(tables.sorted_keys(values)) do
    local value = values[name]
    if not tables.find(skipped, "name", name) then
      -- The kubelet would expand $(NAME).
      list[#list + 1] = type(value) == "table" and { name = name, valueFrom = value }
        or { name = name, value = (tostring(value):gsub("%$", "$$")) }
    end
  end
  return list
end

---How to reach the outside. spec.ansible.env may set these differently.
---@param rt Runtime
---@param attempt Attempt
---@param plan AnsiblePlan
---@return table<string, string|table>
local function connection(rt, attempt, plan)
  ---@type table<string, any>
  local values = { ANSIBLE_GALAXY_SERVER = attempt.settings.galaxyServer }
  for name, url in pairs(rt.http.proxies()) do
    values[name] = rt.secret.is(url) and from_secret(run_access.PROXY_SECRET, name) or url
    values[name:upper()] = values[name]
  end
  local credential = plan.release.pod_credential
  if credential then
    values.GIT_USERNAME = credential.username_key and from_secret(credential.secret, credential.username_key)
    values.GIT_PAT = from_secret(credential.secret, credential.token_key)
  end
  values.DEPLOYER_GIT_SERVER = (credential or assert(git_url.split(plan.release.remote.url))).server
  values.DEPLOYER_GIT_URL = plan.release.remote.url
  values.DEPLOYER_LFS_SERVER = lfs_server(plan.checkouts[1])
  values.DEPLOYER_COMMIT = plan.release.commit
  return values
end

---Gives each secret variable a copy, from which masked.py learns what to hide. The kubelet fills both from one reading
---of the Secret, so they agree even if it changes, and the operator need not know its keys.
---@param container table edited in place
local function add_copies_to_mask(container)
  local env, env_from = {}, {}
  for index, variable in ipairs(container.env) do
    if tables.dig(variable, "valueFrom", "secretKeyRef") and variable.name ~= "GIT_USERNAME" then
      table.insert(env, { name = "DEPLOYER_MASK_" .. index, valueFrom = variable.valueFrom })
    end
  end
  for index, source in ipairs(container.envFrom or {}) do
    if source.secretRef then
      table.insert(env_from, { prefix = ("DEPLOYER_MASK_FROM_%d_"):format(index), secretRef = source.secretRef })
    end
  end
  container.env = tables.concat(container.env, env)
  container.envFrom = env_from[1] and tables.concat(container.envFrom, env_from) or container.envFrom
end

---@param name string
---@param image string
---@param script string
---@param env? table[]
---@param privileged? boolean
---@return table
local function container(name, image, script, env, privileged)
  return {
    name = name,
    image = image,
    command = { "/bin/sh", FILES .. "/" .. script },
    workingDir = WORKSPACE,
    env = env,
    securityContext = privileged and { privileged = true, runAsUser = 0, runAsNonRoot = false }
      or { allowPrivilegeEscalation = false, capabilities = { drop = { "ALL" } } },
    volumeMounts = {
      { name = "workspace", mountPath = WORKSPACE },
      { name = "scratch", mountPath = "/scratch" },
      { name = "files", mountPath = FILES, readOnly = true },
    },
  }
end

---@param plan AnsiblePlan
---@param config_map string
---@return table[]
local function volumes(plan, config_map)
  local sources = { { configMap = { name = config_map } } }
  for index, item in ipairs(plan.variables.secrets) do
    local items = { { key = item.secret.key, path = "secrets/" .. index } }
    sources[#sources + 1] = { secret = { name = item.secret.name, items = items } }
  end
  if plan.ssh and plan.ssh.has_known_hosts then
    local items = { { key = ssh.KNOWN_HOSTS, path = "known_hosts" } }
    sources[#sources + 1] = { secret = { name = plan.ssh.name, items = items } }
  end
  return {
    { name = "workspace", emptyDir = {} },
    { name = "scratch", emptyDir = {} },
    { name = "files", projected = { sources = sources } },
  }
end

---No image can have an entry for every user id, so the runner gets a copy of its /etc/passwd that ssh.sh can add to.
---The cloner makes the copy, unless it has another image.
---@param cloner table
---@param runner table edited in place
---@return table? copier a further init container
local function give_own_passwd(cloner, runner)
  table.insert(
    runner.volumeMounts,
    { name = "scratch", mountPath = "/etc/passwd", subPath = "passwd", readOnly = true }
  )
  if cloner.image ~= runner.image then
    local command = { "/bin/sh", "-c", "cat /etc/passwd >/scratch/passwd || true" }
    return tables.merge(container("copy-passwd", runner.image, ""), { command = command })
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param plan AnsiblePlan
---@return Object[]
function pod.objects(rt, attempt, plan)
  local wanted, privileged = attempt.spec.ansible or {}, attempt.settings.ansiblePrivileged
  local outside = connection(rt, attempt, plan)
  ---@type table<string, any>
  local own = { DEPLOYER_SSH_KEY = plan.ssh and plan.ssh.has_key and from_secret(plan.ssh.name, ssh.KEY) or nil }
  for key, path in pairs(plan.paths) do
    own["DEPLOYER_" .. key:upper()] = WORKSPACE .. "/" .. path
  end
  local cloner = container(pod.CLONER, attempt.settings.gitImage or plan.image, "clone.sh", environment(outside))
  local env = tables.concat(environment(outside, wanted.env), wanted.env, environment(own))
  local runner = container("ansible-runner", plan.image, "run.sh", env, privileged)
  runner.envFrom = wanted.envFrom
  add_copies_to_mask(cloner)
  add_copies_to_mask(runner)
  local copier = not privileged and give_own_passwd(cloner, runner) or nil -- root has an entry, and may edit the file

  local config_map = files(rt, attempt, plan)
  local labels = { app = "ansible-runner", deployment = names.label_value(rt, attempt.name) }
  local spec = {
    securityContext = {
      runAsNonRoot = true,
      runAsUser = not plan.openshift and USER_OFF_OPENSHIFT or nil,
      runAsGroup = not plan.openshift and 0 or nil,
      seccompProfile = not privileged and { type = "RuntimeDefault" } or nil,
    },
    initContainers = { cloner, copier },
    containers = { runner },
    volumes = volumes(plan, config_map.metadata.name),
  }
  if privileged then -- OpenShift's privileged profile assigns no user, and the image's may be root
    cloner.securityContext.runAsUser, cloner.securityContext.runAsNonRoot = 0, false
  end
  local template = { metadata = { labels = tables.merge(labels) }, spec = spec }
  local metadata = { labels = labels, annotations = { [Output.MASKED] = "true" } }
  return { config_map, { metadata = metadata, spec = { template = template } } }
end

return pod
