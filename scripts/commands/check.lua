-- itz-deployer check: loads a policy as the operator would, and says what is in it.
local step = require("lib.step")
local verb = require("commands.verb")

return verb(function(_, console)
  local policy = step.need(console.load_policy(assert(console.policy_dir)))
  policy.require("bundled.commands.check_summary")(console.print)
  return true
end)
