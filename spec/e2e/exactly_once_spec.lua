-- Deployment N lives in namespace N, and the relay disturbs the Nth write for it. So all go side by side.
local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local needs = require("spec.support.needs")

local VICTIMS = 17 -- more than a Deployment has writes, with those that tell of its pod
-- A write's number varies with conflicts and progress, so each that happens only once also has a victim of its own.
local AIMED = { "PREPARES([?]|$)", "RUNS([?]|$)", "RUNS/", "deployments([?]|$)" }

local function spec_of(kind)
  local ansible = kind == "Job" and { ansiblePlaybook = "playbook.yml" } or nil
  return { repoName = "app", release = "v1", ansible = ansible, podTemplate = Site.UNSCHEDULED }
end

-- The child has the other engine, so that a path tells its writes from its parent's.
local ENGINES = {
  { kind = "PipelineRun", child = "Job", prepares = "pipelines", runs = "pipelineruns" },
  { kind = "Job", child = "PipelineRun", prepares = "configmaps", runs = "jobs" },
}

needs.describe("cluster", "an attempt starts exactly once", function()
  local site, victims
  lazy_setup(function()
    site = Site.start({
      relay = true,
      settings = { pipelineNamespaces = "victim-*" },
      operator = { flags = { "--max-concurrent-reconciles=" .. 2 * VICTIMS } }, -- a held write takes up one
    })
    victims = {}
    for index = 1, VICTIMS + #AIMED do
      victims[index] = site:within(site:add_namespace("victim"))
    end
    for _, victim in ipairs(victims) do -- or its write could take a fault that is meant for a Deployment's
      eventually("the shipped Pipeline", function()
        return api.get("Pipeline", "itz-deployer-smoke-test", victim.namespace)
      end)
    end
  end)
  before_each(function() -- with the release at hand, the number of writes does not depend on how long a fetch takes
    site:deploy("warm")
    site:wait("warm", "Running")
    site.relay:clear_requests()
  end)
  after_each(function()
    site:clean()
  end)
  lazy_teardown(function()
    site:stop()
  end)

  local function deploy_all(engine, name, disturb)
    for index, victim in ipairs(victims) do
      local aim = AIMED[index - VICTIMS]
      local kinds = (aim or "deployments|consolenotifications|PREPARES|RUNS"):gsub(
        "%u+",
        { PREPARES = engine.prepares, RUNS = engine.runs }
      )
      disturb(site.relay, aim and 1 or index, ("^(?!.*post-deploy)(?=.*%s).*/(%s)"):format(victim.namespace, kinds))
    end
    for _, victim in ipairs(victims) do
      local spec = spec_of(engine.kind)
      spec.postDeployment = spec_of(engine.child)
      victim:deploy(name, spec)
    end
  end

  local function is_released(run)
    return not run.spec.suspend and run.spec.status ~= "PipelineRunPending"
  end

  local function has_chained(status)
    local condition = Site.condition(status, "PostDeployment")
    return condition and condition.reason == "Running"
  end

  -- The objects of each victim's namespace, in one request.
  local function snapshot(kind, query)
    local by_namespace = {}
    for _, victim in ipairs(victims) do
      by_namespace[victim.namespace] = {}
    end
    for _, object in ipairs(api.list(kind, nil, query)) do
      table.insert(by_namespace[object.metadata.namespace] or {}, object)
    end
    return by_namespace
  end

  local function made_for(name, kind)
    return snapshot(kind, "labelSelector=techzone.ibm.com/deployment=" .. name)
  end

  local function named(name)
    return snapshot("Deployment", "fieldSelector=metadata.name=" .. name)
  end

  -- Ends each run that is released, until every Deployment has chained or is held by the relay.
  local function drive(engine, name, finished)
    return eventually("each Deployment to chain or be held", function()
      local held, deployments, runs, is_busy = {}, named(name), made_for(name, engine.kind), nil
      for _, write in ipairs(site.relay:stalls()) do
        held[write.path:match("victim%-%x+")] = write
      end
      for _, victim in ipairs(victims) do
        local status = not held[victim.namespace] and deployments[victim.namespace][1].status
        if status and not has_chained(status) then
          is_busy = victim.namespace .. ": " .. (status.message or "")
          local run = runs[victim.namespace][1]
          finished[victim] = finished[victim] or (run and is_released(run) and victim:finish(name))
        end
      end
      return not is_busy and held, is_busy
    end, 90)
  end

  local function assert_once(engine, name, finished)
    local created = {}
    for _, write in ipairs(site.relay:writes()) do
      local collection = write.method == "POST" and write.status == 201 and write.path:match("victim%-.*")
      if collection then
        created[collection] = (created[collection] or 0) + 1
      end
    end
    local deployments, all_runs = named(name), made_for(name, engine.kind)
    local children, their_runs = made_for(name, "Deployment"), made_for(name .. "-post-deploy", engine.child)
    for _, victim in ipairs(victims) do
      local status, runs = deployments[victim.namespace][1].status, all_runs[victim.namespace]
      assert.equal("Succeeded", status.phase)
      assert.equal(1, #runs)
      assert.equal(finished[victim].metadata.uid, runs[1].metadata.uid)
      assert.equal(status.run.uid, runs[1].metadata.uid)
      assert.equal(1, #children[victim.namespace])
      assert.equal(1, #their_runs[victim.namespace])
      -- One that was made, deleted and made again would count as one above.
      for _, plural in ipairs({ engine.prepares, engine.runs, "deployments" }) do
        assert.equal(1, created[victim.namespace .. "/" .. plural], plural)
      end
      if engine.kind == "Job" then
        assert.equal(1, #Site.pods(runs[1]))
      end
    end
  end

  local function assert_every_write_was_hit(engine, writes)
    local seen = {}
    for _, write in pairs(writes) do
      assert.is_nil(write.path:find(victims[VICTIMS].namespace, 1, true), "there are more writes than victims")
      local target = write.path:match("/(status)$") or write.path:match("victim%-%x+/(%a+)") or "banner"
      seen[write.method .. " " .. target] = true
    end
    assert.same({
      ["PATCH deployments"] = true,
      ["POST " .. engine.prepares] = true,
      ["POST " .. engine.runs] = true,
      ["PATCH status"] = true,
      ["PATCH " .. engine.runs] = true,
      ["PATCH banner"] = true,
      ["POST deployments"] = true,
    }, seen)
  end

  for _, engine in ipairs(ENGINES) do
    it("with a " .. engine.kind .. ", after whichever write the operator is killed", function()
      local name, finished = "killed-" .. engine.runs, {}
      deploy_all(engine, name, site.relay.hold_write)
      local held = drive(engine, name, finished)
      site.operator:kill()
      site.relay:clear_faults()

      assert_every_write_was_hit(engine, held)
      local deployments = named(name)
      for namespace, runs in pairs(made_for(name, engine.kind)) do
        if runs[1] and is_released(runs[1]) then -- only a run that status names may be at work
          assert.equal(runs[1].metadata.uid, deployments[namespace][1].status.run.uid)
        end
      end

      site:start_operator()
      drive(engine, name, finished)
      assert_once(engine, name, finished)
    end)

    it("with a " .. engine.kind .. ", whichever reply is lost", function()
      local name, finished = "lost-" .. engine.runs, {}
      deploy_all(engine, name, site.relay.drop_reply)
      drive(engine, name, finished)
      assert_every_write_was_hit(
        engine,
        site.relay:requests(function(request)
          return request.cut
        end)
      )
      assert_once(engine, name, finished)
    end)
  end
end)
