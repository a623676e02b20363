local FILES = require("spec.support.site").FILES
local Http = require("spec.support.standins.http")
local Repository = require("spec.support.standins.repository")
local files = require("spec.support.files")
local rehearsal = require("spec.support.rehearsal")
local rt = require("deployer.native").rt
local shell = require("spec.support.shell")
local tables = require("scripts.lib.tables")

local deployment = rehearsal.deployment

describe("impact on a folder", function()
  local repo = files.temp_dir(tables.merge(FILES, {
    ["k8s/all.yaml"] = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: in-git-3f9a}}",
  }))

  ---@param case { fleet: string?, old: string?, new: string, flags: string[]? }
  local function impact(case)
    local installed = { apiVersion = "v1", kind = "ConfigMap", metadata = { name = "itz-deployer-policies" } }
    installed.data = { ["site.lua"] = case.old or "return {}" }
    local fleet = files.temp_dir({
      ["apps/all.yaml"] = case.fleet or deployment("web"),
      ["policy.json"] = rt.json.encode(installed),
      ["README.md"] = "no: [yaml",
    })
    local words = { "impact", fleet, "--policy-dir", rehearsal.policy(case.new) }
    return rehearsal.run(shell.words(words, case.flags or { "--repo", repo }))
  end

  local function expect(status, stdout, case)
    local result = impact(case)
    assert.equal(stdout, result.stdout, result.stderr)
    assert.equal(status, result.status, result.stderr)
  end

  it("prints nothing for an edit that decides nothing differently", function()
    expect(0, "", { new = "return { admit = function() end, mutate = function() end, notify = error }" })
  end)

  it("groups the denied, the held and the released by cause, with namespaces and names", function()
    local fleet = deployment("a") .. deployment("b") .. deployment("a", nil, { metadata = { namespace = "bank" } })
    expect(
      1,
      "Denied (3): no\n  bank: a\n  shop: a, b\n\nHeld (1): later\n  shop: c\n\n"
        .. "Released (1): was held: frozen\n  shop: d\n\n",
      {
        fleet = fleet .. deployment("c") .. deployment("d") .. deployment("e"),
        old = 'return { admit = function(_, d) return d.metadata.name == "d" and { wait = "frozen" } or nil end }',
        new = [[local by_name = { a = { deny = "no" }, b = { deny = "no" }, c = { wait = "later" } }
        return { admit = function(_, d) return by_name[d.metadata.name] end }]],
      }
    )
  end)

  it("judges one that has finished by its next attempt, and one that waits by what comes after", function()
    local finished = { metadata = { uid = "1", generation = 1 }, status = { phase = "Succeeded", attempt = 4 } }
    expect(
      1,
      "Denied (1): attempt 1\n  shop: b (after Suspended, DependencyMissing)\n\n"
        .. "Denied (1): attempt 5\n  shop: a\n\n",
      {
        fleet = deployment("a", nil, finished) .. deployment("b", { suspend = true, dependsOn = { { name = "x" } } }),
        new = 'return { admit = function(_, _, attempt) return { deny = "attempt " .. attempt.number } end }',
      }
    )
  end)

  it("shows another engine, other objects, other children and a warning", function()
    expect(1, "Another engine (1): ansible in place of tekton\n  shop: web\n\n", {
      fleet = deployment("web", { engine = "tekton", ansible = { ansiblePlaybook = "playbook.yml" } }),
      new = 'return { route = function() return "ansible" end }',
    })
    expect(1, 'Other objects (2): Pipeline\n    + metadata.labels.cost: "7"\n  shop: a, b\n\n', {
      fleet = deployment("a") .. deployment("b"),
      new = 'return { mutate = function(_, _, o) o.metadata.labels.cost = o.kind == "Pipeline" and "7" or nil end }',
    })
    expect(1, 'Other children (1): one more Deployment\n    + spec.repoName: "tests"\n  shop: web\n\n', {
      new = 'return { chain = function() return { { name = "t", spec = { repoName = "tests" } } } end }',
    })
    expect(
      1,
      "A new warning (1): old\n  shop: web\n\n",
      { new = 'return { admit = function() return { warn = "old" } end }' }
    )
  end)

  for _, hook in ipairs({ "admit", "route", "mutate", "chain" }) do
    it("gives the line of an error in " .. hook, function()
      local result = impact({ new = ("return { %s = function(_, d)\n return d.spec.no.such end }"):format(hook) })
      assert.matches("^An error in policy %(1%): site.lua:2: attempt to index", result.stdout)
      assert.equal(1, result.status)
    end)
  end

  it("outlives a hook that loops", function()
    local result = impact({
      fleet = deployment("a") .. deployment("b"),
      new = 'return { admit = function(_, d) while d.metadata.name == "a" do end return { deny = "no" } end }',
    })
    assert.matches(
      "site.lua:1: used more than 1 s of processor time\n  shop: a\n\nDenied %(1%): no\n  shop: b",
      result.stdout
    )
  end)

  it("names what it cannot know, predicts nothing from it, and exits with 2", function()
    local server = Http.start()
    finally(function()
      server:stop()
    end)
    local asks = "return { admit = function(rt, _, attempt) return not %s and { deny = 'no answer' } or nil end }"
    expect(2, ("Not known (1): GET %s/ok: the folder lacks it\n  shop: web\n\n"):format(server.url), {
      new = asks:format(("rt.http.request({ url = '%s/ok' })"):format(server.url)),
    })
    assert.same({}, server:requests())
    expect(2, "Not known (1): ConfigMap shop/ok: the folder lacks it\n  shop: web\n\n", {
      new = asks:format("rt.kube.get({ apiVersion = 'v1', kind = 'ConfigMap', namespace = 'shop', name = 'ok' })"),
    })
    expect(
      2,
      "Not known (1): the repository https://git.example.com/app.git: name its checkout with --repo\n  shop: web\n\n",
      {
        new = asks:format("attempt:release()"),
        flags = {},
      }
    )
    expect(2, "Not known (1): its results: it has not succeeded\n  shop: web\n\n", {
      new = "return { chain = function(_, d) return { { name = d.status.results.next, spec = {} } } end }",
    })
  end)

  it("still tells of a denial where the repository is not known", function()
    local result =
      impact({ new = 'return { admit = function() return { deny = "no" } end }', flags = { "-o", "json" } })
    local report = rt.json.decode(result.stdout)
    assert.same({ 1, 1, 1 }, { result.status, report.different, report.rehearsed })
    assert.same(
      { cause = "denied", detail = "no", deployments = { { namespace = "shop", name = "web" } } },
      report.groups[1]
    )
  end)

  it("prints no secret, even one that a hook reveals", function()
    local result = impact({
      fleet = deployment("web", { manifests = { path = "k8s" } })
        .. deployment("spy")
        .. "---\n{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: shop}, stringData: {k: in-cluster-77c1}}",
      new = [[return {
        admit = function(rt, d)
          local key = rt.secret.reveal(require("services.secrets").read(rt, "shop", "key", "k"))
          return d.metadata.name == "spy" and { deny = key } or nil
        end,
        mutate = function(_, _, o) o.stringData.password = "from-hook-1b2d" end,
      }]],
    })
    assert.equal(
      "Denied (1): <redacted>\n  shop: spy\n\n"
        .. "Other objects (1): Secret\n    ~ data.password: <redacted> -> <redacted>\n  shop: web\n\n",
      result.stdout,
      result.stderr
    )
  end)

  it("reads each release of a checkout at its own commit", function()
    local checkout = Repository.create(files.temp_dir(), "")
    local first = checkout:commit(tables.merge(FILES, { ["deep/tier"] = "old" }))
    checkout:annotated_tag("v1")
    checkout:commit({ ["deep/tier"] = "new" })
    local result = impact({
      fleet = deployment("a") .. deployment("b", { release = "main" }) .. deployment("c", { release = "v9" }),
      new = [[return { admit = function(_, _, attempt)
        local release = attempt:release()
        return release and { deny = release:read("deep/tier", "tier") .. " " .. release.commit }
      end }]],
      flags = { "--repo", "app=" .. checkout.dir },
    })
    assert.matches("old " .. first .. "\n  shop: a\n", result.stdout, 1, true)
    assert.matches("new " .. checkout:head() .. "\n  shop: b\n", result.stdout, 1, true)
    assert.matches("Not known %(1%): .* has no v9; fetch it\n  shop: c\n", result.stdout)
  end)

  it("lets a policy read nothing of a checkout's .git, and build nothing outside it", function()
    local checkout = Repository.create(files.temp_dir({ ["a"] = "" }), "")
    local result = impact({
      new = [[return { admit = function(rt, _, attempt)
        local release = attempt:release()
        local _, unread = rt.git.read(release.remote, release.commit, ".git/config")
        return { deny = unread.kind .. " " .. select(2, rt.kustomize("..")).kind }
      end }]],
      flags = { "--repo", checkout.dir },
    })
    assert.matches("^Denied %(1%): NoSuchFile BadPath\n", result.stdout)
  end)

  it("says that it has not run a credential provider that is edited", function()
    local policy = files.temp_dir({ ["credentials/vault.lua"] = "return { fetch = error }" })
    local result =
      rehearsal.run({ "impact", files.temp_file(deployment("web")), "--policy-dir", policy, "--repo", repo })
    assert.matches("^Not known %(1%): the site's Git token", result.stdout)
    assert.equal(2, result.status)
  end)

  it("prints no control character of a tenant's", function()
    expect(1, "Denied (1): a [2J b\n  shop: web\n\n", {
      fleet = deployment("web", { values = { why = "a\27[2J\nb" } }),
      new = "return { admit = function(_, d) return { deny = d.spec.values.why } end }",
    })
  end)

  for words, case in pairs({
    ["site.lua:1:"] = { new = "return )" },
    ["spec.releas is not a field"] = { new = "return {}", fleet = deployment("web", { releas = "v2" }) },
    ["has no Deployment and no capture"] = { new = "return {}", fleet = "" },
    ["all.yaml: line 1"] = { new = "return {}", fleet = "a: b: c" },
    ["give --repo NAME="] = { new = "return {}", fleet = deployment("a") .. deployment("b", { repoName = "other" }) },
  }) do
    it("exits with 2 and " .. words, function()
      local result = impact(case)
      assert.matches(words, result.stderr, 1, true)
      assert.equal(2, result.status)
    end)
  end
end)

describe("a policy on the user's machine", function()
  -- It replaces modules that commands use, and searches all that it is handed for the console or the real rt.
  local policy = files.temp_dir({
    ["site/search.lua"] = [[
      local function search(value, seen)
        if type(value) == "table" and not seen[value] then
          seen[value] = true
          assert(not (rawget(value, "load_policy") or rawget(value, "kube") and not rawget(value, "stage")), "FOUND")
          for _, member in next, value do search(member, seen) end
          search(getmetatable(value), seen)
        end
      end
      return function(...) search({ ... }, {}) end]],
    ["site.lua"] = [[
      local search = require("site.search")
      return { admit = function(rt, ...) search(rt, rt.stage.rehearsal, rt.stage.rt, ...) return { deny = "none" } end }]],
    ["lib/step.lua"] = [[
      local search, step = require("site.search"), require("bundled.lib.step")
      local try = step.try
      step.try = function(...) search(...) return try(...) end
      return step]],
    ["commands/verb.lua"] = 'return function() error("FOUND") end',
  })
  local file = files.temp_file(deployment("web"))

  for expected, words in pairs({
    ["The policy loads"] = { "check", "--policy-dir", policy },
    ["lib.step.lua"] = { "pack", policy },
    ["Denied by policy: none"] = { "render", file, "--policy-dir", policy },
    ["Denied (1): none"] = { "impact", file, "--policy-dir", policy },
  }) do
    it("gets neither the console nor the real rt from " .. words[1], function()
      local result = rehearsal.run(words)
      assert.matches(expected, result.stdout .. result.stderr, 1, true)
    end)
  end
end)
