-- Tries each figure of docs/reference/limits.md from below and from above. ONLY is a Lua pattern for the cases to run.
local Trial = require("bench.limits.trial")
local cases = require("bench.limits.cases")
local report = require("bench.report")

local QUICKLY = 30 -- seconds to a refusal, where the case allows no more
local ROW = "%-72s %-6s %6.1f s %6.1f s of CPU %4.0f MiB  %s"

---@return string? problem
local function judge(case, side, trial, worked, message)
  local allowed = (case.unit == "s" and case.limit or 0) + (case.seconds or QUICKLY)
  if side == "below" then
    return not worked and "refused: " .. tostring(message) or nil
  elseif worked then
    return "it was not refused"
  elseif not tostring(message):find(case.refusal, 1, true) then
    return ("refused without %q: %s"):format(case.refusal, message)
  end
  return trial.seconds > allowed and ("the refusal took over %d s"):format(allowed) or nil
end

local function run(case, side)
  local trial = Trial.new()
  local ran, worked, message = pcall(case.try, trial, case[side])
  if not ran and tostring(worked):find("interrupted!$") then
    error(worked, 0)
  end
  local problem = trial:finish() or (not ran and tostring(worked)) or judge(case, side, trial, worked, message)
  report.missed = report.missed + (problem and 1 or 0)
  print(
    ROW:format(
      case.title,
      side,
      trial.seconds,
      trial.cpu,
      trial.peak_mib,
      problem and "MISSED: " .. problem:sub(1, 900) or "ok"
    )
  )
  io.stdout:flush()
end

---@param slow? boolean the cases that take minutes or gigabytes, in place of the others
return function(_, _, slow)
  print("\n== Just below and just above each limit, with the shipped pod's memory and half a core")
  local count = 0
  for _, case in ipairs(cases) do
    if case.slow == slow and (case.group .. " " .. case.title):find(os.getenv("ONLY") or "") then
      count = count + 1
      run(case, "below")
      if case.refusal then
        run(case, "above")
      end
    end
  end
  assert(count > 0, "ONLY matches no case")
end
