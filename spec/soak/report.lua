---The counts of a soak, and what went wrong in it.
local Report = {}
Report.__index = Report

function Report.new()
  return setmetatable({ faults = {}, outcomes = {}, steps = {}, notes = {}, violations = {} }, Report)
end

---@param tally "faults"|"outcomes"|"steps"
function Report:count(tally, name)
  self[tally][name] = (self[tally][name] or 0) + 1
end

function Report:note(line)
  table.insert(self.notes, line)
end

function Report:violation(line)
  table.insert(self.violations, line)
end

local function rows(tally)
  local names = {}
  for name in pairs(tally) do
    table.insert(names, name)
  end
  table.sort(names)
  for index, name in ipairs(names) do
    names[index] = ("%6d  %s"):format(tally[name], name)
  end
  return table.concat(names, "\n")
end

function Report:text()
  return ("Faults injected\n%s\n\nOutcomes\n%s\n\nSteps of stories\n%s\n\n%s\n\n%s"):format(
    rows(self.faults),
    rows(self.outcomes),
    rows(self.steps),
    table.concat(self.notes, "\n"),
    self.violations[1] and "FAILED\n" .. table.concat(self.violations, "\n") or "Every check holds."
  )
end

return Report
