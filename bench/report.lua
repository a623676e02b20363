---Prints figures beside their floors and targets, each as soon as it is known.
local report = { missed = 0 }

report.SAME = 1.1 -- what still counts as the same cost

local ROW = "%-46s %12s %12s %12s  %s"

local function show(...)
  print((ROW:format(...):gsub(" +$", "")))
  io.stdout:flush()
end

---@param title string
function report.section(title)
  local load = assert(io.open("/proc/loadavg")):read("n")
  print(("\n== %s (load average before: %.1f)"):format(title, load))
  show("", "measured", "floor", "at most", "")
end

---@param name string
---@param form string how a number is shown, such as "%.1f s"
---@param figure { value: number, floor?: number, target?: number }
function report.row(name, form, figure)
  local function text(number)
    return number and form:format(number) or ""
  end
  local is_missed = figure.target and figure.value > figure.target
  report.missed = report.missed + (is_missed and 1 or 0)
  local verdict = is_missed and "MISSED" or figure.target and "ok" or ""
  show(name, text(figure.value), text(figure.floor), text(figure.target), verdict)
end

return report
