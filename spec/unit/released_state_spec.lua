-- What the previous release stored: a Deployment, its revisions and its runs, after each write of a life.
local json = require("deployer.native").rt.json
local lives = require("spec.released.lives")

local records = {}
for line in io.lines(lives.FILE) do
  table.insert(records, (json.decode(line)))
end

-- With the finalizer, no status yet and no run, only managedFields tell a Deployment from one out of that release's
-- backups. The recording has none, so here it waits for a rerun. spec/e2e/restore_spec.lua has both cases.
local AS_FROM_A_BACKUP =
  { phase = "Failed", category = "RunLost", attempt = 1, history = 1, runs = 0, applied = "", left = "" }

local function looks_restored(changes)
  for index = #changes, 1, -1 do
    local object = changes[index].object
    if object.kind == "PipelineRun" or object.kind == "Job" then
      return false
    elseif object.kind == "Deployment" then
      return object.metadata.finalizers ~= nil and object.status.observedGeneration == -1
    end
  end
end

describe("after an upgrade at any moment, a life ends as it would have, with no second run:", function()
  for _, name in ipairs(lives.NAMES) do
    it(name, function()
      local changes, opened = {}, 0
      for _, record in ipairs(records) do
        changes[#changes + 1] = record.life == name and record.change or nil
        if record.life == name and record.ending then
          local object = record.change.object
          local place = ("after change %d, to %s %s"):format(#changes, object.kind, object.metadata.name)
          assert.same(
            looks_restored(changes) and AS_FROM_A_BACKUP or record.ending,
            lives.resume(name, changes, #changes),
            place
          )
          opened = opened + 1
        end
      end
      assert.is_true(opened > 1)
    end)
  end
end)
