-- A soak that passes proves something only if its checks can fail.
local Flow = require("spec.soak.flow")
local Slots = require("spec.soak.slots")
local Story = require("spec.soak.story")
local Report = require("spec.soak.report")
local Usage = require("spec.soak.usage")
local application = require("spec.soak.application")
local content = require("spec.soak.content")
local files = require("spec.support.files")
local invariants = require("spec.soak.invariants")
local releases = require("spec.soak.releases")
local rt = require("deployer.native").rt

describe("the soak's checks", function()
  local flow, report, forgot
  before_each(function()
    local operators = {
      forgot_soon_after = function()
        return forgot
      end,
    }
    flow, report, forgot = Flow.new({ operators = operators }, 1), Report.new(), false
  end)

  local function see(case, status, uid)
    flow:see_deployment({ metadata = { name = case.name, uid = uid or case.name }, status = status }, false)
  end

  local function ended(case, phase, runs)
    see(case, { phase = phase, attempt = 1 })
    for number = 1, runs do
      flow.runs:note(case.name .. number, case.name)
    end
    return case
  end

  local function violations()
    report = Report.new()
    invariants.cases(flow, report)
    return table.concat(report.violations, "\n")
  end

  it("pass a chain that went well, and not a child that was made again", function()
    local parent = ended(flow:add("tekton", "chained"), "Succeeded", 1)
    ended(parent.child, "Succeeded", 1)
    assert.equal("", violations())
    see(parent.child, parent.child.status, "another uid")
    assert.matches("post%-deploy was created 2 times", violations())
  end)

  it("find a wrong phase, a run too many or too few, a relapse and a stranger", function()
    ended(flow:add("ansible", "fails"), "Succeeded", 1)
    ended(flow:add("awx", "succeeds"), "Succeeded", 2)
    ended(flow:add("manifests", "succeeds"), "Succeeded", 0)
    see(ended(flow:add("tekton", "succeeds"), "Failed", 1), { phase = "Succeeded", attempt = 1 })
    flow.runs:note("stray", "stranger")
    local found = violations()
    for _, words in ipairs({ "should be Failed", "had 2 in 1", "had 0 in 1", "went from Failed", "asked for stranger" }) do
      assert.matches(words, found, 1, true)
    end
  end)

  it("excuse a lost launch only where the operator lost its memory", function()
    local status = { phase = "Failed", failureCategory = "RunLost", attempt = 1, run = { ticket = "t" } }
    see(flow:add("awx", "succeeds"), status)
    assert.matches("RunLost", violations())
    forgot = true
    assert.equal("", violations())
  end)

  it("find a report of drift that nobody caused", function()
    local case = ended(flow:add("manifests", "succeeds"), "Succeeded", 1)
    local drifted = { type = "Drifted", status = "Unknown", message = "it is missing" }
    see(case, { phase = "Succeeded", attempt = 1, conditions = { drifted } })
    assert.equal("", violations())
    drifted.status = "True"
    see(case, case.status)
    assert.matches("drift that nobody caused (it is missing)", violations(), 1, true)
  end)

  it("find an object too many or too few, an old value and a wrong password", function()
    local function object(kind, name, data)
      return { kind = kind, metadata = { name = "shop-" .. name }, data = data }
    end
    local only, old = object("ConfigMap", "only-v2", { release = "v2" }), { release = "v1" }
    local settings = object("ConfigMap", "settings-bc84g6t22d", { release = "v2" })
    local login = object("Secret", "login", { password = rt.hash.base64(content.PASSWORD) })
    assert.equal(releases.planned("v2"), application.describe("shop", { login, settings, only }))
    for _, objects in ipairs({
      { login, settings },
      { login, settings, only, object("ConfigMap", "settings-4t4khm952f", old) },
      { login, object("ConfigMap", "settings", old), only },
      { object("Secret", "login", { password = "eA==" }), settings, only },
    }) do
      assert.not_equal(releases.planned("v2"), application.describe("shop", objects))
    end
  end)

  describe("of a story", function()
    local story, case
    local function see_job(name, container)
      local metadata = { name = name, uid = name, labels = { [content.DEPLOYMENT_LABEL] = case.name } }
      flow.runs:see_job({
        metadata = metadata,
        spec = { template = { spec = { containers = { { name = container } } } } },
      })
    end

    before_each(function()
      local world = { flow = flow, repositories = { for_pods = { commits = { v1 = "aaa", v2 = "bbb" } } } }
      function world.await(_, what, check)
        return assert(check(), "waited for " .. what)
      end
      story = Story.new(world, "helm", "told")
      case = ended(story.case, "Succeeded", 2)
      story:plan("Succeeded", "Succeeded")
      see(case, { phase = "Pending", attempt = 2 })
      see(case, { phase = "Succeeded", attempt = 2, release = "v2", commit = "bbb" })
      for _, name in ipairs({ "told-helm-1", "told-helm-2", "told-helm-uninstall-2" }) do
        see_job(name, "helm")
      end
      assert.equal("", violations())
    end)

    it("find a run or a Job of Helm too many", function()
      see_job("told-helm-uninstall-3", "helm")
      assert.matches("should have had 1 uninstalls by Helm, and had 2", violations())
      see_job("told-helm-3", "helm")
      assert.matches("should have had 2 Jobs of Helm, and had 3", violations())
      flow.runs:note("third", case.name)
      assert.matches("should have had 2 runs, and had 3", violations())
    end)

    it("find an attempt that ends twice", function()
      see(case, { phase = "Failed", attempt = 2 })
      assert.matches("went from Succeeded to Failed", violations())
    end)

    it("find a wrong commit, and an attempt that nobody asked for", function()
      story:expect_end({ phase = "Succeeded", release = "v2" })
      assert.error_matches(function()
        story:expect_end({ phase = "Succeeded", release = "v1" })
      end, "status.commit should be aaa, and is bbb")
      see(case, { phase = "Pending", attempt = 3 })
      assert.error_matches(function()
        story:expect_end({ phase = "Succeeded", release = "v2" })
      end, "status.attempt should be 2, and is 3")
    end)
  end)

  it("find a secret, also in base64", function()
    local outputs = { a = files.temp_file("is s3cret!"), b = files.temp_file("czNjcmV0"), c = files.temp_file("clean") }
    invariants.secrets({ "other", "s3cret" }, outputs, report)
    table.sort(report.violations)
    assert.same({ "a secret is in a: is s3cret!\n", "a secret is in b: czNjcmV0\n" }, report.violations)
  end)

  it("find a secret wherever it starts in a longer text in base64", function()
    for _, user in ipairs({ "ab", "abc", "x-oauth-basic" }) do
      local header = "Basic " .. rt.hash.base64(user .. ":git-token-9d2e@host")
      report = Report.new()
      invariants.secrets({ "git-token-9d2e" }, { log = files.temp_file(header) }, report)
      assert.same({ "a secret is in log: " .. header .. "\n" }, report.violations)
    end
  end)

  it("find a banner that has outlived its Deployment, while others come and go", function()
    local case = ended(flow:add("tekton", "succeeds"), "Succeeded", 1)
    local unseen = flow:add("awx", "fails")
    local banners = {}
    for index, name in ipairs({ "team." .. unseen.name, "other.web", "team." .. case.name }) do
      banners[index] = { metadata = { name = name .. ".status-banner" } }
    end
    assert.is_nil(invariants.orphan(flow, "team", banners))
    flow:see_deployment({ metadata = { name = case.name, uid = case.name } }, true)
    assert.matches(case.name .. ".status-banner is orphaned", invariants.orphan(flow, "team", banners), 1, true)
  end)

  it("find a slot too many, and not one that changed hands between two lists", function()
    local slots = Slots.new()
    local function show(uid, status, change)
      slots:see({ metadata = { uid = uid }, status = status }, change)
    end
    for uid = 1, Slots.LIMIT do
      show(uid, { phase = "Pending", admission = "Admitted" }, "MODIFIED")
      show(uid, { phase = "Running" }, "MODIFIED")
    end
    show("second", { phase = "Running" }, "LISTED")
    show(1, { phase = "Succeeded" }, "LISTED")
    show(2, { phase = "Running" }, "DELETED")
    show("third", { phase = "Pending", admission = "Admitted" }, "MODIFIED")
    show("fourth", { phase = "Pending", admission = "Queued" }, "ADDED")
    slots:judge(report)
    assert.same({}, report.violations)
    show("fourth", { phase = "Pending", admission = "Admitted" }, "MODIFIED")
    slots:judge(report)
    assert.matches(("up to %d slots"):format(Slots.LIMIT + 1), report.violations[1])
  end)

  it("tell growth from warming up", function()
    local usage = Usage.new()
    for index = 1, 400 do
      usage.gauges[1].samples[index] = 20000 + math.min(index, 100) * 100
      usage.gauges[2].samples[index] = 40 + math.floor(index / 10)
    end
    usage:judge(report)
    assert.same({ "not flat: descriptors, median of each quarter: 45, 55, 65, 75" }, report.violations)
  end)
end)
