---Every fault. Those of one lane take turns, and the lanes run side by side.
local shell = require("spec.support.shell")

---@class soak.Fault
---@field name string
---@field lane string
---@field inflict fun(world: table, turn: soak.Turn) returns once the fault has had its effect and is over
---@field half? 1|2 the only half of the soak that has it. What can end a leader is for the first.
---@field weight? integer how often it comes in a long run, beside the others of its lane (default 1)
---@field needs_quiet? boolean it races a time-out of the operator, so the short form keeps it until all else has ended
---@field obstacle? string why it cannot be injected on this machine

---@class soak.Turn
---@field dice table
---@field half 1|2
---@field hold fun(least?: number) lets the fault last: for a while in a long run, else for `least` seconds

---@type soak.Fault[]
return shell.words(
  require("spec.soak.faults.process"),
  require("spec.soak.faults.cluster"),
  require("spec.soak.faults.services"),
  require("spec.soak.faults.git")
)
