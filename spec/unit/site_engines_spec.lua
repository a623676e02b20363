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

describe("the argument of an engine's base", function()
  local JOB = "{ { spec = { template = { spec = { containers = { { name = 'a', image = 'a' } } } } } } }"
  for base, own in pairs({
    job = 'suffix = "-own", component = "Own"',
    held_run = [[apiVersion = "batch/v1", kind = "Job", keep = { "status" }, hold = { field = "suspend", value = true },
      name = function() return "app-own" end, outcome = function() end]],
  }) do
    local function world_with(members, objects)
      local source = 'return require("engines.common.%s").engine({ %s, objects = function() return %s end, %s })'
      return mock.new({ policy = { ["engines/own.lua"] = source:format(base, own, objects or JOB, members) } })
    end

    it("may have an Engine's own members, in " .. base, function()
      local world = world_with([[
        applies = function() return true end,
        validate = function(spec) return spec.release == "v0" and "too old" or nil end,
        finalize = function(rt) rt.log.info("finalized") end]])
      assert.matches("Too old", world:deploy({ release = "v0" }, { name = "old" }).status.message)
      local deployment = world:deploy()
      assert.equal("own", deployment.status.engine)
      world:delete(deployment)
      assert.is_table((require("scripts.lib.tables").find(world.logs, "message", "finalized")))
    end)

    it("may have no other key, in " .. base, function()
      for _, key in ipairs({ "finalise", "advance" }) do
        local _, problem = pcall(world_with, key .. " = print")
        assert.matches(("^engines/own.lua:%%d+: %s.engine: %s is none of"):format(base, key), problem)
      end
    end)

    it("is named by its file if `objects` returns no list, in " .. base, function()
      for _, result in ipairs({ "nil", "{}", "{ spec = {} }" }) do
        local world = world_with("", result)
        world:expect_error("`objects` must return")
        assert.matches("engines/own.lua: `objects` must return a list", world:deploy({ engine = "own" }).status.message)
      end
    end)
  end
end)

describe("a site's pod with the checkout", function()
  local function pod_from(fields)
    local source = [[
      return require("engines.common.job").engine({
        suffix = "-own",
        component = "Own",
        objects = function(rt, attempt)
          local pod = { containers = { { name = "work", image = "work" } }, %s }
          return { require("engines.common.checkout").add(rt, attempt, pod), { spec = { template = { spec = pod } } } }
        end,
      })
    ]]
    local world = mock.new({ policy = { ["engines/own.lua"] = source:format(fields) } })
    return world:run_of(world:deploy({ engine = "own" })).spec.template.spec
  end

  it("has what the Pod Security level restricted demands", function()
    local pod = pod_from("")
    local expected =
      { runAsNonRoot = true, runAsUser = 1001, runAsGroup = 0, seccompProfile = { type = "RuntimeDefault" } }
    assert.same(expected, pod.securityContext)
    for _, container in ipairs({ pod.initContainers[1], pod.containers[1] }) do
      assert.same({ allowPrivilegeEscalation = false, capabilities = { drop = { "ALL" } } }, container.securityContext)
    end
  end)

  it("keeps a securityContext of its own, and its containers get none", function()
    local pod = pod_from("securityContext = { runAsUser = 0 }")
    assert.same({ runAsUser = 0 }, pod.securityContext)
    assert.is_nil(pod.containers[1].securityContext)
  end)

  it("has Git trust /workspace, whoever owns it", function()
    local variable = pod_from("").containers[1].env[1]
    local command = { "env", variable.name .. "=" .. variable.value, "git", "config", "--get-all", "safe.directory" }
    assert.matches("/workspace", require("spec.support.shell").run(command))
  end)
end)
