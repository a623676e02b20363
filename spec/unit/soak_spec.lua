-- A soak that passes proves something only if its checks can fail.
local Flow = require("spec.soak.flow")
local Slots = require("spec.soak.slots")
local Report = require("spec.soak.report")
local Usage = require("spec.soak.usage")
local files = require("spec.support.files")
local invariants = require("spec.soak.invariants")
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
