-- Releases of manifests, rolled out by the operator on a real API server.
local files = require("spec.support.files")
local inputs = require("bench.limits.inputs")
local json = require("spec.support.json")
local noise = require("spec.support.noise")
local shell = require("spec.support.shell")
local api = require("spec.support.api")

local KIB, MIB, config_map, numbered = inputs.KIB, inputs.MIB, inputs.config_map, inputs.numbered
local POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n"

---It has worked if the Deployment succeeds and the object of that name exists.
local function outcome(trial, last_object, name)
  local status, refusal = trial:outcome("Succeeded", name)
  return status and assert(api.get("ConfigMap", last_object, trial:site().namespace), "an object is missing"), refusal
end

local function roll_out(trial, contents, last_object)
  trial:deploy(contents, { manifests = { path = "." } })
  return outcome(trial, last_object or trial.name)
end

local function objects(trial, count, size)
  local contents = {}
  for index = 1, count do
    local path = math.floor(index * size / (8 * MIB)) .. ".yaml"
    contents[path] = contents[path] or {}
    table.insert(contents[path], config_map(trial.name .. "-" .. index, size))
  end
  for path, documents in pairs(contents) do
    contents[path] = table.concat(documents, "---\n")
  end
  return roll_out(trial, contents, trial.name .. "-" .. count)
end

---Adds submodules that all pin `inner`, and tags the result.
local function add_submodules(outer, inner, count)
  files.write(
    outer.dir .. "/.gitmodules",
    numbered(count, ('[submodule "s@"]\npath = s@\nurl = %s\n'):format(inner.url))
  )
  outer:git("add", ".gitmodules")
  for index = 1, count do
    outer:git("update-index", "--add", "--cacheinfo", ("160000,%s,s%d"):format(inner:head(), index))
  end
  outer:git("commit", "--message", "Add submodules")
  outer:tag("v1")
end

local function roll_out_repository(trial, name)
  trial:deploy(nil, { repoName = name, manifests = { path = "." } })
  return outcome(trial, trial.name)
end

local function side_by_side(releases)
  return function(trial, size)
    local count = math.floor(size / (64 * KIB))
    for release = 1, releases do
      local name = ("%s-%d"):format(trial.name, release)
      local items = numbered(count, config_map(name .. "-@", 64 * KIB), ",")
      trial:site():release(name, { ["all.json"] = '{"apiVersion":"v1","kind":"List","items":[' .. items .. "]}" })
    end
    for release = 1, releases do
      local name = ("%s-%d"):format(trial.name, release)
      trial:deploy(nil, { repoName = name, manifests = { path = "." } }, name)
    end
    for release = 1, releases do
      local name = ("%s-%d"):format(trial.name, release)
      assert(outcome(trial, name .. "-" .. count, name))
    end
    return true
  end
end

local function kustomization(trial, count, value_of)
  local contents = { ["kustomization.yaml"] = "resources:\n" .. numbered(count, "- part@.yaml\n") }
  for index = 1, count do
    contents[("part%d.yaml"):format(index)] =
      config_map(trial.name .. "-" .. index):gsub('"x"', '"' .. value_of(index) .. '"')
  end
  return roll_out(trial, contents, trial.name .. "-" .. count)
end

return {
  {
    "A file that the operator reads",
    "16 MiB",
    shape = "from LFS",
    refusal = "16777216 bytes",
    try = function(trial, size)
      local server, content = trial:site().git, inputs.padded(config_map(trial.name), size)
      local digest = shell.run({ "sha256sum" }, { stdin = content }):match("%x+")
      local download = { href = server.url .. "/stored" }
      server:fault({
        path = "objects/batch",
        body = json.encode({ objects = { { actions = { download = download } } } }),
      })
      server:fault({ path = "^/stored", body = content })
      return roll_out(trial, { ["all.yaml"] = POINTER:format(digest, size) })
    end,
  },
  {
    "Submodules",
    "64",
    refusal = "64 submodules",
    try = function(trial, count)
      local site = trial:site()
      local inner = site:release(trial.name .. "-inner", { README = "" })
      add_submodules(site:release(trial.name, { ["a.yaml"] = config_map(trial.name) }), inner, count)
      return roll_out_repository(trial, trial.name)
    end,
  },
  {
    "Submodules",
    "nested 8 deep",
    refusal = "8 deep",
    try = function(trial, depth)
      local inner = trial:site():release(trial.name .. "-0", { ["a.yaml"] = config_map(trial.name) })
      for level = 1, depth do
        local outer = trial:site():release(trial.name .. "-" .. level, { README = "" })
        add_submodules(outer, inner, 1)
        inner = outer
      end
      return roll_out_repository(trial, trial.name .. "-" .. depth)
    end,
  },
  {
    "A YAML file",
    "16 MiB",
    shape = "six JSON Lists side by side",
    margin = 0.05,
    try = side_by_side(6),
  },
  { "A YAML file", "16 MiB", shape = "forty side by side", slow = true, margin = 0.05, try = side_by_side(40) },
  {
    "A release of manifests",
    "5,000 objects",
    shape = "which fill the release",
    refusal = "5000 objects",
    try = function(trial, count)
      return objects(trial, count, 6400)
    end,
  },
  {
    "A release of manifests",
    "1 MiB of names",
    refusal = "1 MiB",
    margin = 0.05,
    try = function(trial, size)
      local count = math.floor(size / (253 + 70)) -- with the rest of its row in the inventory
      local name = trial.name .. ("x"):rep(253 - #trial.name - 4)
      return roll_out(trial, { ["all.yaml"] = numbered(count, config_map(name .. "@"), "---\n") }, name .. count)
    end,
  },
  {
    "A release of manifests",
    "3 MiB each",
    refusal = "3 MiB",
    margin = 0.01,
    try = function(trial, size)
      -- etcd stores half as much, so this is of a character that takes six bytes in JSON.
      return roll_out(trial, {
        ["a.json"] = config_map(trial.name, math.floor(size / 6)):gsub("xx+", function(run)
          return ("\\u0001"):rep(#run)
        end),
      })
    end,
  },
  {
    "A release of manifests",
    "32 MiB in all",
    refusal = "32 MiB",
    margin = 0.01,
    try = function(trial, size)
      return objects(trial, 40, math.floor(size / 40))
    end,
  },
  {
    "A release of manifests",
    "from 64 MiB of files",
    refusal = "64 MiB",
    try = function(trial, size)
      local contents = { ["a.yaml"] = inputs.padded(config_map(trial.name), size - 60 * MIB) }
      for index = 1, 4 do
        contents[index .. ".yaml"] = inputs.padded(config_map(trial.name .. "-" .. index), 15 * MIB)
      end
      return roll_out(trial, contents)
    end,
  },
  {
    "The output of a kustomization",
    "16 MiB",
    slow = true,
    refusal = "16 MiB",
    margin = 0.01,
    seconds = 120,
    try = function(trial, size)
      return kustomization(trial, 64, function()
        return ("x"):rep(math.floor(size / 64))
      end)
    end,
  },
  {
    "The output of a kustomization",
    "4 MiB when compressed",
    slow = true,
    refusal = "4 MiB",
    margin = 0.03,
    seconds = 120,
    try = function(trial, size)
      return kustomization(trial, 16, function(index)
        return shell.run({ "base64", "--wrap=0" }, { stdin = noise((math.floor(size / 128) + index) * 8) })
      end)
    end,
  },
  {
    "A folder of manifests",
    "20,000 entries",
    refusal = "20000 files and folders",
    try = function(trial, count)
      local contents = { ["z.yaml"] = config_map(trial.name) }
      for index = 1, math.floor((count - 1) / 2) do
        contents[index .. "/a.yaml"] = index % 100 == 0 and config_map(trial.name .. "-" .. index)
          or "# apiVersion: " .. index
      end
      contents.README = count % 2 == 0 and "" or nil
      return roll_out(trial, contents)
    end,
  },
  {
    "A folder of manifests",
    "20 deep",
    refusal = "20 folders deep",
    try = function(trial, depth)
      return roll_out(trial, { [("a/"):rep(depth) .. "a.yaml"] = config_map(trial.name) })
    end,
  },
  {
    "A chain of children",
    "10 deep",
    refusal = "a depth of 10",
    try = function(trial, depth)
      trial:start(([[
      return { chain = function(_, parent)
        local level = tonumber(parent.metadata.name:match("%%-(%%d+)$") or 0)
        parent.spec.values = { level = level + 1 }
        return { level < %d and { name = "%s-" .. level + 1, spec = parent.spec } or nil }
      end }]]):format(depth, trial.name))
      trial:deploy(
        { ["a.yaml"] = config_map(trial.name .. "-${level}") },
        { manifests = { path = "." }, values = { level = 0 } }
      )
      local last = trial.name .. "-" .. depth
      local refusal = trial:await("the last child or an Event", function()
        for _, event in ipairs(trial:site():events(trial.name .. "-" .. depth - 1)) do
          if event.reason == "ChainTooDeep" then
            return event
          end
        end
        return trial:site():get(last)
      end).message
      return not refusal and outcome(trial, last, last), refusal
    end,
  },
}
