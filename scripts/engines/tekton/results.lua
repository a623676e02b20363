-- What a PipelineRun has handed back.
local Output = require("engines.common.output")
local progress = require("engines.tekton.progress")
local results = require("engines.common.results")
local tables = require("lib.tables")

---@param rt Runtime
---@param attempt Attempt
---@param run Object as cached
---@return table<string, any>? results
---@return Failure? failure
return function(rt, attempt, run)
  local values = {}
  for _, result in ipairs(tables.dig(run, "status", "results") or {}) do
    values[result.name] = result.value
  end
  if not next(values) then
    return nil
  end
  local output, failure = Output.of(rt, run, progress.account(run))
  if not output then
    return nil, failure
  end
  return results.presentable(rt, attempt, output, values)
end
