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

---Finds the keys with nothing after the colon. One that is written `""` or `null` is meant to be empty.
---@param as_typed any a part of the file, with every scalar as it was typed
---@param decoded any the same part, with null as null
---@param name string
---@param found string[] added to
local function find_blanks(as_typed, decoded, name, found)
  if as_typed == "" and decoded ~= "" then
    table.insert(found, name)
  end
  for _, key in ipairs(type(as_typed) == "table" and tables.sorted_keys(as_typed) or {}) do
    local member = type(key) == "string" and "." .. key or ("[%d]"):format(key - 1)
    find_blanks(as_typed[key], tables.dig(decoded, key), name .. member, found)
  end
end

---A blank is null to Ansible: it passes `is defined`, and as an extra var it beats the playbook's own default.
---@param rt Runtime
---@param attempt Attempt
---@param parameters table<string, any>
---@param content string of their file
local function warn_of_blanks(rt, attempt, parameters, content)
  local decoded, blanks = tables.dig(rt.yaml.decode(content), 1), {}
  for _, name in ipairs(tables.sorted_keys(parameters)) do
    if tables.dig(attempt.spec.values, name) == nil and not tables.find(attempt.spec.valuesFrom, "name", name) then
      find_blanks(parameters[name], tables.dig(decoded, name), name, blanks)
    end
  end
  if blanks[1] then
    local message = "%s has no value for %s. The playbook gets null, and not its own default."
      .. ' Give a value, remove the line, or write "" or null.'
    attempt:warn("BlankParameters", message:format(attempt.spec.parameters, text.listing(blanks, 5)))
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@param path string
---@return boolean
local function has_parameters(rt, attempt, release, path)
  local content = need(release:read(path, "spec.parameters"))
  if content:find("^[\254\255][\254\255]") then -- as PowerShell writes; Ansible crashes on it
    fail(failures.config(path .. " is saved as UTF-16, which Ansible cannot read; save it as UTF-8"))
  elseif content:find("^%$ANSIBLE_VAULT;") then -- only Ansible has the password
    return true
  end
  local parameters = need(inputs.parameters(rt, attempt, release))
  warn_of_blanks(rt, attempt, parameters, content)
  return next(parameters) ~= nil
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
    fail(failures.explain(failures.allow_late(failure), about, "ConfigError", hint))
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
