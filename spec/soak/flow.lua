---The flow of Deployments. Each is a case with a plot, which says what becomes of its runs and how it has to end.
local Dice = require("spec.support.dice")
local Site = require("spec.support.site")
local Slots = require("spec.soak.slots")
local Runs = require("spec.soak.runs")
local api = require("spec.support.api")
local content = require("spec.soak.content")
local lanes = require("spec.soak.lanes")

local Flow = {}
Flow.__index = Flow

local PERIOD = 0.6
local MOST_OPEN = { long = 60, short = 20 }
local KEPT = 8 -- finished ones stay a while, so that a second run or child has time to show

---`runs` has the outcome of each attempt's run. `deleted` is the number of runs after which it is deleted.
Flow.PLOTS = {
  succeeds = { runs = { "Succeeded" }, phase = "Succeeded" },
  fails = { runs = { "Failed" }, phase = "Failed" },
  retried = { runs = { "Failed", "Succeeded" }, phase = "Succeeded" },
  chained = { runs = { "Succeeded" }, phase = "Succeeded", has_child = true },
  interrupted = { runs = {}, deleted = 1 },
  withdrawn = { runs = {}, deleted = 0 },
}

function Flow.new(world, seed)
  local dice, cards = Dice.new(seed, "flow"), {}
  for _, plot in ipairs({ "succeeds", "fails", "retried", "chained", "interrupted", "withdrawn" }) do
    for _, engine in ipairs(content.ENGINES) do
      table.insert(cards, { engine = engine, plot = plot })
    end
  end
  local self = { world = world, dice = dice, deal = dice:dealer(cards), runs = Runs.new(world), due = 0 }
  self.cases, self.by_name, self.open, self.finished, self.leaving, self.strangers = {}, {}, {}, {}, {}, {}
  self.undealt, self.slots = #cards, Slots.new()
  return setmetatable(self, Flow)
end

---@param plot? string a story makes its own
function Flow:register(name, engine, plot)
  local case = { name = name, engine = engine, plot = Flow.PLOTS[plot], uids = {}, status = {} }
  table.insert(self.cases, case)
  self.by_name[name] = case
  return case
end

---@return table case
function Flow:add(engine, plot, repository)
  local case = self:register(("%s-%s-%d"):format(engine, plot, #self.cases + 1), engine, plot)
  case.spec = content.spec(engine, case.name, repository)
  case.spec.retries = math.max(#case.plot.runs - 1, 0)
  if case.plot.has_child then
    case.child = self:register(case.name .. "-post-deploy", self.dice:pick(content.ENGINES), "succeeds")
    case.child.parent, case.spec.postDeployment = case, content.spec(case.child.engine, case.child.name)
  end
  table.insert(self.open, case)
  return case
end

local function has_ended(status)
  return status.phase == "Succeeded" or status.phase == "Failed"
end

---Only a story asks for another attempt after an end.
local function is_relapse(case, status)
  local before = case.status
  if not has_ended(before) or (case.plot.is_story and (status.attempt or 0) > before.attempt) then
    return false
  end
  return status.phase ~= before.phase or status.attempt ~= before.attempt
end

function Flow:see_deployment(deployment, is_deleted)
  local case, status = self.by_name[deployment.metadata.name], deployment.status or {}
  if not case then
    self.strangers[deployment.metadata.name] = true
    return
  elseif is_relapse(case, status) then
    case.relapse = ("went from %s to %s"):format(case.status.phase, status.phase)
  end
  local drifted = Site.condition(status, "Drifted")
  if drifted and drifted.status == "True" and not case.may_drift then
    case.false_drift = drifted.message
  end
  case.uids[deployment.metadata.uid], case.status, case.is_gone = true, status, is_deleted
end

---Whether the operator may have forgotten a launch between recording and sending it. AWX cannot hold a job, so the
---attempt then has no run, and fails as RunLost two minutes later.
function Flow:has_lost_launch(case)
  local run = case.status.run or {}
  return run.ticket
    and not run.id
    and #self.runs:of(case.name) == case.status.attempt - 1
    and self.world.operators:forgot_soon_after(run.preparedAt)
end

---Whether an AWX job's id is still to come.
function Flow:is_launching()
  for _, parent in ipairs(self.open) do
    local case = parent.status.phase == "Succeeded" and parent.child or parent
    local run = case.status.run or {}
    if run.ticket and not run.id and not self:has_lost_launch(case) then
      return true
    end
  end
end

function Flow:is_settled(case)
  if case.plot.deleted then
    return case.is_gone or has_ended(case.status)
  end
  return has_ended(case.status) and (not case.child or case.status.phase == "Failed" or self:is_settled(case.child))
end

function Flow:create(case)
  local created, problem = pcall(self.world.site.deploy, self.world.site, case.name, case.spec)
  case.is_created = created or problem:find("AlreadyExists") ~= nil
end

function Flow:delete(case)
  case.is_deleted = case.is_deleted or pcall(api.delete, "Deployment", case.name, self.world.site.namespace)
  return case.is_deleted
end

local function keep(list, is_wanted)
  local kept = {}
  for _, item in ipairs(list) do
    kept[#kept + 1] = is_wanted(item) and item or nil
  end
  return kept
end

---The child goes first, and its parent must not make it again.
function Flow:retire_all_but(count)
  while #self.finished > count do
    table.insert(self.leaving, table.remove(self.finished, 1))
  end
  self.leaving = keep(self.leaving, function(case)
    local child = case.child and next(case.child.uids) and not case.child.is_gone and case.child
    return not case.is_gone and (self:delete(child or case) or true)
  end)
end

function Flow:advance(case)
  if not case.is_created then
    self:create(case)
  elseif case.plot.deleted and next(case.uids) and #self.runs:of(case.name) >= case.plot.deleted then
    self:delete(case)
  end
end

---Each plot comes with each engine at least once.
function Flow:is_dealing()
  return not self.is_closed or self.undealt > 0
end

---Deals no new case for a while.
function Flow:pause(seconds)
  self.due = lanes.now() + seconds
end

function Flow:step()
  local runs = self.runs
  self.world.witness:read({
    deployments = function(deployment, change)
      self:see_deployment(deployment, change == "DELETED")
      self.slots:see(deployment, change)
    end,
    pipelineruns = function(run)
      runs:see_pipeline_run(run)
    end,
    jobs = function(job)
      runs:see_job(job)
    end,
    pods = function(pod)
      runs:see_pod(pod)
    end,
  })
  runs:step(function(run)
    local case = self.by_name[run.deployment]
    local outcome = case and not case.is_gone and not case.plot.deleted and (case.plot.runs[run.number] or "Succeeded")
    return outcome ~= "Endless" and outcome
  end)
  local has_room = #self.open < MOST_OPEN[self.world.is_long and "long" or "short"]
  if has_room and self:is_dealing() and lanes.now() > self.due then
    local card = self.deal()
    self:add(card.engine, card.plot)
    self.due, self.undealt = lanes.now() + PERIOD, self.undealt - 1
  end
  self.open = keep(self.open, function(case)
    self:advance(case)
    local is_settled = self:is_settled(case)
    if is_settled then
      table.insert(self.finished, case)
    end
    return not is_settled
  end)
  self:retire_all_but(KEPT)
end

---Whether the status of an unfinished Deployment holds these words.
function Flow:says(words)
  for _, case in ipairs(self.open) do
    if (case.status.message or ""):find(words, 1, true) then
      return true
    end
  end
end

---What has yet to end or to go, if anything. The short form does not wait for the verdict on a lost launch.
---@return string?
function Flow:outstanding()
  local lines = {}
  for _, case in ipairs(self.open) do
    local late = case.status.phase == "Succeeded" and case.child or case
    if self.world.is_long or not self:has_lost_launch(late) then
      table.insert(lines, ("\n  %s is %s: %s"):format(late.name, late.status.phase, late.status.message))
    end
  end
  for _, case in ipairs(self.leaving) do
    table.insert(lines, ("\n  %s is deleted, and still there"):format(case.name))
  end
  return lines[1] and table.concat(lines)
end

return Flow
