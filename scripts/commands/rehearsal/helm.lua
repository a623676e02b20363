-- The change of a Helm release's manifest, from `helm` on the user's machine: what it has stored, and what it renders in
-- a dry run. Each text of the plan is the value of a flag or follows `--`, so none can be taken for a flag.
local changes = require("commands.rehearsal.changes")
local requests = require("commands.rehearsal.requests")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local helm = {}

---The plan of the Job, with the content of its `parameters`.
---@class HelmJob: HelmPlan
---@field values? table
---@field url? string of the Git repository
---@field commit? string

local SHORTEST_SECRET = 8 -- a chart's Secret also has user names and ports

---@param job HelmJob
---@param why string
local function give_up(job, why)
  step.fail(
    requests.unknown(("the manifest of Helm release %s/%s"):format(job.release.namespace, job.release.name), why)
  )
end

---@param console Console
---@param job HelmJob
---@param flags any[]
---@param ... string the arguments
---@return string output
local function run(console, job, flags, ...)
  local choice = console.kubeconfig
  if choice.cluster or choice.user then
    give_up(job, "helm has no --cluster or --user; use --context")
  end
  local words = tables.concat(
    flags,
    { choice.path and "--kubeconfig=" .. choice.path },
    { choice.context and "--kube-context=" .. choice.context },
    { "--namespace=" .. job.release.namespace, "--", ... }
  )
  local result, failure = console.run("helm", table.unpack(words))
  if not (result and result.succeeded) then
    give_up(job, result and text.trim(result.errors) or "it needs helm on PATH: " .. assert(failure).message)
  end
  return assert(result).output
end

---@param rehearsal Rehearsal
---@param job HelmJob
---@return string chart
---@return string[] flags
local function locate_chart(rehearsal, job)
  local chart = assert(job.chart)
  if chart.path then
    local folder = rehearsal.checkouts:at(assert(job.url), assert(job.commit))
    local _, failure = rehearsal.console.list(chart.path, folder or "")
    if not folder or (failure and failure.kind ~= "NotAFolder") then
      give_up(job, ("name a checkout of the commit %s with --repo"):format(job.commit))
    end
    return ((folder .. "/" .. chart.path):gsub("^[^/]", "./%0")), {}
  end
  local name, flags = assert(chart.name), { "--version=" .. chart.version }
  if not (chart.repository or ""):find("^https?://") then
    name = chart.repository and chart.repository:gsub("/$", "") .. "/" .. name or name
    if not name:find("^oci://") then
      give_up(job, name .. " is in no repository")
    end
    return name, flags
  end
  return name, tables.concat(flags, { "--repo=" .. chart.repository })
end

---@param node any
---@param plain string
---@param secrets any[] gets each text that is not in `plain`
local function note_unexplained(node, plain, secrets)
  for _, member in pairs(type(node) == "table" and node or {}) do
    note_unexplained(member, plain, secrets)
  end
  secrets[#secrets + 1] = type(node) == "string" and not plain:find(node, 1, true) and node or nil
end

---Helm does not keep where a value came from, and the Secret that it came from may have changed or gone. So each counts
---as a secret, unless a spec or its `parameters` shows it.
---@param rehearsal Rehearsal
---@param new Rehearsed
---@param old? Rehearsed
---@param revision? integer by default the newest
---@return string manifest
local function stored(rehearsal, new, old, revision)
  local rt, job, plain = rehearsal.rt, assert(new.helm), {}
  for _, source in ipairs({ job, old and old.helm }) do
    note_unexplained({ source.values, source.parameters }, "", plain)
    for _, item in ipairs(source.references or {}) do
      plain[#plain + 1] = not item.secret and item.value or nil
    end
  end
  local flag = revision and ("--revision=%d"):format(revision)
  local values = run(rehearsal.console, job, { "get", "values", "--output=json", flag }, job.release.name)
  note_unexplained(step.need(rt.json.decode(values)), table.concat(plain, "\n"), new.secrets)
  return run(rehearsal.console, job, { "get", "manifest", flag }, job.release.name)
end

---@param rehearsal Rehearsal
---@param job HelmJob
---@return string manifest
local function rendered(rehearsal, job)
  local rt, console, name = rehearsal.rt, rehearsal.console, job.release.name
  local chart, flags = locate_chart(rehearsal, job)
  flags = tables.concat({ "upgrade", "--install", "--reset-values", "--dry-run=server", "--output=json" }, flags)
  flags[#flags + 1] = job.parameters and { "--values=", job.parameters } or nil
  table.insert(flags, { "--values=", rt.json.encode(job.values or {}) })
  for _, item in ipairs(job.references or {}) do
    local escaped = item.name:gsub("\\?.", { [","] = "\\,", ["="] = "\\=", ["\\"] = "\\\\" })
    table.insert(flags, { "--set-file=" .. escaped .. "=", item.value })
  end
  return step.need(rt.json.decode(run(console, job, flags, name, chart))).manifest or ""
end

---The values of its Secrets become known as secrets, since a chart may repeat them elsewhere.
---@param rt Runtime
---@param manifest string
---@return Object[]
local function objects_in(rt, manifest)
  local objects, failure = rt.yaml.objects(manifest)
  objects = tables.dig(failure, "kind") == "Empty" and {} or step.need(objects, failure)
  for _, object in ipairs(objects) do
    for _, field in ipairs(object.kind == "Secret" and { "data", "stringData" } or {}) do
      for _, value in pairs(tables.dig(object, field) or {}) do
        local plain = field == "data" and rt.hash.unbase64(tostring(value)) or tostring(value)
        rt.secret.wrap(#plain >= SHORTEST_SECRET and plain or "")
      end
    end
  end
  return objects
end

---@param rehearsal Rehearsal
---@param new Rehearsed learns of the secrets of what is installed
---@param old? Rehearsed the last run, made again
---@return ObjectDifference[]
function helm.differences(rehearsal, new, old)
  local rt, job = rehearsal.rt, assert(new.helm)
  local after = job.revision and stored(rehearsal, new, old, job.revision) or rendered(rehearsal, job)
  local before = job.holder and stored(rehearsal, new, old) or ""
  return changes.among(rt, objects_in(rt, before), objects_in(rt, after))
end

return helm
