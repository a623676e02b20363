-- The files of a release that a playbook run uses. They are checked here, so that a typo costs no pod.
local failures = require("lib.failures")
local inputs = require("engines.common.inputs")
local paths = require("lib.paths")
local tables = require("lib.tables")
local text = require("lib.text")

---Paths from the top of the repository. A file that is empty is left out, because Ansible rejects it.
---@class AnsiblePaths
---@field playbook string
---@field directory? string
---@field inventory? string
---@field requirements? string
---@field parameters? string

local layout = {}

---Each tells whether the path is of use, or gives a failure.
---@type table<string, fun(release: Release, path: string, field: string): any, Failure?>
local CHECKS = {
  ansiblePlaybook = function(release, path, field)
    return release:read(path, field)
  end,
  directory = function(release, path, field)
    return release:list(path, field)
  end,
  inventory = function(release, path, field)
    local content, failure = release:read(path, field)
    if failure and failure.kind == "NotAFile" then
      return true
    end
    return content, failure
  end,
  requirements = function(release, path, field)
    local document, failure = release:document(path, field)
    return document and next(document) ~= nil, failure
  end,
}

---Whether the file is in Git LFS and out of the operator's reach. The pod fetches it, and Ansible checks it.
---@param failure Failure?
---@return boolean
local function is_left_to_pod(failure)
  return failure ~= nil and failure.kind == "InLFS"
end

---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@return boolean? of_use
---@return Failure? failure
local function has_parameters(rt, attempt, release)
  local path = text.given(attempt.spec.parameters)
  local content = path and release:read(path, "spec.parameters")
  if content and content:find("^%$ANSIBLE_VAULT;") then -- only Ansible has the password
    return true
  elseif content and content:find("^[\254\255][\254\255]") then -- as PowerShell writes; Ansible crashes on it
    return nil, failures.config(path .. " is saved as UTF-16, which Ansible cannot read; save it as UTF-8")
  end
  local parameters, failure = inputs.parameters(rt, attempt, release)
  if is_left_to_pod(failure) then
    return true
  end
  return parameters and next(parameters) ~= nil, failure
end

---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@return AnsiblePaths? paths
---@return Failure? failure
function layout.check(rt, attempt, release)
  local found = {}
  for _, key in ipairs(tables.sorted_keys(CHECKS)) do
    local path, field = text.given(tables.dig(attempt.spec, "ansible", key)), "spec.ansible." .. key
    if path then
      local of_use, failure = CHECKS[key](release, path, field)
      if failure and not is_left_to_pod(failure) then
        return nil, failure
      end
      found[key] = (of_use or failure) and paths.clean(path, field) or nil
    end
  end
  if not found.ansiblePlaybook then
    return nil, failures.config("spec.ansible.ansiblePlaybook is required")
  end
  local of_use, failure = has_parameters(rt, attempt, release)
  if failure then
    return nil, failure
  end
  found.parameters = of_use and paths.clean(attempt.spec.parameters, "spec.parameters") or nil
  found.playbook, found.ansiblePlaybook = found.ansiblePlaybook, nil
  return found
end

return layout
