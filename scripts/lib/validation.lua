-- The CEL rules of the Deployment CRD that apply on creation, for where there is no API server to apply them.
local tables = require("lib.tables")
local text = require("lib.text")

local validation = {}

---@param value string
---@param patterns string[]
---@return boolean
local function matches_any(value, patterns)
  for _, pattern in ipairs(patterns) do
    if ("/" .. value .. "/"):find(pattern) then
      return true
    end
  end
  return false
end

-- The patterns see the value between two slashes.
local REPOSITORY = {
  longest = 255,
  refused = { "[^%w._/-]", "/%.?%.?/" },
  message = "must be a name or owner/name, of at most 255 letters, digits, dots, dashes and underscores",
}
local REF = {
  longest = 255,
  refused = { "[%c ~^:?*[\\]", "%.%.", "@{", "/[./]", "%.lock/", "%./$", "^/@/$" },
  message = "must be a Git tag, branch, ref or commit id of at most 255 characters",
}
local PATH = {
  longest = 1024,
  refused = { "/%.%./", "%c" },
  message = "must be a path in the repository of at most 1024 characters, with no .. step or control character",
}

local FIELDS = {
  { rule = REPOSITORY, "repoName" },
  { rule = REF, "release" },
  { rule = PATH, "parameters" },
  { rule = PATH, "ansible", "ansiblePlaybook" },
  { rule = PATH, "ansible", "requirements" },
  { rule = PATH, "ansible", "inventory" },
  { rule = PATH, "ansible", "directory" },
  { rule = PATH, "tekton", "pipeline" },
  { rule = PATH, "tekton", "pipelineRun" },
}

---@param spec table
---@return string?
local function playbook_of(spec)
  return text.given(tables.dig(spec, "ansible", "ansiblePlaybook"))
end

---@param spec table a spec, or its postDeployment
---@param path string
---@param problems string[]
local function check_run(spec, path, problems)
  for _, field in ipairs(FIELDS) do
    local rule, value = field.rule, text.given(tables.dig(spec, table.unpack(field)))
    if value and ((utf8.len(value) or #value) > rule.longest or matches_any(value, rule.refused)) then
      table.insert(problems, ("%s.%s %s"):format(path, table.concat(field, "."), rule.message))
    end
  end
  if not text.given(spec.engine) and next(spec.tekton or {}) and playbook_of(spec) then
    table.insert(
      problems,
      path .. " selects more than one engine; set engine, or only one of tekton and ansible.ansiblePlaybook"
    )
  end
  for index, source in ipairs(spec.valuesFrom or {}) do
    if (source.secretKeyRef == nil) == (source.configMapKeyRef == nil) then
      table.insert(
        problems,
        ("%s.valuesFrom[%d] needs one of secretKeyRef and configMapKeyRef"):format(path, index - 1)
      )
    end
  end
end

---@param post table
---@return boolean
local function is_incomplete(post)
  local repository, release = text.given(post.repoName), text.given(post.release)
  if text.given(post.engine) or (repository and release) then
    return false
  end
  local content = text.given(post.parameters) or playbook_of(post) or post.tekton or post.values or post.valuesFrom
  return (repository or release or content) ~= nil
end

---@param spec table one that fits the structure of the schema
---@return string[] problems
function validation.problems(spec)
  local problems = {}
  for _, field in ipairs({ "repoName", "release" }) do
    if not (text.given(spec[field]) or text.given(spec.engine)) then
      table.insert(problems, ("spec.%s is required unless engine is set"):format(field))
    end
  end
  check_run(spec, "spec", problems)
  if spec.postDeployment then
    check_run(spec.postDeployment, "spec.postDeployment", problems)
    if is_incomplete(spec.postDeployment) then
      table.insert(problems, "spec.postDeployment needs repoName and release, or engine, or must be left out")
    end
  end
  return problems
end

return validation
