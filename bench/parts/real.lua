-- The burst with the largest real Pipeline.
local Rig = require("bench.rig")
local burst = require("bench.burst")
local files = require("spec.support.files")
local report = require("bench.report")

local SIZE = 300
local STEM = "/content/deployer-cloud-pak-deployer/cp4d/5.1.x/cp4d-cloud-pak-deployer-pipeline"

return function(_, is_floor)
  local shared = os.getenv("DEPLOYER_SHARED") or ""
  local pipeline = shared ~= "" and files.read(shared .. STEM .. ".yaml")
  if not pipeline then
    return is_floor
      or print("\n== The real 80 KB Pipeline: skipped, because DEPLOYER_SHARED names no folder that holds it")
  end
  local contents = { ["pipeline.yaml"] = pipeline, ["pipelinerun.yaml"] = files.read(shared .. STEM .. "-run.yaml") }
  if is_floor then
    return burst.note_floor(Rig.new(contents), SIZE)
  end
  report.section(("%d Deployments of a real Pipeline of %.1f KB"):format(SIZE, #pipeline / 1000))
  burst.measure(Rig.new(contents), SIZE, {})
end
