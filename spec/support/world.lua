---Short cuts for unit specs on the mock kit.
local mock = require("deployer.mock")
local tables = require("scripts.lib.tables")

local helpers = { PLAYBOOK = { ansiblePlaybook = "site.yml" } }

---A world whose repository `app` has these releases too, each with a playbook and a commit of its own.
function helpers.new(options, releases)
  local world = mock.new(options)
  for _, release in ipairs(releases or {}) do
    world:repository("app", { [release] = { ["site.yml"] = "# " .. release } })
  end
  return world
end

---Applies a Deployment with just that spec, where `world:deploy` would add a repository and settle.
function helpers.submit(world, name, spec)
  local api_version = "techzone.techzone.ibm.com/v1alpha1"
  return world:apply({ apiVersion = api_version, kind = "Deployment", metadata = { name = name }, spec = spec })
end

---Does what Tekton does first. Until then the operator takes its controller to be down.
function helpers.take_up(world, deployment)
  local running = { type = "Succeeded", status = "Unknown", reason = "Running" }
  world:patch(world:run_of(deployment), { status = { conditions = { running } } })
  return deployment
end

function helpers.status(world, name, namespace)
  return world:get("Deployment", name or "app", namespace).status
end

function helpers.annotate(world, deployment, request, value)
  return world:patch(deployment, { metadata = { annotations = { ["techzone.ibm.com/" .. request] = value } } })
end

function helpers.condition(status, name)
  return (tables.find(assert(status.conditions), "type", name))
end

function helpers.reasons(world, deployment)
  local reasons = {}
  for index, event in ipairs(world:events(deployment)) do
    reasons[index] = event.reason
  end
  return reasons
end

return helpers
