-- Releases of manifests that are just within the limits. A run that exhausts the sandbox logs an error, and so fails.
local Rig = require("bench.rig")
local releases = require("bench.releases")
local report = require("bench.report")
local shell = require("spec.support.shell")

local TARGET_MIB = 256 -- half of the shipped pod's limit

---9,900 folders with a file in each, of which 1,000 have an object.
local function release_many_files(rig, name)
  local repository, folders, contents = rig.site.git:repository(name, { README = "" }), {}, {}
  for index = 1, 9900 do
    folders[index] = "k8s/" .. index
    if index <= 1000 then
      contents[folders[index] .. "/object.yaml"] = releases.documents(1, 100, index)
    else
      contents[folders[index] .. "/notes.txt"] = index .. "\n"
    end
  end
  shell.run({ "xargs", "mkdir", "-p" }, { cwd = repository.dir, stdin = table.concat(folders, "\n") })
  repository:commit(contents)
  repository:tag("v1")
end

---@return table<string, string> files with 5,000 objects that take just under 32 MiB
local function largest()
  local contents = {}
  for index = 0, 3 do
    contents[("k8s/%d.yaml"):format(index)] = releases.documents(1250, 6500, 1 + index * 1250)
  end
  return contents
end

local function measure(rig, title, repository, count)
  local tenants = {}
  for index = 1, count do
    tenants[index] = releases.tenant(rig)
  end
  rig:start_operator()
  local cost = releases.roll_out(rig, repository, tenants)
  report.row(title .. ": time", "%.1f s", { value = cost.seconds })
  report.row(title .. ": CPU", "%.1f s", { value = cost.cpu })
  report.row(title .. ": peak memory", "%.1f MiB", { value = rig:memory("VmHWM"), target = TARGET_MIB })
  rig:stop_operator()
end

return function()
  report.section("The largest releases of manifests")
  local rig = Rig.new()
  release_many_files(rig, "files")
  measure(rig, "19,800 files and folders", "files", 1)
  rig.site:release("largest", largest())
  measure(rig, "5,000 objects, 32 MiB", "largest", 1)
  rig.site:release("list", { ["k8s/all.json"] = releases.list(150, 100000) })
  measure(rig, "Six Lists of 15 MB at once", "list", 6)
end
