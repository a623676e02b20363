-- Checks the files and the SSH Secret that a playbook run uses, so that a typo fails before any pod starts.
local failures = require("lib.failures")
local inputs = require("engines.common.inputs")
local paths = require("lib.paths")
local secrets = require("services.secrets")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local fail, need, try = step.fail, step.need, step.try

---Paths from the top of the repository. An empty file is left out, because Ansible rejects it.
---@class AnsiblePaths
---@field playbook string
---@field directory? string
---@field inventory? string
---@field requirements? string
---@field parameters? string

---@class SSHSecret
---@field name string
---@field has_key boolean
---@field has_known_hosts boolean

local preflight = {}

-- Each ends the step if the path is wrong, and returns false if the file is empty.
---@type table<string, fun(release: Release, path: string, field: string): any>
local CHECKS = {
  ansiblePlaybook = function(release, path, field)
    return need(release:read(path, field))
  end,
  directory = function(release, path, field)
    return need(release:list(path, field))
  end,
  inventory = function(release, path, field)
    local content, failure = release:read(path, field)
    return (failure and failure.kind == "NotAFile") or need(content, failure) -- it may be a folder
  end,
  requirements = function(release, path, field)
    return next(need(release:document(path, field))) ~= nil
  end,
}

---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@param path string
---@return boolean
local function has_parameters(rt, attempt, release, path)
  local content = need(release:read(path, "spec.parameters"))
  if content:find("^[\254\255][\254\255]") then -- as PowerShell writes; Ansible crashes on it
    fail(failures.config(path .. " is saved as UTF-16, which Ansible cannot read; save it as UTF-8"))
  end
  local is_encrypted = content:find("^%$ANSIBLE_VAULT;") ~= nil -- only Ansible has the password
  return is_encrypted or next(need(inputs.parameters(rt, attempt, release))) ~= nil
end

---A file in Git LFS that the operator cannot reach passes: the pod fetches it, and Ansible checks it.
---@param path string
---@param field string
---@param is_usable any what the check returned
---@param failure Failure? what ended it
---@return string? path nothing if the file is empty
local function usable_path(path, field, is_usable, failure)
  local is_in_lfs = failure and failure.kind == "InLFS"
  return (is_in_lfs or need(is_usable, failure)) and paths.clean(path, field) or nil
end

---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@return AnsiblePaths
function preflight.paths(rt, attempt, release)
  local found = {}
  for _, key in ipairs(tables.sorted_keys(CHECKS)) do
    local path, field = text.given(tables.dig(attempt.spec, "ansible", key)), "spec.ansible." .. key
    found[key] = path and usable_path(path, field, try(CHECKS[key], release, path, field))
  end
  if not found.ansiblePlaybook then
    fail(failures.config("spec.ansible.ansiblePlaybook is required"))
  end
  found.playbook, found.ansiblePlaybook = found.ansiblePlaybook, nil
  local path = text.given(attempt.spec.parameters)
  found.parameters = path and usable_path(path, "spec.parameters", try(has_parameters, rt, attempt, release, path))
  return found
end

---Reads spec.ansible.sshSecret as the run's account, so that a Deployment gains no right through the operator.
---@param rt Runtime
---@param attempt Attempt
---@return SSHSecret? secret nothing if the spec names none
function preflight.ssh_secret(rt, attempt)
  local name, account = text.given(tables.dig(attempt.spec, "ansible", "sshSecret")), attempt:account()
  if not name then
    return nil
  end
  local about = "spec.ansible.sshSecret " .. name
  local secret, failure = rt.kube.as(attempt.namespace, account).get(secrets.ref(attempt.namespace, name))
  if failure then
    local hint = ("The Secret must exist, and service account %s needs the right to get it."):format(account)
    fail(failures.explain(failure, about, "ConfigError", hint))
  end
  local key = secrets.trimmed(rt, secrets.value(rt, secret, "ssh-privatekey"))
  local known_hosts = secrets.trimmed(rt, secrets.value(rt, secret, "known_hosts"))
  if not (key or known_hosts) then
    fail(failures.config(about .. " has neither ssh-privatekey nor known_hosts"))
  elseif key and not rt.secret.reveal(key):find("PRIVATE KEY-----", 1, true) then
    fail(failures.config(about .. ": ssh-privatekey is not a private key in OpenSSH or PEM form"))
  end
  return { name = name, has_key = key ~= nil, has_known_hosts = known_hosts ~= nil }
end

return preflight
