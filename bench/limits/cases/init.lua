---The cases for docs/reference/limits.md. Each takes its number from the words of the page, and
---spec/unit/limits_page_spec.lua fails if the page has a figure that no case quotes.

---@class bench.Case
---@field [1] string the start of the page's row
---@field [2] string the figure, as that row has it, such as "16 MiB of Tasks"
---@field try fun(trial: bench.Trial, amount: number): any, string? true if the work was done, or nil and the refusal
---@field refusal? string words that it must have; a case without them is tried only from below
---@field margin? number a share of the limit; without it, the amounts are the limit and one more
---@field shape? string tells apart the cases of one figure
---@field seconds? number how long the refusal may take, besides a limit that is a time
---@field slow? true

local UNITS = { KiB = 1024, MiB = 1024 * 1024, GiB = 1024 * 1024 * 1024, s = 1, minutes = 60 }

local cases = {}
for _, group in ipairs({ "git", "formats", "replies", "policy", "releases", "runs" }) do
  for _, case in ipairs(require("bench.limits.cases." .. group)) do
    local digits, unit = case[2]:match("(%d[%d,]*) ?(%a*)")
    case.limit = tonumber((digits:gsub(",", ""))) * (UNITS[unit] or 1)
    case.unit = unit == "minutes" and "s" or unit
    local step = case.limit * (case.margin or 0)
    step = case.unit == "s" and step or math.ceil(step)
    case.below, case.above = case.limit - step, case.limit + (case.margin and step or 1)
    case.group, case.title = group, ("%s: %s%s"):format(case[1], case[2], case.shape and ", " .. case.shape or "")
    table.insert(cases, case)
  end
end
return cases
