-- Real TechZone files. No Tekton controller runs here, so none of their scripts does.
local Site = require("spec.support.site")
local api = require("spec.support.api")
local files = require("spec.support.files")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local NO_PIPELINE = [[
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {name: run}
spec: {pipelineSpec: {tasks: [{name: a, taskRef: {name: a}}]}}
]]

-- kubectl reads the files, so that nothing of ours shapes what is expected.
local function objects_in(path)
  local text = kubectl.run({ "patch", "--local", "--type=merge", "--patch={}", "--output=json", "--filename", path })
  return json.decode("[" .. text:gsub("\n}\n{", "},{") .. "]")
end

-- Every scalar by its path, whatever the case of the keys and the version's name for resources.
local function leaves(value, path, found)
  found = found or {}
  if type(value) ~= "table" then
    value = type(value) == "string" and value:gsub("\n$", "") or value -- kubectl adds one where a file ends without
    found[path:lower():gsub("computeresources", "resources")] = value
  else
    for key, member in pairs(value) do
      leaves(member, (path or "") .. "." .. key, found)
    end
  end
  return found
end

needs.describe({ "cluster", "shared" }, "real Tekton content", function()
  local site, runs, definitions

  local function definition_for(run)
    for _, definition in ipairs(definitions) do
      local is_beside = definition.path:match(".*/") == run.path:match(".*/")
      if is_beside and definition.kind == "Pipeline" and definition.metadata.name == run.spec.pipelineRef.name then
        return definition
      end
    end
  end

  lazy_setup(function()
    site, runs, definitions = Site.start(), {}, {}
    local root, contents = os.getenv("DEPLOYER_SHARED") .. "/content", { ["no-pipeline.yaml"] = NO_PIPELINE }
    for path in shell.run({ "find", root, "-name", "*.yaml", "-printf", "%P\n" }):gmatch("[^\n]+") do
      contents[path] = files.read(root .. "/" .. path)
      for _, object in ipairs(objects_in(root .. "/" .. path)) do
        object.path = path
        table.insert(object.kind == "PipelineRun" and runs or definitions, object)
      end
    end
    site:release("content", contents)

    local deployed = {} -- by the path of the definitions
    for index, run in ipairs(runs) do
      run.deployment, run.pipeline = "run-" .. index, run.spec.pipelineRef and definition_for(run)
      if run.spec.pipelineRef and not run.pipeline then
        api.create("Pipeline", run.spec.pipelineRef.name, { spec = { description = "elsewhere" } }, site.namespace)
      end
      local tekton = { pipelineRun = run.path, pipeline = run.pipeline and run.pipeline.path }
      site:deploy(run.deployment, { repoName = "content", tekton = tekton })
      deployed[tekton.pipeline or run.path] = run.deployment
    end
    for index, definition in ipairs(definitions) do
      if not deployed[definition.path] then
        deployed[definition.path] = "definition-" .. index
        local tekton = { pipelineRun = "no-pipeline.yaml", pipeline = definition.path }
        site:deploy(deployed[definition.path], { repoName = "content", tekton = tekton })
      end
      definition.deployment = deployed[definition.path]
    end
  end)
  lazy_teardown(function()
    site:stop()
  end)

  local function owned_by(deployment, kind)
    return api.list(kind, site.namespace, "labelSelector=techzone.ibm.com/deployment=" .. deployment)
  end

  it("launches every PipelineRun with its params, account, pod template and time-out", function()
    assert.equal(35, #runs)
    for _, run in ipairs(runs) do
      local written, made = run.spec, site:run(run.deployment).spec
      local template = written.taskRunTemplate or written
      assert.same(written.params, made.params, run.path)
      assert.same(written.workspaces, made.workspaces, run.path)
      assert.equal(template.serviceAccountName or "pipeline", made.taskRunTemplate.serviceAccountName, run.path)
      assert.same(template.podTemplate, made.taskRunTemplate.podTemplate, run.path)
      assert.same(written.timeout and { pipeline = written.timeout } or written.timeouts, made.timeouts, run.path)
      assert.same(leaves(written.pipelineSpec or {}), leaves(made.pipelineSpec or {}), run.path)
      if written.pipelineRef then
        local own = run.pipeline and owned_by(run.deployment, "Pipeline")[1]
        assert.equal(own and own.metadata.name or written.pipelineRef.name, made.pipelineRef.name, run.path)
      end
    end
  end)

  it("creates every Pipeline and Task with nothing lost or changed, but for the names of its own Tasks", function()
    assert.equal(34, #definitions)
    for _, definition in ipairs(definitions) do
      site:run(definition.deployment)
      local new_names, made = {}, nil
      for _, task in ipairs(owned_by(definition.deployment, "Task")) do
        new_names[task.metadata.name:match("(.*)%-")] = task.metadata.name
        made = task.metadata.name == new_names[definition.metadata.name] and task or made
      end
      made = definition.kind == "Pipeline" and owned_by(definition.deployment, "Pipeline")[1] or made
      local expected = leaves(definition.spec)
      for path, value in pairs(expected) do
        expected[path] = path:find("%.taskref%.name$") and new_names[value] or value
      end
      assert.same(expected, leaves(made.spec), definition.path)
    end
  end)
end)
