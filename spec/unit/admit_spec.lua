local helpers = require("spec.support.world")

local APPROVED = "example.test/approved"

local function admitting(body)
  local world =
    helpers.new({ policy = { ["site.lua"] = "return { admit = function(rt, d, attempt) " .. body .. " end }" } })
  world:repository("app", { ["refs/heads/main"] = { ["site.yml"] = "# reviewed" } })
  return world
end

local function push(world, text)
  world:repository("app", { ["refs/heads/main"] = { ["site.yml"] = text } })
end

describe("admit, with the attempt", function()
  local ON_MAIN = { release = "main", ansible = helpers.PLAYBOOK }
  local APPROVAL = ([[
    local release, failure = attempt:release()
    if not release then return nil, failure end
    if (d.metadata.annotations or {})[%q] ~= release.commit then return { wait = release.commit } end
  ]]):format(APPROVED)

  local function awaited(world)
    return helpers.status(world).message:match("^Held by policy: (%x+)$")
  end

  local function approve(world, commit)
    return world:patch(world:get("Deployment", "app"), { metadata = { annotations = { [APPROVED] = commit } } }).status
  end

  it("lets no later commit through on the approval of an earlier one", function()
    local world = admitting(APPROVAL)
    world:deploy(ON_MAIN)
    local reviewed = awaited(world)
    push(world, "# not reviewed")
    world:advance(60)
    assert.equal("Pending", approve(world, reviewed).phase)
    local later = awaited(world)
    assert.are_not.equal(reviewed, later)
    assert.equal(later, approve(world, later).commit)
  end)

  it("runs the commit that it saw, though the branch moves while it decides", function()
    local world = admitting([[
      rt.http.request({ url = "https://review.example.test/" .. attempt:release().commit })
    ]])
    world:route("https://review.example.test/", function()
      push(world, "# pushed meanwhile")
      world.now = world.now + 60
      return {}
    end)
    local status = world:deploy(ON_MAIN).status
    assert.same({ 1, "https://review.example.test/" .. status.commit }, { #world.requests, world.requests[1].url })
  end)

  it("is asked about the commit of a run that a crash left held", function()
    local world = admitting(APPROVAL)
    world:deploy(ON_MAIN)
    local first = awaited(world)
    local clear = world:fail({ verb = "status" })
    approve(world, first)
    push(world, "# second")
    world:deploy({ release = "main", ansible = helpers.PLAYBOOK }, { name = "probe" })
    clear()
    world:patch(world:get("Deployment", "app"), { metadata = { annotations = { [APPROVED] = "withdrawn" } } })
    world:advance(120)
    assert.are_not.equal(first, helpers.status(world, "probe").message:match("%x+$"))
    assert.same({ first, true }, { awaited(world), world:list("Job")[1].spec.suspend })
  end)

  it("can read the files that will run", function()
    local world = admitting('return { deny = attempt:release():read("site.yml") }')
    assert.equal("Denied by policy: # reviewed", world:deploy(ON_MAIN).status.message)
  end)

  for _, body in ipairs({ APPROVAL, "assert(attempt:release())" }) do
    it("fails a release that does not exist as it would with no hook", function()
      local world = admitting(body)
      if body ~= APPROVAL then
        world:expect_error("cannot fetch app at typo")
      end
      assert.equal("CloneError", world:deploy({ release = "typo" }).status.failureCategory)
    end)
  end

  it("denies nothing because Git is down", function()
    local world = admitting('if not attempt:release() then return { deny = "unreadable" } end')
    world:fail({ verb = "resolve", times = 2 })
    assert.equal("Pending", world:deploy(ON_MAIN).status.phase)
    world:advance(60)
    assert.equal("Running", helpers.status(world).phase)
  end)

  it("runs nothing in the try in which it could not see the release", function()
    local world = admitting("attempt:release()")
    world:fail({ verb = "resolve", times = 1 })
    assert.same({ "Pending", {} }, { world:deploy(ON_MAIN).status.phase, world:list("Job") })
  end)
end)
