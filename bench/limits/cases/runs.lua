-- Deployments that start a run, and the shared Tasks. No Tekton runs and no pod starts, so the cases end the runs.
local Awx = require("spec.support.standins.awx")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local files = require("spec.support.files")
local inputs = require("bench.limits.inputs")
local json = require("spec.support.json")
local noise = require("spec.support.noise")
local shell = require("spec.support.shell")

local KIB, numbered = inputs.KIB, inputs.numbered
local HEADER = "apiVersion: tekton.dev/v1\nkind: %s\nmetadata: {name: %s}\nspec:\n"
local STEP = "{name: step@, image: localhost/none, env: [{name: A, value: a}, {name: B, value: b}], script: echo @}"

local function task(name, steps)
  return HEADER:format("Task", name) .. "  steps:\n" .. numbered(steps, "  - " .. STEP .. "\n")
end

---A Task of that size, with as many steps as fit.
local function task_of_size(name, size)
  return inputs.padded(task(name, math.min(math.floor(size / (#STEP + 10)) - 1, 1000)), size)
end

local function pipeline(tasks, form)
  return HEADER:format("Pipeline", "install") .. "  tasks:\n" .. numbered(tasks, "  - {name: task@, " .. form .. "}\n")
end

---Ends the run, if it starts.
---@param results? table[] of a PipelineRun
local function run_to_end(trial, results)
  local running, refusal = trial:outcome("Running")
  if not running then
    return nil, refusal
  elseif results then
    api.patch_status(
      "PipelineRun",
      trial:site():run(trial.name).metadata.name,
      { results = results },
      trial:site().namespace
    )
  end
  trial:site():finish(trial.name)
  return trial:outcome()
end

local function run_pipeline(trial, text, spec, results)
  trial:deploy(
    { ["pipeline.yaml"] = text or Site.FILES["pipeline.yaml"], ["pipelinerun.yaml"] = Site.FILES["pipelinerun.yaml"] },
    spec
  )
  return run_to_end(trial, results)
end

local function run_playbook(trial, values)
  trial:deploy(nil, { ansible = { ansiblePlaybook = "playbook.yml" }, podTemplate = Site.UNSCHEDULED, values = values })
  return run_to_end(trial)
end

---Lines of base64, as in a bundle of certificates.
local function secret_text(size)
  return shell.run({ "base64", "--wrap=64" }, { stdin = noise(math.floor(size / 8) * 8) }):sub(1, size)
end

---@return table item of valuesFrom
local function from_secret(trial, name, value, is_plain)
  local secret = trial.name .. "-" .. name
  api.create("Secret", secret, { stringData = { value = value } }, trial:site().namespace)
  return { name = name, secretKeyRef = { name = secret, key = "value" }, plainText = is_plain }
end

local function results_of(count, size)
  local results = {}
  for index = 1, count do
    results[index] = { name = ("r%03d"):format(index), value = ("%0" .. size .. "d"):format(index) }
  end
  return results
end

---It has worked if all those results are in status.
local function with_results(count, status, refusal)
  return status and (status.results or {})[("r%03d"):format(count)] and not status.warnings,
    status and json.encode(status.warnings) or refusal
end

local function share_tasks(trial, contents, last_task)
  local site = trial:site()
  local namespaces = { site.namespace }
  for index = 2, 3 do -- each polls the branch, and all start together
    namespaces[index] = site:add_namespace("tenant")
  end
  local url = site:release(trial.name, contents).url
  site:configure({ taskSync = "direct", argoCDRepoURL = url, pipelineNamespaces = table.concat(namespaces, ",") })
  trial:defer(function()
    site:configure({ taskSync = false, argoCDRepoURL = false, pipelineNamespaces = site.namespace })
    for _, namespace in ipairs(namespaces) do
      api.delete("Task", nil, namespace)
    end
  end)
  trial:start()
  local refusal = trial:await("the last Task", function()
    return trial.operator:log():match('level=warn msg="tasks: [^\n]*')
      or api.get("Task", last_task, site.namespace) and ""
  end)
  return refusal == "", refusal
end

return {
  {
    "A Tekton file",
    "1 MiB",
    refusal = "1048576 bytes",
    try = function(trial, size)
      local steps = numbered(10, STEP, ", ")
      local text = pipeline(math.floor(size / (#steps + 50)), "taskSpec: {steps: [" .. steps .. "]}")
      return run_pipeline(trial, inputs.padded(text, size))
    end,
  },
  {
    "A Tekton file",
    "200 objects",
    refusal = "200 objects",
    try = function(trial, count)
      return run_pipeline(
        trial,
        pipeline(count - 1, "taskRef: {name: task@}") .. numbered(count - 1, "---\n" .. task("task@", 40))
      )
    end,
  },
  {
    "A Tekton file",
    "1,000 items in a list",
    refusal = "1000 items",
    try = function(trial, count)
      return run_pipeline(trial, pipeline(count, "taskSpec: {steps: [" .. STEP .. "]}"))
    end,
  },
  {
    "The params of a PipelineRun",
    "1,000",
    refusal = "1000 params",
    try = function(trial, count)
      local declared = "  params:\n" .. numbered(1000, "  - {name: p@}\n")
      return run_pipeline(
        trial,
        Site.FILES["pipeline.yaml"] .. declared,
        { values = json.decode("{" .. numbered(count, '"p@":"v@"', ",") .. "}") }
      )
    end,
  },
  {
    "A Secret's value for Tekton",
    "128 KiB",
    refusal = "128 KiB",
    margin = 0.001,
    try = function(trial, size)
      return run_pipeline(trial, nil, { valuesFrom = { from_secret(trial, "a", secret_text(size)) } })
    end,
  },
  {
    "The Secrets of a run",
    "2 MiB",
    refusal = "2 MiB",
    margin = 0.01,
    try = function(trial, size)
      local sources = {}
      for index = 1, 20 do
        sources[index] = from_secret(trial, "s" .. index, secret_text(math.floor(size / 20) + 8 * index))
      end
      return with_results(10, run_pipeline(trial, nil, { valuesFrom = sources }, results_of(10, 40)))
    end,
  },
  {
    "The Secrets of a run",
    "the first 256",
    refusal = "not hidden",
    try = function(trial, count)
      local volumes = {}
      for index = 1, count do
        local source = from_secret(trial, ("%03d"):format(index), ("hidden-%03d-value"):format(index))
        volumes[index] = ("{name: v%d, secret: {secretName: %s}}"):format(index, source.secretKeyRef.name)
      end
      local text = pipeline(1, ("taskSpec: {steps: [%s], volumes: [%s]}"):format(STEP, table.concat(volumes, ", ")))
      local status =
        assert(run_pipeline(trial, text, nil, { { name = "a", value = ("hidden-%03d-value"):format(count) } }))
      return status.results.a == "<redacted>", "the last is not hidden"
    end,
  },
  {
    "The results of a run",
    "16 KiB",
    shape = "300 beside a CA bundle",
    refusal = "16384 bytes",
    margin = 0.03,
    try = function(trial, size)
      local bundle = from_secret(trial, "ca", secret_text(220000), true)
      local text = Site.FILES["pipeline.yaml"] .. "  params: [{name: ca}]\n"
      return with_results(
        300,
        run_pipeline(trial, text, { valuesFrom = { bundle } }, results_of(300, math.floor(size / 300) - #'r001""'))
      )
    end,
  },
  {
    "A Deployment's spec",
    "32 levels",
    refusal = "32 deep",
    try = function(trial, levels)
      return run_playbook(trial, json.decode(('{"a":'):rep(levels - 1) .. "1" .. ("}"):rep(levels - 1)))
    end,
  },
  {
    "A Deployment's spec",
    "100,000 values",
    refusal = "100000 values",
    margin = 0.001,
    try = function(trial, count)
      return run_playbook(trial, { numbers = json.decode("[" .. ("1"):rep(count, ",") .. "]") })
    end,
  },
  {
    "The variables of a playbook",
    "1 MiB",
    refusal = "1048576 bytes",
    margin = 0.05,
    try = function(trial, size)
      return run_playbook(trial, { text = ("x"):rep(math.floor(size / 4)) })
    end,
  },
  {
    "A folder of manifests",
    "16 MiB of Tasks",
    refusal = "16 MiB",
    try = function(trial, size)
      local contents = {}
      for index = 1, 160 do
        local name = ("task%03d"):format(index)
        contents["tasks/" .. name .. ".yaml"] =
          task_of_size(name, math.floor(size / 160) + (index == 1 and size % 160 or 0))
      end
      return share_tasks(trial, contents, "task160")
    end,
  },
  {
    "A folder of manifests",
    "20,000 entries",
    shape = "of shared Tasks",
    refusal = "20000 files and folders",
    try = function(trial, count)
      local contents = { ["tasks/z.yaml"] = task("last", 1), ["tasks/README"] = count % 2 == 0 and "" or nil }
      for index = 1, math.floor((count - 1) / 2) do
        contents[("tasks/%d/a.yaml"):format(index)] = "# " .. index
      end
      return share_tasks(trial, contents, "last")
    end,
  },
  {
    "A reply from AWX",
    "16 MiB of job output",
    refusal = "16 MiB",
    try = function(trial, size)
      local awx, site = Awx.start(), trial:site()
      trial:defer(function()
        awx:stop()
      end)
      local data = { host = awx.url, token = Awx.TOKEN, ["ca.crt"] = files.read(awx.ca_file) }
      api.create("Secret", trial.name, { stringData = data }, site.namespace)
      local organization = awx:create("organizations", { name = "Ops" }).id
      local template = { name = "site", playbook = "site.yml" }
      template.project = awx:create("projects", { name = "app", organization = organization }).id
      template.inventory = awx:create("inventories", { name = "lab", organization = organization }).id
      awx:create("job_templates", template)
      trial:deploy(nil, { repoName = false, release = false, awx = { secret = trial.name, jobTemplate = "site" } })
      local job = trial:await("the job", function()
        return site:get(trial.name).status.run.id
      end)
      local output = ("ok: [web] => (item=some package)\n")
        :rep(math.floor(size / 32))
        :sub(1, size - #"\nfatal: the end") .. "\nfatal: the end"
      awx:set_job(job, { status = "failed", stdout = output })
      local diagnostic = trial:outcome("Failed").diagnostics[1]
      return (diagnostic.logTail or ""):find("fatal: the end", 1, true), diagnostic.message
    end,
  },
  {
    "A message or a hint",
    "2 KiB",
    refusal = "cut to the limit",
    margin = 0.05,
    try = function(trial, size)
      trial:start(('return { admit = function() return { deny = ("x"):rep(%d) } end }'):format(size))
      trial:deploy()
      return inputs.kept(trial:outcome("Failed").message, ("x"):rep(size), 2 * KIB)
    end,
  },
  {
    "An Event or a warning",
    "1 KiB",
    refusal = "cut to the limit",
    margin = 0.05,
    try = function(trial, size)
      trial:start(('return { admit = function() return { warn = ("x"):rep(%d) } end }'):format(size))
      trial:deploy()
      local warning = trial:outcome("Running").warnings[1]
      local is_whole, fate = inputs.kept(warning.message, ("x"):rep(size), KIB)
      assert(is_whole == inputs.kept(trial:site():event(trial.name, warning.reason).message, ("x"):rep(size), KIB))
      return is_whole, fate
    end,
  },
}
