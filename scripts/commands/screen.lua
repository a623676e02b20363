-- What `follow` draws: on a terminal, a live line below those that stay; elsewhere, a plain line for each change.
local columns = require("commands.columns")
local conditions = require("lib.conditions")
local phases = require("lib.phases")
local tables = require("lib.tables")

---@class Screen
---@field has_shown boolean
---@field private rt Runtime
---@field private console Console
---@field private last? string the change that was printed last
---@field private frame integer
---@field private attempt_of table<string, integer?> by name, the one that was last seen Running
---@field private warned table<string, true> the warnings that have been printed
local Screen = {}
Screen.__index = Screen

local harmless = columns.harmless

local COLOURS = { Pending = "35", Running = "34", Succeeded = "32", Failed = "31", warning = "33", dim = "2" }
local SPINNER = { "⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏" }
local BAR_WIDTH = 12
local CLEAR_LINE = "\r\27[K"

---@param rt Runtime
---@param console Console
---@return Screen
function Screen.new(rt, console)
  return setmetatable(
    { rt = rt, console = console, frame = 0, attempt_of = {}, warned = {}, has_shown = false },
    Screen
  )
end

---@private
---@param style string
---@param text string
---@return string
function Screen:paint(style, text)
  return self.console.colour and ("\27[%sm%s\27[0m"):format(COLOURS[style], text) or text
end

---@private
---@param text string
function Screen:line(text)
  self.console.print((self.console.columns and CLEAR_LINE or "") .. text .. "\n")
end

---@private
---@param deployment Deployment
---@return string
function Screen:elapsed(deployment)
  local time, status = self.rt.time, deployment.status or {}
  local last = status.history and status.history[#status.history]
  local since = status.startedAt
  if not since then -- Progressing turns True when an attempt is asked for, and stays so through a retry
    local ended = status.attempt ~= 1 and last and last.completedAt or deployment.metadata.creationTimestamp
    local asked = tables.dig(conditions.holding(deployment, "Progressing"), "lastTransitionTime") or ""
    since = status.attempt ~= 1 and asked > ended and asked or ended
  end
  local seconds =
    math.max(math.floor((status.completedAt and time.parse(status.completedAt) or time.now()) - time.parse(since)), 0)
  local minutes = math.floor(seconds / 60)
  return minutes < 60 and ("%d:%02d"):format(minutes, seconds % 60)
    or ("%d:%02d:%02d"):format(math.floor(minutes / 60), minutes % 60, seconds % 60)
end

---@private
---@param deployment Deployment
---@param phase Phase
---@param message string
---@return string
function Screen:summary(deployment, phase, message)
  local count = tables.dig(deployment, "status", "progress")
  local words = (count and "[" .. harmless(count) .. "] " or "") .. harmless(message)
  local time = self:paint("dim", ("%7s"):format(self:elapsed(deployment)))
  return ("%s  %s  %s  %s"):format(time, deployment.metadata.name, self:paint(phase, phase), words)
end

---@private
---@param deployment Deployment
---@param phase Phase
function Screen:draw_live_line(deployment, phase)
  local done, total = (tables.dig(deployment, "status", "progress") or ""):match("^(%d+)/([1-9]%d*)$")
  local filled = done and math.floor(BAR_WIDTH * math.min(done / total, 1))
  local bar = filled and ("  %s%s %s/%s"):format(("█"):rep(filled), ("░"):rep(BAR_WIDTH - filled), done, total)
  self.frame = self.frame % #SPINNER + 1
  local text = ("%7s  %s %s%s"):format(
    self:elapsed(deployment),
    SPINNER[self.frame],
    deployment.metadata.name,
    bar or ""
  )
  local cut = utf8.offset(text, assert(self.console.columns)) -- a line that wraps cannot be drawn over
  self.console.print(CLEAR_LINE .. self:paint(phase, cut and text:sub(1, cut - 1) or text))
end

---Prints each once.
---@param deployment Deployment
---@param warnings? { message: string }[] by default, those in its status, and its drift
function Screen:warnings(deployment, warnings)
  local own = tables.concat(tables.dig(deployment, "status", "warnings"), { (conditions.find(deployment, "Drifted")) })
  for _, warning in ipairs(warnings or own) do
    local key = deployment.metadata.name .. " " .. warning.message
    if not self.warned[key] then
      self.warned[key] = true
      self:line(("%9s%s %s"):format("", self:paint("warning", "Warning:"), harmless(warning.message)))
    end
  end
end

---@param deployment Deployment
function Screen:progress(deployment)
  local status = deployment.status or {}
  local phase, message = phases.of(status), status.message or "Waiting for the operator."
  if phases.is_finished(phase) then -- its clock, progress and warnings are those of the attempt before
    phase, message = "Pending", "Waiting for the operator to take up the change."
    status = { attempt = status.attempt, history = status.history, startedAt = self.rt.time.format(self.rt.time.now()) }
    deployment = tables.merge(deployment, { status = status })
  end
  local ended = self.attempt_of[deployment.metadata.name]
  local entry = ended ~= status.attempt and tables.find(status.history, "attempt", ended)
  if entry and entry.failureCategory == "Superseded" then
    self:line(self:summary(deployment, "Pending", entry.message))
  elseif entry and entry.diagnostics then -- a retry or a rollback follows with no Failed in between
    self:line(self:summary(deployment, "Failed", entry.message or ""))
    for _, diagnostic in ipairs(entry.diagnostics) do
      self:diagnosis(diagnostic)
    end
  end
  self.attempt_of[deployment.metadata.name] = status.phase == "Running" and status.attempt or nil
  local change = ("%s %s %s %s"):format(deployment.metadata.name, phase, status.progress, message)
  if change ~= self.last then
    self:line(self:summary(deployment, phase, message))
  end
  self:warnings(deployment)
  self.last, self.has_shown = change, true
  if self.console.columns then
    self:draw_live_line(deployment, phase)
  end
end

---@param message string
function Screen:trouble(message)
  if message ~= self.last then
    self.console.print(self.console.columns and CLEAR_LINE or "")
    self.console.report(harmless(message))
  end
  self.last = message
end

---@private
---@param diagnostic Diagnostic
function Screen:diagnosis(diagnostic)
  local facts = { diagnostic.component }
  facts[#facts + 1] = diagnostic.taskName and "task " .. diagnostic.taskName
  facts[#facts + 1] = diagnostic.stepName and "step " .. diagnostic.stepName
  facts[#facts + 1] = diagnostic.exitCode and "exit code " .. diagnostic.exitCode
  facts[#facts + 1] = diagnostic.reason
  self:line("")
  self:line("  " .. self:paint("Failed", harmless(table.concat(facts, ", "))))
  for text in (diagnostic.logTail or ""):gmatch("[^\r\n]+") do
    self:line("  " .. self:paint("dim", "| ") .. harmless(text))
  end
  if diagnostic.remediationHint then
    self:line("  Hint: " .. harmless(diagnostic.remediationHint))
  end
end

---@param deployment Deployment
---@param undone string[] what was asked for and has not happened
function Screen:ending(deployment, undone)
  local status = deployment.status
  local category = status.failureCategory and status.failureCategory .. ": " or ""
  self:line(self:summary(deployment, phases.of(status), category .. (status.message or "")))
  self:warnings(deployment)
  for _, name in ipairs(tables.sorted_keys(status.results or {})) do
    local value = status.results[name]
    self:line(
      harmless(("%9s%s = %s"):format("", name, type(value) == "string" and value or self.rt.json.encode(value)))
    )
  end
  for _, diagnostic in ipairs(status.diagnostics or {}) do
    self:diagnosis(diagnostic)
  end
  for _, note in ipairs(undone) do
    self:line("  " .. self:paint("Failed", harmless(note)))
  end
  self.has_shown = true
end

return Screen
