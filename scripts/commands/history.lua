-- itz-deployer history: the attempts that status remembers, and the one that is under way.
local KIND = require("lib.deployment_kind")
local columns = require("commands.columns")
local phases = require("lib.phases")
local step = require("lib.step")
local tables = require("lib.tables")
local verb = require("commands.verb")

local HEADINGS = { "ATTEMPT", "TRIGGER", "RELEASE", "COMMIT", "OUTCOME", "ENDED", "TOOK", "MESSAGE" }

---@param rt Runtime
---@param entry HistoryEntry
---@return table<integer, any>
local function row_of(rt, entry)
  local ended = entry.completedAt and rt.time.parse(entry.completedAt)
  return {
    entry.attempt,
    entry.trigger,
    entry.release,
    entry.commit and entry.commit:sub(1, 12),
    entry.outcome .. (entry.failureCategory and ": " .. entry.failureCategory or ""),
    entry.completedAt and columns.age(rt, entry.completedAt) .. " ago",
    entry.startedAt and columns.span((ended or rt.time.now()) - rt.time.parse(entry.startedAt)),
    entry.message,
  }
end

return verb(function(rt, console)
  local is_json = columns.wants_json(console)
  local deployment = step.need(rt.kube.get(tables.merge(KIND, { namespace = rt.namespace, name = console.argument })))
  local status = deployment.status or {}
  local entries = rt.json.array(tables.concat(status.history))
  if not tables.find(entries, "attempt", status.attempt or 1) then
    local latest = { attempt = status.attempt or 1, outcome = phases.of(status) }
    for field in ("trigger release commit engine failureCategory message startedAt completedAt"):gmatch("%S+") do
      latest[field] = status[field]
    end
    table.insert(entries, latest)
  end
  local rows = {}
  for index, entry in ipairs(entries) do
    rows[index] = row_of(rt, entry)
  end
  console.print(is_json and rt.json.encode(entries) .. "\n" or columns.draw(HEADINGS, rows))
  return true
end)
