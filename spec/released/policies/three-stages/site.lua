-- A release with `values: {stage: dev}` goes on to staging, and then to production, for as long as it succeeds.
local tables = require("lib.tables")

local NEXT_STAGE = { dev = "staging", staging = "production" }

---@type Site
return {
  chain = function(_, deployment)
    local stage = tables.dig(deployment.spec, "values", "stage")
    local following = NEXT_STAGE[stage]
    if not following then
      return -- spec.postDeployment applies, as usual
    end
    local spec = deployment.spec -- a hook has its own copy
    spec.values.stage = following
    spec.release = deployment.status.commit -- what was tested, wherever the tag has moved since
    local stem = deployment.metadata.name:gsub("%-" .. stage .. "$", "")
    return { { name = stem .. "-" .. following, spec = spec } }
  end,
}
