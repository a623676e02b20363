-- An init container that checks out a Deployment's release, for an engine whose run is a Job. It has the repository's
-- CA and credentials and the operator's proxy, and it fetches submodules and files in LFS. The scripts are fixed: a
-- tenant's text reaches them only as the value of a variable or the content of a file.
local environment = require("engines.common.environment")
local pods = require("engines.common.pods")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")

local check, fail, need = step.check, step.fail, step.need

---@class CheckoutOptions
---@field image? string one with git and sh, for a site with no `gitImage` (the setting `ansibleRunnerImage`)
---@field suffix? string of the ConfigMap's name, after the Deployment's (-checkout)
---@field files? table<string, string> more files for the ConfigMap, which is the pod's volume `files`

local checkout = {}

---The name of the init container.
checkout.CONTAINER = "git-cloner"

---Where each container finds the release.
checkout.WORKSPACE = "/workspace"

local SCRIPTS = { "checkout.sh", "clone.sh", "mask.py", "masked.py", "setup.sh", "tidy.sh" }

---@param repository Checkout
---@return string url or why it may not be used, which matters only if a file is in LFS
local function lfs_server(repository)
  return repository.lfs_url or assert(repository.lfs_refusal)
end

---A line for each submodule, for checkout.sh. A path with a control character is changed to match no folder, so that
---its checkout fails with the submodule's name.
---@param checkouts Checkout[]
---@return string
local function submodule_table(checkouts)
  local lines = {}
  for index = 2, #checkouts do
    local submodule = checkouts[index]
    local columns =
      { submodule.url, submodule.commit, lfs_server(submodule), checkout.WORKSPACE .. "/" .. submodule.path }
    for at, column in ipairs(columns) do
      columns[at] = column:gsub("%c", "//")
    end
    lines[#lines + 1] = table.concat(columns, "\t") .. "\n"
  end
  return table.concat(lines)
end

---@return table security_context of a container, as the Pod Security level `restricted` demands it
local function unprivileged()
  return { allowPrivilegeEscalation = false, capabilities = { drop = { "ALL" } } }
end

---Root owns an emptyDir, and Git refuses a repository that another user owns. This variable is how `git -c` passes
---settings on, and it leaves GIT_CONFIG_COUNT to the container.
---@param container table edited in place
local function trust_workspace(container)
  local variable = { GIT_CONFIG_PARAMETERS = ("'safe.directory=%s'"):format(checkout.WORKSPACE) }
  container.env = tables.concat(container.env, environment.list(variable, container.env))
end

---Gives a pod the release at `/workspace` in each of its containers. It adds the init container `git-cloner` before the
---pod's own, and the volumes `workspace`, `scratch` and `files`. No other container gets the credentials. A pod with
---no `securityContext` is made to pass the Pod Security level `restricted`, so it does not run as root.
---@param rt Runtime
---@param attempt Attempt
---@param pod table a pod's spec, edited in place
---@param options? CheckoutOptions
---@return Object? config_map to create before the Job
---@return Failure? failure
checkout.add = step.public(function(rt, attempt, pod, options)
  options = options or {}
  local image = attempt.settings.gitImage or options.image or attempt.settings.ansibleRunnerImage
  if not image then
    fail(settings.fault(rt, "gitImage is not set, and the checkout needs an image with git and sh"))
  end
  local release = need(attempt:release())
  local checkouts = need(release:checkouts())
  check(release:check_clone())

  local data = tables.merge(options.files, { submodules = submodule_table(checkouts), ["ca.pem"] = release.remote.ca })
  for _, script in ipairs(SCRIPTS) do
    data[script] = asset("engines/common/files/" .. script)
  end
  local name = attempt:unique_name(attempt.name .. (options.suffix or "-checkout"), rt.json.encode(data))

  local variables = tables.merge(environment.for_git(rt, release), { DEPLOYER_LFS_SERVER = lfs_server(checkouts[1]) })
  local cloner = {
    name = checkout.CONTAINER,
    image = image,
    command = { "/bin/sh", "/deployer/clone.sh" },
    workingDir = checkout.WORKSPACE,
    env = environment.list(variables),
    securityContext = unprivileged(),
    volumeMounts = {
      { name = "scratch", mountPath = "/scratch" },
      { name = "files", mountPath = "/deployer", readOnly = true },
    },
  }
  environment.add_copies_to_mask(cloner)
  for _, container in ipairs(tables.concat(pod.initContainers, pod.containers)) do
    trust_workspace(container)
    container.securityContext = container.securityContext or (not pod.securityContext and unprivileged() or nil)
  end
  pod.securityContext = pod.securityContext
    or tables.merge(pods.as_non_root(rt), { seccompProfile = { type = "RuntimeDefault" } })
  pod.initContainers = tables.concat({ cloner }, pod.initContainers)
  for _, container in ipairs(tables.concat(pod.initContainers, pod.containers)) do
    local workspace = { name = "workspace", mountPath = checkout.WORKSPACE }
    container.volumeMounts = tables.concat({ workspace }, container.volumeMounts)
  end
  pod.volumes = tables.concat(pod.volumes, {
    { name = "workspace", emptyDir = {} },
    { name = "scratch", emptyDir = {} },
    { name = "files", projected = { sources = { { configMap = { name = name } } } } },
  })
  return { apiVersion = "v1", kind = "ConfigMap", metadata = { name = name }, data = data, immutable = true }
end)

return checkout
