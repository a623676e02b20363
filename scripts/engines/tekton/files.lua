-- Reads a release's Tekton files into v1 objects.
local convert = require("engines.tekton.convert")
local failures = require("lib.failures")
local fields = require("engines.tekton.fields")
local names = require("lib.names")
local paths = require("lib.paths")
local tables = require("lib.tables")
local text = require("lib.text")

---@class TektonContent
---@field run Object
---@field run_path string
---@field definitions Object[] the Pipelines, Tasks and StepActions
---@field digest string of the files
---@field old_names? table<Object, string> what the files call each definition, once it has been renamed
---@field missing? Failure the default pipeline file does not exist

local files = {}

-- The operator creates these under its own identity, so it creates nothing else.
local KINDS = tables.set("Pipeline PipelineRun Task StepAction")
local VERSIONS = tables.set("tekton.dev/v1 tekton.dev/v1beta1")
local LARGEST_FILE, MOST_OBJECTS = 1024 * 1024, 200 -- the largest real file has 80 KB
local APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

---@param document table
---@return boolean?
local function is_served(document)
  return KINDS[document.kind]
    and (
      VERSIONS[document.apiVersion] or (document.kind == "StepAction" and document.apiVersion == "tekton.dev/v1alpha1")
    )
end

---@param rt Runtime
---@param attempt Attempt
---@param path string
---@param document table
---@param as_typed fun(): table the same document, with its scalars as they were typed
---@return Object? object
---@return string? problem
local function adopt(rt, attempt, path, document, as_typed)
  local mended, problem = fields.mend(rt, document, as_typed)
  local metadata = type(document.metadata) == "table" and document.metadata or {}
  local title = ("%s %s"):format(document.kind, metadata.name or metadata.generateName or "")
  if not document.apiVersion then
    problem = "it has no apiVersion"
  elseif not is_served(document) then
    problem = ("it is %s, but only Pipeline, PipelineRun, Task and StepAction of tekton.dev/v1 or v1beta1 are created"):format(
      document.apiVersion
    )
  elseif not document.spec then
    problem = "it has no spec"
  elseif document.kind ~= "PipelineRun" and not text.given(metadata.name) then
    problem = "it has no metadata.name"
  elseif document.kind ~= "PipelineRun" and not names.is_valid(metadata.name) then
    problem = "metadata.name " .. names.RULE
  end
  local dropped
  if not problem then
    problem, dropped = convert.to_v1(document)
  end
  if problem then
    return nil, ("%s: %s"):format(text.trim(title), problem)
  elseif dropped then
    attempt:warn(
      "FieldsDropped",
      ("%s: %s: Tekton ignores a step's %s"):format(path, title, table.concat(dropped, ", "))
    )
  end
  if #mended > 0 then
    attempt:warn("KeyCase", ("%s: %s: read %s"):format(path, title, table.concat(mended, ", ")))
  end
  local annotations = tables.merge(metadata.annotations)
  annotations[APPLIED] = nil
  local object = {
    apiVersion = document.apiVersion,
    kind = document.kind,
    metadata = { name = metadata.name, labels = metadata.labels, annotations = annotations },
    spec = document.spec,
  }
  attempt.titles[object] = ("%s from %s"):format(text.trim(title), path)
  return object
end

---The documents of a file, with the items of a List in its place.
---@param rt Runtime
---@param content string
---@param as_typed? boolean
---@return any[]? documents
---@return Failure? failure
local function documents_of(rt, content, as_typed)
  local documents, failure = rt.yaml.decode(content, { as_typed = as_typed })
  local flat = {}
  for _, document in ipairs(documents or {}) do
    local items = tables.dig(document, "kind") == "List" and tables.dig(document, "items")
    items = type(items) == "table" and items or { document }
    table.move(items, 1, #items, #flat + 1, flat)
  end
  return documents and flat, failure
end

---@param rt Runtime
---@param attempt Attempt
---@param path string
---@param content string
---@return Object[]? objects
---@return Failure? failure
function files.parse(rt, attempt, path, content)
  local hint = failures.MEND_THE_FILE
  if #content > LARGEST_FILE then
    return nil, failures.config(("%s is larger than %d bytes"):format(path, LARGEST_FILE), hint)
  end
  local documents, failure = documents_of(rt, content)
  if not documents then
    return nil, failures.explain(failure, path, "ConfigError", hint)
  elseif #documents > MOST_OBJECTS then
    return nil, failures.config(("%s has more than %d objects"):format(path, MOST_OBJECTS), hint)
  end
  local objects, typed = {}, nil
  for index, document in ipairs(documents) do
    if type(document) ~= "table" or rt.json.is_array(document) or not (document.kind or document.Kind) then
      return nil,
        failures.config(("%s: document %d is not a Kubernetes object: it has no kind"):format(path, index), hint)
    end
    local object, problem = adopt(rt, attempt, path, document, function()
      typed = typed or assert(documents_of(rt, content, true))
      return typed[index]
    end)
    if not object then
      return nil, failures.config(("%s: %s"):format(path, problem), hint)
    end
    objects[index] = object
  end
  return objects
end

-- The last two files that were parsed, by the field that named them. A burst is mostly of one release.
---@type table<string, { path: string, content: string, objects: Object[], notes: table }>
local last_parsed = {}
local LARGEST_KEPT = 256 * 1024

---@param rt Runtime
---@param attempt Attempt
---@param path string
---@param field string
---@param content string
---@return Object[]? objects
---@return Failure? failure
local function parse_once(rt, attempt, path, field, content)
  local parsed = last_parsed[field]
  if not (parsed and parsed.path == path and parsed.content == content) then
    local notes = setmetatable({ titles = {}, warnings = {} }, { __index = attempt })
    local objects, failure = files.parse(rt, notes, path, content)
    if not objects then
      return nil, failure
    end
    parsed = { path = path, content = content, objects = objects, notes = setmetatable(notes, nil) }
    last_parsed[field] = #content <= LARGEST_KEPT and parsed or nil
  end
  for _, warning in ipairs(parsed.notes.warnings) do
    attempt:warn(warning.reason, warning.message)
  end
  local copies = {}
  for index, object in ipairs(parsed.objects) do
    copies[index] = tables.copy(rt, object)
    attempt.titles[copies[index]] = parsed.notes.titles[object]
  end
  return copies
end

---@param attempt Attempt
---@param content TektonContent
---@param path string
---@param objects Object[]
---@return Failure?
local function sort_in(attempt, content, path, objects)
  for _, object in ipairs(objects) do
    if object.kind ~= "PipelineRun" then
      for _, other in ipairs(content.definitions) do
        if other.kind == object.kind and other.metadata.name == object.metadata.name then
          return failures.config(("%s: %s %s is defined twice"):format(path, object.kind, object.metadata.name))
        end
      end
      content.definitions[#content.definitions + 1] = object
    elseif path ~= content.run_path then
      attempt:warn("RunIgnored", ("%s: its PipelineRun is ignored; the one in %s runs"):format(path, content.run_path))
    elseif content.run then
      return failures.config(path .. " has more than one PipelineRun", "A Deployment starts one run: keep one.")
    else
      content.run = object
    end
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@return TektonContent? content
---@return Failure? failure
function files.read(rt, attempt, release)
  local wanted = attempt.spec.tekton or {}
  local run_path = text.given(wanted.pipelineRun) or "pipelinerun.yaml"
  local pipeline_path = text.given(wanted.pipeline) or "pipeline.yaml"
  local sources = { { run_path, "spec.tekton.pipelineRun" } }
  if paths.clean(pipeline_path, "") ~= paths.clean(run_path, "") then
    sources[2] = { pipeline_path, "spec.tekton.pipeline", optional = not text.given(wanted.pipeline) }
  end

  local content = { run_path = run_path, definitions = {}, digest = "" }
  for _, source in ipairs(sources) do
    local bytes, failure = release:read(source[1], source[2])
    local objects
    if bytes then
      content.digest = content.digest .. rt.hash.sha256(bytes)
      objects, failure = parse_once(rt, attempt, source[1], source[2], bytes)
      failure = failure or sort_in(attempt, content, source[1], assert(objects))
    end
    if failure and source.optional and failure.kind == "NoSuchFile" then
      content.missing = failure
    elseif failure then
      return nil, failure
    elseif not content.run then
      return nil, failures.config(run_path .. " has no PipelineRun")
    end
  end
  return content
end

return files
