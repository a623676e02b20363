local mock = require("deployer.mock")

describe("a site's engine on held_run", function()
  local function deploy(callbacks)
    local source = [[
      local refusal = require("lib.failures").config("No quota.")
      return require("engines.common.held_run").engine(require("lib.tables").merge({
        apiVersion = "batch/v1",
        kind = "Job",
        keep = { "status" },
        hold = { field = "suspend", value = true },
        name = function(_, attempt) return attempt.name end,
        objects = function() return { { spec = { template = { spec = {} } } } } end,
        outcome = function() end,
      }, { %s }))
    ]]
    local world = mock.new({ policy = { ["engines/own.lua"] = source:format(callbacks) } })
    return world:deploy({ engine = "own" }).status, world:list("Job")
  end

  it("creates its run and resumes it", function()
    local status, jobs = deploy("check = function() end")
    assert.same({ "Running", 1 }, { status.phase, #jobs })
    assert.is_nil(jobs[1].spec.suspend)
  end)

  for _, callback in ipairs({
    "objects = function() return nil, refusal end",
    "check = function() return nil, refusal end",
    "check = function() return refusal end",
  }) do
    it("fails, and creates nothing, with " .. callback, function()
      local status, jobs = deploy(callback)
      assert.same({ "Failed", "No quota.", {} }, { status.phase, status.message, jobs })
    end)
  end
end)

describe("a site's Job engine whose container git-cloner fails", function()
  local function status_after(add_cloner)
    local source = [[
      return require("engines.common.job").engine({
        suffix = "-own",
        component = "Own",
        objects = function(rt, attempt)
          local pod, config_map = { containers = { { name = "work", image = "work" } } }, nil
          %s
          return require("lib.tables").concat({ config_map }, { { spec = { template = { spec = pod } } } })
        end,
        explain = function(_, diagnostic) diagnostic.message = "The engine's own words." end,
      })
    ]]
    local world = mock.new({ policy = { ["engines/own.lua"] = source:format(add_cloner) } })
    local deployment = world:deploy({ engine = "own", repoName = "app", release = "v1" })
    local labels = { ["batch.kubernetes.io/controller-uid"] = world:run_of(deployment).metadata.uid }
    local ended = { terminated = { exitCode = 1, reason = "Error", message = "submodule roles/base" } }
    local pod = world:apply({
      apiVersion = "v1",
      kind = "Pod",
      metadata = { namespace = "default", name = "a-pod", labels = labels },
      spec = {},
    })
    world:patch(
      pod,
      { status = { phase = "Failed", initContainerStatuses = { { name = "git-cloner", state = ended } } } }
    )
    local status = world:finish(deployment, "Failed").status
    return { status.failureCategory, status.message }
  end

  it("is told which stage of the shared checkout failed", function()
    local status =
      status_after('config_map = require("engines.common.checkout").add(rt, attempt, pod, { image = "git" })')
    assert.same({ "CloneError", "The pod could not check out the submodule roles/base." }, status)
  end)

  it("explains a container of its own by itself", function()
    local status = status_after('pod.initContainers = { { name = "git-cloner", image = "git" } }')
    assert.same({ "JobFailed", "The engine's own words." }, status)
  end)
end)
