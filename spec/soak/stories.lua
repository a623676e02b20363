---The stories that run beside the flow: each with each of its engines, once in the short form and else over and over.
local Dice = require("spec.support.dice")
local Story = require("spec.soak.story")
local content = require("spec.soak.content")
local lanes = require("spec.soak.lanes")

local Stories = {}
Stories.__index = Stories

local LONGEST_REST = { plain = 20, pods = 60 } -- seconds; a pod takes a good part of a core

---A step is a method of Story, and its release. Every story ends with an uninstall.
Stories.ALL = {
  {
    title = "rolled-back",
    engines = { "manifests", "tekton", "helm", "kustomize" },
    steps = { { "install", "v1" }, { "rollback_on_failure", "v2" }, { "upgrade", "v3" }, { "rollback_by_request" } },
  },
  {
    title = "drifted",
    engines = { "manifests", "kustomize" },
    steps = { { "install", "v1" }, { "drift_reported" }, { "drift_corrected" }, { "upgrade", "v2" } },
  },
  {
    title = "restored",
    engines = { "manifests", "ansible", "helm" },
    steps = { { "failed_install", "v1" }, { "upgrade", "v2" }, { "restore" }, { "upgrade", "v3" } },
  },
  {
    title = "cut-off",
    engines = { "manifests", "tekton" },
    steps = { { "restore_in_mid_run", "v1" }, { "rerun", "v1" } },
  },
}

---@param say fun(line: string)
function Stories.new(world, seed, report, say)
  local self = setmetatable({ world = world, seed = seed, report = report, say = say, tellers = {} }, Stories)
  for _, script in ipairs(Stories.ALL) do
    for _, engine in ipairs(script.engines) do
      if world.has_node or not content.RUNS_PODS[engine] then
        table.insert(self.tellers, self:teller(script, engine))
      end
    end
  end
  if not world.has_node then
    report:note("Helm and Kustomize were left out: there is no node to run pods on")
  end
  return self
end

---@return boolean went_well
function Stories:take(story, step)
  local words, case = step[1]:gsub("_", " "), story.case
  local went_well, problem = pcall(Story[step[1]], story, step[2])
  if went_well then
    self.report:count("steps", case.engine .. ": " .. words)
  else
    case.problem = ("failed in its %s: %s"):format(words, problem)
    self.say(case.name .. " " .. case.problem)
  end
  return went_well
end

---@param is_first boolean it is told in full, even if the flow closes meanwhile
---@return boolean went_well
function Stories:tell(script, engine, is_first)
  local story, began = Story.new(self.world, engine, script.title), lanes.now()
  for index, step in ipairs(script.steps) do
    local is_wanted = is_first or index == 1 or not self.world.flow.is_closed
    if is_wanted and not self:take(story, step) then
      return false
    end
  end
  if not self:take(story, { "uninstall" }) then
    return false
  end
  self.say(("the story of %s (%.1f s)"):format(story.name, lanes.now() - began))
  return true
end

---A story that fails is not told again, and its Deployment stays for the report.
---@return fun(): "done"? resume
function Stories:teller(script, engine)
  local flow, dice = self.world.flow, Dice.new(self.seed, script.title .. engine)
  local function rest()
    local deadline = lanes.now() + dice:between(0, LONGEST_REST[content.RUNS_PODS[engine] and "pods" or "plain"])
    while lanes.now() < deadline and not flow.is_closed do
      coroutine.yield()
    end
  end
  return coroutine.wrap(function()
    local went_well = self:tell(script, engine, true)
    while went_well and self.world.is_long do
      rest()
      went_well = not flow.is_closed and self:tell(script, engine, false)
    end
    return "done"
  end)
end

function Stories:step()
  lanes.resume_all(self.tellers)
end

---Waits for all. It needs no time-out, since each of their waits has one.
function Stories:await_end()
  while self.tellers[1] do
    coroutine.yield()
  end
end

return Stories
