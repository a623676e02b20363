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

  ---@param case { fleet: string?, old: string|table?, new: string|table, flags: string[]? } a policy is site.lua, or files
  local function impact(case)
    local installed = { apiVersion = "v1", kind = "ConfigMap", metadata = { name = "itz-deployer-policies" } }
    installed.data = type(case.old) == "table" and case.old or { ["site.lua"] = case.old or "return {}" }
    local fleet = files.temp_dir({
      ["apps/all.yaml"] = case.fleet or deployment("web"),
      ["policy.json"] = rt.json.encode(installed),
      ["README.md"] = "no: [yaml",
    })
    local policy = type(case.new) == "table" and files.temp_dir(case.new) or rehearsal.policy(case.new)
    local words = { "impact", fleet, "--policy-dir", policy }
    return rehearsal.run(shell.words(words, case.flags or { "--repo", repo }))
  end

  local function expect(status, stdout, case)
    local result = impact(case)
    assert.equal(stdout, result.stdout, result.stderr)
    assert.equal(status, result.status, result.stderr)
  end

  it("prints nothing for an edit that decides nothing differently", function()
    expect(0, "", { new = "return { admit = function() end, mutate = function() end, notify = function() end }" })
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
    expect(1, 'Other children (1): one more Deployment\n    + spec.engine: "tekton"\n  shop: web\n\n', {
      new = 'return { chain = function() return { { name = "t", spec = { engine = "tekton", typo = 1 } } } end }',
    })
    expect(
      1,
      "A new warning (1): old\n  shop: web\n\n",
      { new = 'return { admit = function() return { warn = "old" } end }' }
    )
  end)

  for _, hook in ipairs({ "admit", "route", "mutate", "chain", "teardown", "notify" }) do
    it("gives the line of an error in " .. hook, function()
      local result = impact({ new = ("return { %s = function(_, d)\n return d.spec.no.such end }"):format(hook) })
      assert.matches("^An error in policy %(1%): [%a :]*site.lua:2: attempt to index", result.stdout)
      assert.equal(1, result.status)
    end)
  end

  for _, hook in ipairs({ "admit", "route", "mutate", "chain", "teardown" }) do
    it("gives the line of " .. hook .. " if it returns nonsense", function()
      local result = impact({ new = ("return {\n\n %s = function() return 7 end }"):format(hook) })
      assert.matches("^An error in policy %(1%): [%a :]*site.lua:3: " .. hook .. " must return", result.stdout)
    end)
  end

  it("calls notify for each way in which a run may end", function()
    for _, phase in ipairs({ "Succeeded", "Failed" }) do
      expect(1, ("An error in policy (1): notify: site.lua:1: %s\n  shop: web\n\n"):format(phase), {
        new = ("return { notify = function(_, d, _, to) return to == %q and error(d.status.phase) end }"):format(phase),
      })
    end
  end)

  it("tries a deletion only if teardown, or what it uses, has changed", function()
    local site = [[local teams = require("site.teams")
      return {
        admit = function() return %s end,
        teardown = function(rt) return teams.frozen and { wait = "frozen" } or rt.http.request({ url = "https://a.test" }) end,
      }]]
    local function policy(admits, is_frozen)
      return { ["site.lua"] = site:format(admits), ["site.teams.lua"] = ("return { frozen = %s }"):format(is_frozen) }
    end
    expect(0, "", { old = policy("nil", false), new = policy("{}", false) })
    expect(1, "Held (1): on deletion: frozen\n  shop: web\n\n", { new = policy("nil", true) })
    local result = impact({ old = policy("nil", true), new = policy("nil", false) })
    assert.matches("^Not known %(1%): on deletion: GET https://a.test", result.stdout)
  end)

  it("runs an edited health script on the objects as they are, and names it if there are none", function()
    local fleet = deployment("web", { manifests = { path = "k8s" } })
    local live = fleet .. "---\n{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: shop}, type: Opaque}"
    local function script(text)
      return { ["health/Secret.lua"] = text }
    end
    expect(1, "Another health (1): Secret: Degraded (Opaque) in place of Healthy\n  shop: web\n\n", {
      fleet = live,
      new = script('return { status = "Degraded", message = obj.type }'),
    })
    expect(0, "", { fleet = live, new = script('return { status = "Healthy" }') })
    local result = impact({ fleet = live, new = script("return obj.no.such") })
    assert.matches("^An error in policy %(1%): Secret: its health script failed: health/Secret.lua:1:", result.stdout)
    expect(2, "Not exercised: health/Secret.lua\n", { new = script("return obj.no.such") })
  end)

  it("names each edit that nothing has run, and no other", function()
    local site = [[local LIMIT = %d
      local function unused() return LIMIT end
      return {
        admit = function(_, d) return d.spec.suspend and unused() or nil end,
        controllers = { {
          name = "tags", watch = { apiVersion = "v1", kind = "%s" },
          reconcile = function() end,
        } },
      }]]
    local old = { ["site.lua"] = site:format(1, "Pod") }
    expect(0, "", { old = old, new = { ["site.lua"] = "-- Moved.\n" .. site:format(1, "Pod"), ["README.md"] = "" } })
    expect(2, "Not exercised: site.lua:2: unused\n", { old = old, new = site:format(2, "Pod") })
    expect(2, "Not exercised: site.lua:7: reconcile\n", { old = old, new = site:format(1, "Node") })
    assert.matches("site.lua: reconcile, which is removed", impact({ old = old, new = "return {}" }).stdout)
    expect(2, "Not exercised: engines/tekton.lua:3: cancel\nNot exercised: more.yaml\n", {
      new = {
        ["engines/tekton.lua"] = [[return require("lib.tables").merge(require("bundled.engines.tekton"), {
          validate = function() end,
          cancel = function() error("broken") end,
        })]],
        ["more.yaml"] = "{apiVersion: v1, kind: Namespace, metadata: {name: more}}",
      },
    })
  end)

  for words, child in pairs({
    ["cannot create Deployment t: spec.release is required"] = '{ name = "t", spec = { repoName = "a" } }',
    ["cannot create Deployment t: spec.suspend must be of type boolean"] = '{ name = "t", spec = { suspend = 1 } }',
    ["cannot create Deployment A_B: metadata.name must be"] = '{ name = "A_B", spec = { engine = "tekton" } }',
    ["cannot create Deployment db: it exists already"] = '{ name = "db", spec = { engine = "tekton" } }',
    ["Deployment t would fail: "] = '{ name = "t", spec = { engine = "tecton" } }',
  }) do
    it("predicts no child, but: " .. words, function()
      local result = impact({
        fleet = deployment("web") .. deployment("db"),
        new = ('return { chain = function(_, d) return { d.metadata.name == "web" and %s or nil } end }'):format(child),
      })
      assert.matches("Other children (1): " .. words, result.stdout, 1, true)
      assert.not_matches("one more", result.stdout)
    end)
  end

  it("takes an object, or all others of a kind, for absent if the folder says so", function()
    local new = [[return { admit = function(rt)
      local _, failure = rt.kube.get({ apiVersion = "v1", kind = "ConfigMap", namespace = "shop", name = "ok" })
      local pods = rt.kube.list({ apiVersion = "v1", kind = "Pod", namespace = "shop" })
      return { deny = ("%s, %s"):format(failure.kind, pods and #pods) }
    end }]]
    local fleet = deployment("web")
      .. "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: shop}, absent: true}\n"
      .. "---\n{apiVersion: v1, kind: Pod, absent: true}\n"
    expect(1, "Denied (1): NotFound, 0\n  shop: web\n\n", { fleet = fleet:format("ok"), new = new })
    assert.matches("^Not known %(1%): ConfigMap shop/ok", impact({ fleet = fleet:format("other"), new = new }).stdout)
  end)

  it("keeps to the namespace of -n, which is also that of a Deployment with none", function()
    local bare = deployment("c"):gsub("  namespace: shop\n", "")
    expect(1, "Denied (2): no\n  bank: b, c\n\n", {
      fleet = deployment("a") .. deployment("b", nil, { metadata = { namespace = "bank" } }) .. bare,
      new = 'return { admit = function() return { deny = "no" } end }',
      flags = { "--repo", repo, "-n", "bank" },
    })
  end)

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
    expect(
      2,
      "Not known (1): ConfigMap shop/ok: the folder lacks it; add it, or declare it `absent: true`\n  shop: web\n\n",
      {
        new = asks:format("rt.kube.get({ apiVersion = 'v1', kind = 'ConfigMap', namespace = 'shop', name = 'ok' })"),
      }
    )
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
    assert.same({ 2, 1, 1 }, { result.status, report.different, report.rehearsed })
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
    local policy = files.temp_dir({ ["credentials/vault.lua"] = "return { fetch = function() end }" })
    local result =
      rehearsal.run({ "impact", files.temp_file(deployment("web")), "--policy-dir", policy, "--repo", repo })
    assert.equal("Not exercised: credentials/vault.lua:1: fetch\n", result.stdout)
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
    ["and no capture in namespace bank"] = { new = "return {}", flags = { "-n", "bank" } },
    ["--repo ap: no Deployment or hook has"] = { new = "return {}", flags = { "--repo", "ap=" .. repo } },
    ["has no policy"] = { new = { ["site_spec.lua"] = "" } },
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

for _, verb in ipairs({ "impact", "explain", "capture", "diff", "render", "check" }) do
  it("the help of " .. verb .. " has --policy-dir", function()
    assert.matches("\n +%-%-policy%-dir DIR ", rehearsal.run({ verb, "--help" }).stdout)
  end)
end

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
