-- Checks a Deployment's spec. `problems` repeats the CRD's CEL rules, for `render` and the mock, which have no API
-- server. `beyond_schema` finds what those rules let through.
local git_url = require("lib.git_url")
local names = require("lib.names")
local quantity = require("lib.quantity")
local tables = require("lib.tables")
local text = require("lib.text")

local validation = {}

local DEEPEST, MOST_VALUES = 32, 100000
local TIMEOUT_UNITS = tables.set("ms s m h")
local CHART_SCHEMES = tables.set("https http oci")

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
  { rule = PATH, "manifests", "path" },
  { rule = PATH, "helm", "path" },
}

---@param spec table
---@return string?
local function playbook_of(spec)
  return text.given(tables.dig(spec, "ansible", "ansiblePlaybook"))
end

---@param spec table
---@return integer
local function count_engines(spec)
  local count = 0
  for _ in pairs({ (next(spec.tekton or {})), playbook_of(spec), spec.manifests, spec.helm, spec.awx }) do
    count = count + 1
  end
  return count
end

---@param value string
---@return boolean
local function is_timeout(value)
  local rest = value:gsub("(%d+)%.?%d*(%a+)", function(whole, unit)
    return #whole <= 6 and TIMEOUT_UNITS[unit] and "" or nil
  end)
  return value ~= "" and rest == "" and not value:find("%.%a")
end

---@param timeout string?
---@param path string
---@param problems string[]
local function check_timeout(timeout, path, problems)
  if timeout and not is_timeout(timeout) then
    table.insert(problems, path .. ".timeout must be a duration such as 90m or 1h30m")
  end
end

-- For each field that is a name: the characters besides lower-case letters and digits.
local OPERATOR_NAMES =
  { package = ".-", catalog = ".-", installerServiceAccount = ".-", namespace = "-", catalogNamespace = "-" }
local HELM_NAMES = { releaseName = ".-", namespace = "-" }

---@param object table
---@param fields table<string, string>
---@param path string
---@param problems string[]
local function check_names(object, fields, path, problems)
  for _, field in ipairs(tables.sorted_keys(fields)) do
    local name = text.given(object[field])
    if name and (name:find("[^%l%d" .. fields[field] .. "]") or not names.is_valid(name)) then
      table.insert(problems, ("%s.%s must be a name in lower case, such as cert-manager"):format(path, field))
    end
  end
end

---@param operator table
---@param path string
---@param problems string[]
local function check_operator(operator, path, problems)
  check_names(operator, OPERATOR_NAMES, path, problems)
  if text.given(operator.desiredCSV) and text.given(operator.version) then
    table.insert(problems, path .. " may have only one of desiredCSV and version")
  end
  if text.given(operator.catalogImage) and operator.olm == "v0" then
    table.insert(problems, path .. " has a catalogImage, which needs OLM v1")
  end
  check_timeout(operator.timeout, path, problems)
end

---@param spec table
---@return boolean
local function has_only_operators(spec)
  return tables.dig(spec, "operators", 1) ~= nil and not (git_url.named_by(spec) or text.given(spec.release))
end

---@param spec table
---@param path string
---@param problems string[]
local function check_repository(spec, path, problems)
  if spec.repoURL and not git_url.parse(spec.repoURL) then
    table.insert(problems, ("%s.repoURL %s"):format(path, git_url.EXPECTED))
  end
  if spec.repoURL and text.given(spec.repoName) then
    table.insert(problems, path .. " may have only one of repoName and repoURL")
  end
end

---@param name string?
---@param path string
---@param problems string[]
local function check_secret_name(name, path, problems)
  if text.given(name) and not names.is_valid(name) then
    table.insert(problems, path .. " must be the name of a Secret in the same namespace")
  end
end

---@param helm table
---@param path string
---@param problems string[]
local function check_helm(helm, path, problems)
  local chart, repository = helm.chart, helm.repository
  if (helm.path == nil) == (chart == nil) then
    table.insert(problems, path .. " needs one of path and chart")
  end
  if chart and (chart:find("^oci://") == nil) == (repository == nil) then
    table.insert(problems, path .. " needs a repository for a chart's name, and none for an oci:// reference")
  end
  if helm.version and not chart then
    table.insert(problems, path .. " has a version, which needs chart")
  end
  if chart and not (chart:find("^oci://[%w_][%w_.:/-]*$") or chart:find("^[%w_][%w_.-]*$")) then
    table.insert(problems, path .. ".chart must be a chart's name or an oci:// reference")
  end
  if repository and not CHART_SCHEMES[repository:match("^(%l+)://[%w_[][%w_.:/~%%+[%]-]*$")] then
    local expected = "an https://, http:// or oci:// URL with no user, query or space"
    table.insert(problems, ("%s.repository must be %s"):format(path, expected))
  end
  check_names(helm, HELM_NAMES, path, problems)
  check_secret_name(helm.secret, path .. ".secret", problems)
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
  check_repository(spec, path, problems)
  check_secret_name(spec.gitSecret, path .. ".gitSecret", problems)
  check_secret_name(tables.dig(spec, "ansible", "sshSecret"), path .. ".ansible.sshSecret", problems)
  if not text.given(spec.engine) and count_engines(spec) > 1 then
    local choice = "tekton, ansible.ansiblePlaybook, manifests, helm and awx"
    table.insert(problems, ("%s selects more than one engine; set engine, or only one of %s"):format(path, choice))
  end
  if spec.helm then
    check_helm(spec.helm, path .. ".helm", problems)
  end
  if spec.awx and (spec.awx.jobTemplate == nil) == (spec.awx.workflowTemplate == nil) then
    table.insert(problems, path .. ".awx needs one of jobTemplate and workflowTemplate")
  end
  check_timeout(spec.timeout, path, problems)
  if spec.updates and spec.updates.interval and not is_timeout(spec.updates.interval) then
    table.insert(problems, path .. ".updates.interval must be a duration such as 90m or 1h30m")
  end
  for index, operator in ipairs(spec.operators or {}) do
    check_operator(operator, ("%s.operators[%d]"):format(path, index - 1), problems)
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
  local repository, release = git_url.named_by(post) or tables.dig(post, "helm", "chart"), text.given(post.release)
  if text.given(post.engine) or post.awx or has_only_operators(post) or (repository and release) then
    return false
  end
  local content = text.given(post.parameters) or playbook_of(post) or post.tekton or post.values or post.valuesFrom
  local ansible = post.ansible or {}
  local means = post.serviceAccountName or post.podTemplate or ansible.image or text.given(ansible.requirements)
  return (repository or release or content or post.gitSecret or post.manifests or post.helm or means) ~= nil
end

---@param spec table one that fits the structure of the schema
---@return string[] problems
function validation.problems(spec)
  local problems = {}
  local needs_repository = not (text.given(spec.engine) or spec.awx or has_only_operators(spec))
  if needs_repository and not (git_url.named_by(spec) or tables.dig(spec, "helm", "chart")) then
    table.insert(
      problems,
      "spec.repoName is required unless repoURL, helm.chart, engine or awx is set, or operators alone"
    )
  end
  if needs_repository and not text.given(spec.release) then
    table.insert(problems, "spec.release is required unless engine or awx is set, or operators alone")
  end
  check_run(spec, "spec", problems)
  if spec.postDeployment then
    check_run(spec.postDeployment, "spec.postDeployment", problems)
    if is_incomplete(spec.postDeployment) then
      table.insert(
        problems,
        "spec.postDeployment needs repoName, repoURL or helm.chart and release, or engine, awx or operators, or must be left out"
      )
    end
  end
  return problems
end

---Finds a value that the runtime may not have read as written: it gives null for what is nested very deep, and U+FFFD
---for a NUL in a key.
---@param node any
---@param path string
---@param depth integer
---@return string?
local function unreadable(node, path, depth)
  for _, key in ipairs(type(node) == "table" and tables.sorted_keys(node) or {}) do
    local inner = depth < 2 and ("%s.%s"):format(path, key) or path
    local problem = (depth > DEEPEST and ("%s is nested more than %d deep"):format(path, DEEPEST))
      or (tostring(key):find("\239\191\189", 1, true) and path .. " has a name with a NUL or another broken character")
      or unreadable(node[key], inner, depth + 1)
    if problem then
      return problem
    end
  end
end

---@param resources table?
---@return string?
local function bad_quantity(resources)
  for _, bound in ipairs({ "requests", "limits" }) do
    local amounts = tables.dig(resources, bound)
    for _, name in ipairs(type(amounts) == "table" and tables.sorted_keys(amounts) or {}) do
      if not quantity.parse(amounts[name]) then
        return ("spec.podTemplate.resources.%s.%s must be a quantity such as 500m or 2Gi"):format(bound, name)
      end
    end
  end
end

---@param node table
---@param room integer
---@return integer room what is left after its values; it stops counting below 0
local function room_after(node, room)
  for _, member in pairs(node) do
    room = type(member) == "table" and room_after(member, room - 1) or room - 1
    if room < 0 then
      break
    end
  end
  return room
end

---Whether a reconcile would run out of processor time on it. The API server stores such a spec all the same.
---@param spec table
---@return boolean
function validation.is_too_large(spec)
  return room_after(spec, MOST_VALUES) < 0
end

---A fault that the CRD lets through, in a field of no one engine. `Engine.validate` checks the others.
---@param spec table
---@return string?
function validation.beyond_schema(spec)
  return (validation.is_too_large(spec) and ("spec has more than %d values"):format(MOST_VALUES))
    or unreadable(spec, "spec", 1)
    or bad_quantity(tables.dig(spec, "podTemplate", "resources"))
end

return validation
