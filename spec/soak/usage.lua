---The memory and the descriptors of one process over time.
local lanes = require("spec.soak.lanes")
local shell = require("spec.support.shell")

local Usage = {}
Usage.__index = Usage

local PERIOD = 2
local FEWEST_SAMPLES = 100

---@param is_sanitized boolean its allocator holds freed memory back, and reports leaks itself when the process ends
function Usage.new(operator, is_sanitized)
  local gauges = {
    { name = "resident KiB", slack = not is_sanitized and 2048, samples = {} },
    { name = "descriptors", slack = 8, samples = {} },
  }
  return setmetatable({ operator = operator, gauges = gauges, due = 0 }, Usage)
end

function Usage:step()
  if lanes.now() > self.due then
    local _, descriptors = shell.run({ "ls", ("/proc/%d/fd"):format(self.operator.pid) }):gsub("%d+", "")
    table.insert(self.gauges[1].samples, self.operator:memory_kib("VmRSS"))
    table.insert(self.gauges[2].samples, descriptors)
    self.due = lanes.now() + PERIOD
  end
end

local function median_of_quarter(samples, quarter)
  local size = math.floor(#samples / 4)
  local part = table.move(samples, size * (quarter - 1) + 1, size * quarter, 1, {})
  table.sort(part)
  return part[math.ceil(size / 2)] or 0
end

---Flat means that the last quarter's median is within the slack of the second's. The first is for warming up.
function Usage:judge(report)
  for _, gauge in ipairs(self.gauges) do
    local medians = {}
    for quarter = 1, 4 do
      medians[quarter] = median_of_quarter(gauge.samples, quarter)
    end
    local line = ("%s, median of each quarter: %s"):format(gauge.name, table.concat(medians, ", "))
    local is_judged = gauge.slack and #gauge.samples >= FEWEST_SAMPLES
    report:note(line .. (is_judged and "" or " (not judged)"))
    if is_judged and medians[4] > medians[2] + gauge.slack then
      report:violation("not flat: " .. line)
    end
  end
end

return Usage
