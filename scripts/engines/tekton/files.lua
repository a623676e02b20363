-- Reads a release's Tekton files into v1 objects.
local failures = require("lib.failures")
local names = require("lib.names")
local normalize = require("engines.tekton.normalize")
local parts = require("engines.tekton.parts")
local paths = require("lib.paths")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local fail, need = step.fail, step.need

---@class TektonContent
---@field run Object
---@field run_path string
---@field definitions Object[] the Pipelines, Tasks and StepActions
---@field old_names? table<Object, string> what the files call each definition, once it has been renamed
---@field missing? Failure the default pipeline file does not exist

---@class TektonFile
---@field objects Object[]
---@field titles table<Object, string> what to call each in a message
---@field warnings { reason: string, message: string }[]

local files = {}

-- The operator creates these under its own identity, so it creates nothing else.
local KINDS = tables.set("Pipeline PipelineRun Task StepAction")
local VERSIONS = tables.set("tekton.dev/v1 tekton.dev/v1beta1")
local LARGEST_FILE, MOST_OBJECTS = 1024 * 1024, 200 -- the largest real file has 80 KB
local LARGEST_MEMO, MEMO_SECONDS = 256 * 1024, 600
local APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

---@param message string
local function reject(message)
  fail(failures.config(message, failures.FIX_THE_FILE))
end

---@param document table
---@param name any
---@return string? problem why it cannot be created
local function refusal(document, name)
  local is_old_step_action = document.kind == "StepAction" and document.apiVersion == "tekton.dev/v1alpha1"
  if not document.apiVersion then
    return "it has no apiVersion"
  elseif not (KINDS[document.kind] and (VERSIONS[document.apiVersion] or is_old_step_action)) then
    local message =
      "it is %s, but only Pipeline, PipelineRun, Task and StepAction of tekton.dev/v1 or v1beta1 are created"
    return message:format(document.apiVersion)
  elseif not document.spec then
    return "it has no spec"
  elseif document.kind ~= "PipelineRun" and not names.is_valid(name) then
    return text.given(name) and "metadata.name " .. names.RULE or "it has no metadata.name"
  end
end

---Turns a document into a v1 object, and adds it to the file's.
---@param rt Runtime
---@param file TektonFile
---@param path string
---@param document table
---@param as_typed fun(): table the same document, with its scalars as they were typed
local function add_object(rt, file, path, document, as_typed)
  local renamed, problem = normalize.fields(rt, document, as_typed)
  local metadata = type(document.metadata) == "table" and document.metadata or {}
  local title = text.trim(("%s %s"):format(document.kind, metadata.name or metadata.generateName or ""))
  local dropped
  problem = refusal(document, metadata.name) or problem
  if not problem then
    problem, dropped = normalize.to_v1(document)
  end
  if problem then
    reject(("%s: %s: %s"):format(path, title, problem))
  end
  if dropped then
    local message = ("%s: %s: Tekton ignores a step's %s"):format(path, title, table.concat(dropped, ", "))
    table.insert(file.warnings, { reason = "FieldsDropped", message = message })
  end
  if renamed[1] then
    local message = ("%s: %s: read %s"):format(path, title, table.concat(renamed, ", "))
    table.insert(file.warnings, { reason = "KeyCase", message = message })
  end

  local annotations = tables.merge(metadata.annotations)
  annotations[APPLIED] = nil
  local object = {
    apiVersion = document.apiVersion,
    kind = document.kind,
    metadata = { name = metadata.name, labels = metadata.labels, annotations = annotations },
    spec = document.spec,
  }
  table.insert(file.objects, object)
  file.titles[object] = ("%s from %s"):format(title, path)
end

---The documents of a file, with each List replaced by its items.
---@param rt Runtime
---@param path string
---@param content string
---@param as_typed? boolean
---@return any[]
local function documents_of(rt, path, content, as_typed)
  local documents, failure = rt.yaml.decode(content, { as_typed = as_typed })
  local flat = {}
  for _, document in
    ipairs(need(documents, failure and failures.explain(failure, path, "ConfigError", failures.FIX_THE_FILE)))
  do
    local items = tables.dig(document, "kind") == "List" and tables.dig(document, "items")
    items = type(items) == "table" and items or { document }
    table.move(items, 1, #items, #flat + 1, flat)
  end
  return flat
end

---@param rt Runtime
---@param path string
---@param content string
---@return TektonFile? file
---@return Failure? failure
files.parse = step.public(function(rt, path, content)
  if #content > LARGEST_FILE then
    reject(("%s is larger than %d bytes"):format(path, LARGEST_FILE))
  end
  local documents = documents_of(rt, path, content)
  if #documents > MOST_OBJECTS then
    reject(("%s has more than %d objects"):format(path, MOST_OBJECTS))
  end
  local file, typed = { objects = {}, titles = {}, warnings = {} }, nil
  for index, document in ipairs(documents) do
    if not (tables.is_map(rt, document) and (document.kind or document.Kind)) then
      reject(("%s: document %d is not a Kubernetes object: it has no kind"):format(path, index))
    end
    add_object(rt, file, path, document, function()
      typed = typed or documents_of(rt, path, content, true)
      return typed[index]
    end)
  end
  return file
end)

---Parses a file. The last result for each field of the spec is kept in a memo, since a burst of Deployments mostly runs
---one release.
---@param rt Runtime
---@param path string
---@param field string
---@param bytes string
---@return TektonFile file shared with other reconciles, so it must not be edited
local function parse_once(rt, path, field, bytes)
  local key = "tekton file " .. field
  local last = rt.memo.get(key)
  if not (last and last.path == path and last.bytes == bytes) then
    last = { path = path, bytes = bytes, file = need(files.parse(rt, path, bytes)) }
    rt.memo.set(key, #bytes <= LARGEST_MEMO and last or nil, MEMO_SECONDS)
  end
  return last.file
end

---@param rt Runtime
---@param attempt Attempt
---@param content TektonContent edited in place
---@param path string
---@param file TektonFile
local function add_file(rt, attempt, content, path, file)
  for _, warning in ipairs(file.warnings) do
    attempt:warn(warning.reason, warning.message)
  end
  for _, parsed in ipairs(file.objects) do
    rt.yield()
    local object = tables.copy(rt, parsed)
    attempt.titles[object] = file.titles[parsed]
    if object.kind ~= "PipelineRun" then
      if parts.find(content.definitions, object.kind, object.metadata.name) then
        fail(failures.config(("%s: %s %s is defined twice"):format(path, object.kind, object.metadata.name)))
      end
      table.insert(content.definitions, object)
    elseif path ~= content.run_path then
      attempt:warn("RunIgnored", ("%s: its PipelineRun is ignored; the one in %s runs"):format(path, content.run_path))
    elseif content.run then
      fail(failures.config(path .. " has more than one PipelineRun", "A Deployment starts one run: keep one."))
    else
      content.run = object
    end
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@return TektonContent
function files.read(rt, attempt, release)
  local wanted = attempt.spec.tekton or {}
  local run_path = text.given(wanted.pipelineRun) or "pipelinerun.yaml"
  local pipeline_path = text.given(wanted.pipeline) or "pipeline.yaml"
  local content = { run_path = run_path, definitions = {} }
  ---@param path string
  ---@param field string
  local function read(path, field)
    add_file(rt, attempt, content, path, parse_once(rt, path, field, need(release:read(path, field))))
  end

  read(run_path, "spec.tekton.pipelineRun")
  if not content.run then
    fail(failures.config(run_path .. " has no PipelineRun"))
  end
  if paths.clean(pipeline_path, "") ~= paths.clean(run_path, "") then
    content.missing = step.failure_of(read, pipeline_path, "spec.tekton.pipeline")
    if content.missing and (content.missing.kind ~= "NoSuchFile" or text.given(wanted.pipeline)) then
      fail(content.missing)
    end
  end
  return content
end

return files
