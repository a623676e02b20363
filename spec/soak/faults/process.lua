---Faults of the operator's own process.
local api = require("spec.support.api")
local lanes = require("spec.soak.lanes")

local POLICY = [[
return {
  mutate = function(_, _, object)
    if object.kind == "PipelineRun" then
      object.metadata.annotations = object.metadata.annotations or {}
      object.metadata.annotations["spec.example.test/policy"] = %q
    end
  end,
}
]]

return {
  {
    name = "leader frozen past its Lease, and woken",
    lane = "process",
    half = 1,
    inflict = function(world)
      local operators = world.operators
      if not operators.current.is_elected then
        operators:replace("stop", true)
      end
      world:await_lease()
      local leader = operators.current
      operators:start(true)
      leader.process:signal("STOP")
      operators:forget()
      world:await_lease()
      world:await_run()
      leader.process:signal("CONT")
      world:await("the old leader to exit", function()
        return not leader:is_running()
      end)
      operators:expect_deposed(leader)
    end,
  },
  {
    name = "kill -9",
    lane = "process",
    half = 1,
    weight = 6,
    inflict = function(world, turn)
      world:await_run()
      lanes.pass(turn.dice:between(0, 0.5))
      world.operators:replace("kill", world.is_long and turn.dice:index(5) == 1)
    end,
  },
  {
    name = "policy reloaded",
    lane = "policy",
    inflict = function(world)
      local version = world:unique("policy")
      world:await("the policy to be stored", function()
        local patch = { data = { ["site.lua"] = POLICY:format(version) } }
        return api.patch("ConfigMap", "itz-deployer-policies", patch, world.site.operator_namespace)
      end)
      world:await("a run that the new policy has marked", function()
        return world.flow.runs.policy == version
      end)
    end,
  },
}
