---The soak's course. In its first half processes come and go. In the second, which the short form leaves out, one
---leader lives through all that spare its Lease, so that a leak shows. Then the flow drains, and the checks run.
local Dice = require("spec.support.dice")
local Flow = require("spec.soak.flow")
local Operator = require("spec.support.operator")
local Report = require("spec.soak.report")
local Stories = require("spec.soak.stories")
local Usage = require("spec.soak.usage")
local World = require("spec.soak.world")
local faults = require("spec.soak.faults")
local files = require("spec.support.files")
local invariants = require("spec.soak.invariants")
local lanes = require("spec.soak.lanes")

local Soak = {}
Soak.__index = Soak

local LONGEST_HOLD = 8
local LONGEST_REST = { process = 15, ["control plane"] = 60, Git = 30, ["IBM Cloud"] = 40, relay = 40, other = 120 }
local LOG_PERIOD = 30

function Soak:say(line)
  if self.options.say then
    self.options.say(("%6.1f s  %s"):format(lanes.now() - self.began, line))
  end
end

function Soak:measure()
  self.usage =
    Usage.new(self.world.operators.current, files.read(Operator.binary()):find("__asan_init", 1, true) ~= nil)
end

function Soak:tick()
  self.world.operators:supervise()
  self.world.flow:step()
  self.stories:step()
  if self.usage then
    if self.usage.operator ~= self.world.operators.current then
      self.report:violation("the operator lost its Lease, which no fault was in the way of")
      self:measure()
    end
    self.usage:step()
  end
  if lanes.now() > self.logs_due then
    self.world:clear_logs()
    self.logs_due = lanes.now() + LOG_PERIOD
  end
end

function Soak:side_by_side(bodies)
  lanes.run(bodies, function()
    self:tick()
  end)
end

function Soak:inflict(fault, dice, half)
  local function hold(least)
    lanes.pass(self.world.is_long and dice:between(least or 0, LONGEST_HOLD) or least or 0)
  end
  local began = lanes.now()
  local survived, problem = pcall(fault.inflict, self.world, { dice = dice, half = half, hold = hold })
  if not survived then
    error(("%s: %s%s"):format(fault.name, problem, self.world.flow:outstanding() or ""), 0)
  end
  self.report:count("faults", fault.name)
  self:say(("%s (%.1f s)"):format(fault.name, lanes.now() - began))
end

---In a long run the lane's faults come in a seeded order until `deadline`. Otherwise each comes once.
function Soak:lane(name, list, half, deadline)
  local dice, cards = Dice.new(self.options.seed, name .. (half == 2 and " again" or "")), {}
  for _, fault in ipairs(list) do
    for _ = 1, fault.weight or 1 do
      table.insert(cards, fault)
    end
    if not self.world.is_long then
      self:inflict(fault, dice, half)
    end
  end
  local deal = dice:dealer(cards)
  while lanes.now() < deadline do
    lanes.pass(math.min(dice:between(0, LONGEST_REST[name] or LONGEST_REST.other), deadline - lanes.now()))
    if lanes.now() < deadline then
      self:inflict(deal(), dice, half)
    end
  end
end

---The limit is set from the start, since one that came later would stop no run and so could be exceeded.
function Soak:lift_limit()
  lanes.pass(self.options.seconds / 4)
  self.world.flow.slots:judge(self.report)
  self.world:configure({ maxRunning = false })
  self:say("maxRunning lifted")
end

---@param half 1|2
function Soak:half(half)
  local by_lane, bodies, deadline = {}, {}, lanes.now() + self.options.seconds / 2
  if self.world.is_long and half == 1 then
    table.insert(bodies, function()
      self:lift_limit()
    end)
  end
  for _, fault in ipairs(faults) do
    if (fault.half or half) == half and not fault.obstacle and (self.world.is_long or not fault.needs_quiet) then
      if not by_lane[fault.lane] then
        by_lane[fault.lane] = {}
        table.insert(bodies, function()
          self:lane(fault.lane, by_lane[fault.lane], half, deadline)
        end)
      end
      table.insert(by_lane[fault.lane], fault)
    end
  end
  self:side_by_side(bodies)
end

function Soak:await_no(what, find_problem)
  self:side_by_side({
    function()
      self.world:await(what, function()
        local problem = find_problem()
        return not problem, problem
      end)
    end,
  })
  self:say(what)
end

---Lets the flow and the stories end. The short form then has the faults that it has kept back.
function Soak:drain()
  local flow = self.world.flow
  local function outstanding()
    return flow:outstanding() or flow:is_dealing()
  end
  flow.is_closed = true
  self:side_by_side({
    function()
      self.stories:await_end()
      self.world:await("the last Deployment's end", function()
        return not outstanding(), outstanding()
      end)
      for _, fault in ipairs(self.world.is_long and {} or faults) do
        if fault.needs_quiet then
          self:inflict(fault, Dice.new(self.options.seed, fault.name), 1)
        end
      end
    end,
  })
  self:await_no("the last Deployment's end", outstanding)
end

function Soak:play()
  local world, flow, operators = self.world, self.world.flow, self.world.operators
  operators:start(true)
  self:await_no("the first run", function()
    return flow.runs.count == 0 and flow:outstanding()
  end)
  self:half(1)
  if world.is_long then
    operators:replace("stop", true)
    self:side_by_side({
      function()
        world:await_lease()
      end,
    })
    self:say("the leader of the second half")
    self:measure()
    self:half(2)
  end

  self:drain()
  invariants.cases(flow, self.report)
  if self.usage then
    self.usage:judge(self.report)
  end
  invariants.leftovers(world, self.report)
  world:clear_logs()
  invariants.secrets(world.secrets, {
    ["the log"] = files.temp_file(world.site:log()),
    ["the metrics"] = files.temp_file(operators:metrics()),
    ["a pod's log"] = files.temp_file(table.concat(world.pod_logs, "\n")),
    ["an object"] = world.witness.file,
  }, self.report)
  self:await_no("the right banners", function()
    return invariants.banners(world.site.namespace)
  end)
end

---@param options { seconds: number, seed: integer, say?: fun(line: string) } with 0 seconds, each fault comes once
---@return table report
function Soak.run(options)
  local self = setmetatable({ options = options, report = Report.new(), began = lanes.now(), logs_due = 0 }, Soak)
  local world, report = World.start(options.seconds > 0), self.report
  self.world, world.flow = world, Flow.new(world, options.seed)
  world.seconds_of_kills = options.seconds / 2
  self.stories = Stories.new(world, options.seed, report, function(line)
    self:say(line)
  end)
  self:say("the site")
  local played, problem = pcall(self.play, self)
  if not played then
    report:violation(("%s\nThe operator's log ends:\n%s"):format(problem, world.site:log():sub(-4000)))
  end
  if os.getenv("SOAK_KEEP") then
    files.write(os.getenv("SOAK_KEEP") .. "/operator.log", world.site:log())
    files.write(os.getenv("SOAK_KEEP") .. "/objects.log", files.read(world.witness.file))
  end
  local stopped, unclean = pcall(world.stop, world)
  if not stopped then
    report:violation(unclean)
  end
  for _, fault in ipairs(faults) do
    if fault.obstacle then
      report:note(("%s was left out: %s"):format(fault.name, fault.obstacle))
    end
  end
  if world.has_node then
    report:note(world.flow.runs:summary_of_real_jobs())
  end
  local summary = "%d Deployments, %d runs and %d processes, of which %d lost the Lease, in %.0f s"
  local processes, seconds = #world.site.operators, lanes.now() - self.began
  report:note(summary:format(#world.flow.cases, world.flow.runs.count, processes, world.operators.lost_leases, seconds))
  return report
end

return Soak
