-- The commands that need a cluster, with the mock in its place. spec/e2e/rehearsal_spec.lua has a real one.
local files = require("spec.support.files")
local mock = require("deployer.mock")
local native = require("deployer.native")
local rehearsal = require("spec.support.rehearsal")
local replay = require("deployer.mock.replay")
local shell = require("spec.support.shell")
local tables = require("scripts.lib.tables")

local json = native.rt.json

describe("a rehearsal on a cluster", function()
  local world, programs, kube

  local function install(site)
    kube = nil
    world = mock.new({ policy = { ["site.lua"] = site }, settings = { awxHosts = "*" } })
    local metadata = { namespace = world.namespace, name = "itz-deployer-policies" }
    world:apply({ apiVersion = "v1", kind = "ConfigMap", metadata = metadata, data = { ["site.lua"] = site } })
    world:allow("default", "pipeline")
  end

  ---Runs a command, and fails if that changes anything in the cluster.
  local function run(verb, argument, options)
    local result, console = { stdout = "", stderr = "" }, { argument = argument, kubeconfig = {}, run = programs }
    console.options, console.rest, console.last_line = options or {}, function() end, function() end
    console.write = files.write
    function console.print(text)
      result.stdout = result.stdout .. text
    end
    function console.report(line)
      result.stderr = result.stderr .. line .. "\n"
    end
    function console.read(path, inside)
      return files.read(inside and inside .. "/" .. path or path)
    end
    function console.list() end
    function console.strike_calls(uncalled)
      debug.sethook(function()
        uncalled[debug.getinfo(2, "f").func] = nil
      end, "c")
    end
    function console.upvalues(call)
      local found = {}
      for index = 1, debug.getinfo(call, "u").nups do
        local name, value = debug.getupvalue(call, index)
        found[name] = name ~= "" and value or nil
      end
      return found
    end
    function console.load_policy(source)
      local is_folder = type(source) == "string"
      local loaded = native.sandbox("scripts", is_folder and source or nil, not is_folder and source or nil)
      local texts = is_folder and { ["site.lua"] = files.read(source .. "/site.lua") } or source
      return { require = loaded, version = tostring(source), files = texts }
    end
    console.policy_dir, console.options["operator-namespace"] = console.options.policy_dir, world.namespace
    local function contents()
      return json.encode({ world:list("Deployment"), world:list("ConfigMap"), world:list("Secret"), world:list("Job") })
    end
    local before = native.rt.hash.sha256(contents())
    local rt = tables.merge(world.rt, { namespace = "default", guard = native.rt.guard })
    rt.kube = tables.merge(rt.kube, kube, kube and {
      as = function()
        return rt.kube
      end,
    })
    result.returned = world:call(native.sandbox("scripts")("commands." .. verb), rt, console)
    assert.equal(before, native.rt.hash.sha256(contents()))
    return result
  end

  local function diff(spec)
    local file = files.temp_file(rehearsal.deployment("app", spec, { metadata = { namespace = "default" } }))
    return run("diff", nil, { filename = file })
  end

  describe("impact", function()
    local MUTATE = 'return { mutate = function(_, _, o) o.metadata.labels.cost = "7" end }'

    it("compares the objects of each engine, whether it is running or has ended", function()
      install("return {}")
      world:repository("shop", { v1 = { ["a.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}" } })
      world:deploy({ repoName = "shop", manifests = { path = "." } }, { name = "manifests" })
      world:deploy({ ansible = { ansiblePlaybook = "site.yml" } }, { name = "ansible" })
      world:deploy(
        { repoName = "", release = "1.0.0", helm = { chart = "web", repository = "https://charts.example.test" } },
        { name = "helm" }
      )
      world:finish(world:deploy({}, { name = "tekton" }), "Failed")
      world:advance(5)
      local result = run("impact", nil, { policy_dir = rehearsal.policy(MUTATE) })
      assert.matches(
        'ConfigMap\n    + metadata.labels.cost: "7"\n  default: ansible, helm, manifests\n',
        result.stdout,
        1,
        true
      )
      assert.matches("Job\n[^\n]*\n  default: ansible, helm\n", result.stdout)
      assert.matches("PipelineRun\n[^\n]*\n  default: tekton\n", result.stdout)
      assert.equal(4, select(2, result.stdout:gsub("Other objects", "")), result.stdout)
      assert.not_matches("Not known", result.stdout)
    end)

    it("names a kustomization that it cannot build, and sends nothing to AWX", function()
      install("return {}")
      world:repository("shop", { v1 = { ["kustomization.yaml"] = "resources: []" } })
      world:deploy({ repoName = "shop", manifests = { path = "." } }, { name = "overlay" })
      local login = { host = "https://awx.example.test", token = "awx-token-1234" }
      world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "awx" }, stringData = login })
      world:deploy({ repoName = "", awx = { secret = "awx", jobTemplate = "Install" } }, { name = "job" })
      local sent, result = #world.requests, run("impact", nil, { policy_dir = rehearsal.policy(MUTATE) })
      assert.matches(
        "^Not known %(1%): the Kustomize build of .* %-%-repo\n  default: overlay\n\nNot exercised: site.lua:1: mutate\n$",
        result.stdout
      )
      assert.same({ sent, { exit = 2 } }, { #world.requests, result.returned })
      assert.matches("start +is not known: GET <redacted>/api/", run("explain", "job").stdout)
    end)

    it("asks the server about each namespace, and each spec", function()
      install("return {}")
      world:allow("poor", "pipeline")
      world:finish(world:deploy({}, { name = "a" }))
      world:finish(world:deploy({ values = { size = "huge" } }, { name = "b" }))
      world:finish(world:deploy({}, { name = "a", namespace = "poor" }))
      kube = {
        create = function(object, options)
          local is_refused = object.metadata.namespace == "poor" or json.encode(object):find("huge")
          if is_refused and object.kind == "PipelineRun" and object.metadata.labels.cost then
            return nil, { kind = "Forbidden", status = 403, retryable = false, message = "exceeded quota" }
          end
          return world.rt.kube.create(object, options)
        end,
      }
      local result = run("impact", nil, { policy_dir = rehearsal.policy(MUTATE) })
      assert.matches("%(2%): [^\n]*exceeded quota\n  default: b\n  poor: a\n", result.stdout)
      assert.matches("Other objects %(1%): PipelineRun\n[^\n]*\n  default: a\n", result.stdout)
    end)

    it("sends no notification, even with --send-http, and prints no credential of its address", function()
      install("return {}")
      world:finish(world:deploy())
      local sent = #world.requests
      local policy = rehearsal.policy([[return { notify = function(rt, _, _, to)
        if to ~= "Succeeded" then return end
        rt.http.request({ url = "https://me:hunter2@chat.example.test/B7x9Qm2LpZ4vT8wK1c/" .. to .. "?token=abc", json = {} })
      end }]])
      assert.equal(
        "Not known (1): notify: POST https://me:<redacted>@chat.example.test/<redacted>/Succeeded?token=<redacted>: "
          .. "a rehearsal sends no notification\n  default: app\n\n",
        run("impact", nil, { policy_dir = policy, ["send-http"] = true }).stdout
      )
      assert.equal(sent, #world.requests)
    end)

    it("finds a deletion that the policy would let go", function()
      install('return { teardown = function() return { wait = "frozen" } end }')
      world:delete(world:finish(world:deploy()))
      local result = run("impact", nil, { policy_dir = rehearsal.policy("return {}") })
      assert.equal("Released (1): was held: frozen\n  default: app\n\n", result.stdout)
    end)
  end)

  describe("explain", function()
    it("goes on past a closed gate, to each hook", function()
      install([[return {
        admit = function(rt) return rt.time.now() > 0 and { deny = "too late" } or nil end,
        route = function() return "tekton" end,
        mutate = function(_, _, o) o.metadata.labels.cost = o.kind == "PipelineRun" and "7" or nil end,
        chain = function() return { { name = "tests", spec = { engine = "tekton" } } } end,
      }]])
      world:deploy({ suspend = true })
      local result = run("explain", "app")
      assert.matches(
        "^app is Pending: Suspended.*\n\nThis attempt, number 1:\n  suspend +waits: Susp",
        result.stdout,
        result.stderr
      )
      assert.matches("admit +denies: too late\n +It read: the time\n +To release it: .* Then rerun.\n", result.stdout)
      assert.matches('mutate +changes PipelineRun %S+\n +%+ metadata.labels.cost: "7"\n', result.stdout)
      assert.matches("start +would run tekton at %x+\n  children +tests\n$", result.stdout)
    end)

    it("tells of the next attempt of one that has finished, and then of its deletion", function()
      install('return { teardown = function() return { wait = "frozen" } end }')
      local deployment = world:finish(world:deploy())
      assert.matches("Its next attempt, number 2:", run("explain", "app").stdout)
      world:delete(deployment)
      assert.matches("Its deletion:\n  teardown +waits: frozen\n.*dependants +passes\n$", run("explain", "app").stdout)
    end)
  end)

  describe("capture", function()
    local ASKS = [[return { admit = function(rt)
      local reply = rt.http.request({ url = "https://tickets.example.test/7" })
      local ticket = reply and rt.json.decode(reply.body) or {}
      return ticket.state ~= "%s" and { wait = "the ticket is " .. tostring(ticket.state) } or nil
    end }]]

    before_each(function()
      install(ASKS:format("approved"))
      world:route("https://tickets.example.test/", { json = { state = "done", auth = { token = "in-reply-51aa" } } })
      world:repository("shop", {
        v1 = {
          ["k8s/db.yaml"] = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: in-git-3f9a, b: '${b}'}}",
          ["bad_spec.lua"] = "{}",
        },
      })
      world:apply({
        apiVersion = "v1",
        kind = "Secret",
        metadata = { name = "values" },
        stringData = { b = "in-cluster-77c1" },
      })
      local from = { { name = "b", secretKeyRef = { name = "values", key = "b" } } }
      world:deploy({ repoName = "shop", manifests = { path = "k8s" }, parameters = "bad_spec.lua", valuesFrom = from })
    end)

    it("refuses where the outcome rests on a request that was not sent", function()
      local folder, sent = files.temp_dir(), #world.requests
      assert.matches("nothing is captured.*only with %-%-send%-http", run("capture", "app", { output = folder }).stderr)
      assert.same({ sent, "" }, { #world.requests, shell.run({ "ls", folder }) })
    end)

    for name, case in pairs({
      ["the text at an address for tokens"] = { "/oauth/token", "hunter-two-two", "(.*)" },
      ["a form"] = { "/a", "expires=60&access_token=hunter-two-two", "token=(.*)" },
      ["XML"] = { "/a", "<a><sessionId>hunter-two-two</sessionId></a>", "Id>(.*)</s" },
      ["a field with no telling name"] = { "/a", '{"value":"hunter-two-two"}', ':"(.*)"' },
      ["a refusal"] = { "/a", '{"jwt":"hunter-two-two"}', ':"(.*)"', 401 },
    }) do
      it("stores no token that a hook has sent, or has fetched from " .. name, function()
        install(([[return { admit = function(rt)
          local form = { user = "me", password = "in-policy-9d" }
          local reply, failure = rt.http.request({ url = "https://login.example.test%s?api_key=in-address-4e", form = form })
          local token = (reply or failure.response).body:match(%q)
          local headers = { Authorization = "Bearer " .. token }
          reply = rt.http.request({ url = "https://tickets.example.test/7", headers = headers, json = { as = token } })
          return { wait = ("it is %%s for %%s"):format(rt.json.decode(reply.body).state, token) }
        end }]]):format(case[1], case[3]))
        world:route("https://login.example.test/", { body = case[2], status = case[4] })
        world:route("https://tickets.example.test/", { json = { state = "open", next = "Zk3Jq8Vw1Xr5Tn7Bm2" } })
        world:deploy()
        local folder = files.temp_dir()
        local result = run("capture", "app", { output = folder, ["send-http"] = true })
        assert.is_true(result.returned, result.stderr)
        local hidden = "hunter-two-two|in-policy-9d|in-address-4e|Zk3Jq8Vw1Xr5Tn7Bm2"
        assert.equal("", shell.try({ "grep", "-rE", hidden, folder }).stdout)
        assert.matches("it is open for <redacted>", result.stdout)
      end)
    end

    it("stores replies and files with no secret, for the policy as it is and as it is fixed", function()
      local folder = files.temp_dir()
      local result = run("capture", "app", { output = folder, ["send-http"] = true })
      assert.is_true(result.returned, result.stderr)
      for _, hidden in ipairs({ "in-reply-51aa", "in-git-3f9a", "in-cluster-77c1" }) do
        assert.equal(
          1,
          shell.try({ "grep", "-r", "-e", hidden, "-e", native.rt.hash.base64(hidden), folder }).status,
          hidden
        )
      end
      assert.equal(folder .. "/capture_spec.lua", shell.run({ "find", folder, "-name", "*_spec*" }))
      assert.matches("1 success / 0 failures", shell.try({ "build/itz-deployer-test", folder }).stdout)
      assert.equal("Held by policy: the ticket is done", replay(folder, folder .. "/policy").message)

      local fixed = replay(folder, rehearsal.policy(ASKS:format("done")))
      assert.same(
        { "starts", "manifests", "Secret" },
        { fixed.outcome, fixed.engine, fixed.objects[1].kind },
        fixed.message
      )
      local other = replay(folder, rehearsal.policy((ASKS:gsub("/7", "/8"))))
      assert.same(
        { "unknown", "GET https://tickets.example.test/8: the capture lacks it" },
        { other.outcome, other.message }
      )
    end)
  end)

  describe("diff", function()
    local function config_map(name, size)
      return ("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {size: '%s'}}\n"):format(name, size)
    end
    local OLD = config_map("kept", 1) .. config_map("edited", 1) .. config_map("old", 1)
    local NEW = config_map("kept", 1) .. config_map("edited", 2) .. config_map("new", 1)

    before_each(function()
      install("return {}")
    end)

    it("rolls manifests out as dry runs", function()
      local spec = { repoName = "shop", manifests = { path = "k8s" }, upgradePolicy = "Any" }
      world:repository("shop", { v1 = { ["k8s/all.yaml"] = OLD }, v2 = { ["k8s/all.yaml"] = NEW } })
      world:deploy(spec)
      world:advance(5)
      assert.same({ stdout = "", stderr = "", returned = { exit = 0 } }, diff(spec))
      local result = diff(tables.merge(spec, { release = "v2" }))
      assert.matches(
        '\n~ ConfigMap default/edited\n    ~ data.size: "1" -> "2"\n+ ConfigMap default/new\n',
        result.stdout,
        1,
        true
      )
      assert.matches("\n%- ConfigMap default/old\n$", result.stdout)
      assert.not_matches("kept", result.stdout)
      assert.same({ exit = 1 }, result.returned)
    end)

    it("puts what would stop an edit first", function()
      install('return { admit = function(_, d) return d.spec.release == "v2" and { deny = "no" } or nil end }')
      world:finish(world:deploy())
      assert.matches("^~ Deployment default/app\n! v1 stays", diff({ release = "v2" }).stdout)
      assert.matches("^~ Deployment %S+\n! It would be denied", diff({ release = "v2", upgradePolicy = "Any" }).stdout)
    end)

    it("prints no value of an installed Helm release that the specs do not show", function()
      local helm = { chart = "web", repository = "https://charts.example.test", takeOver = true }
      local spec = { repoName = "", release = "1.0.0", helm = helm, values = { size = "small" }, upgradePolicy = "Any" }
      local labels = { owner = "helm", name = "app", version = "1", status = "deployed" }
      world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "record", labels = labels } })
      world:apply({
        apiVersion = "v1",
        kind = "Secret",
        metadata = { name = "db" },
        stringData = { a = "current-6b1f" },
      })
      local from = { { name = "db.password", secretKeyRef = { name = "db", key = "a" } } }
      world:finish(world:deploy(tables.merge(spec, { valuesFrom = from })))
      programs = function(_, verb, what)
        local output = verb == "upgrade" and json.encode({ manifest = config_map("a", "large") .. config_map("b", "") })
          or what == "values" and json.encode({ size = "small", db = { password = "rotated-7d3a" } })
          or config_map("a", "small") .. config_map("b", "db://me:rotated-7d3a@db")
        return { succeeded = true, output = output }
      end
      local result = diff(tables.merge(spec, { release = "1.1.0", values = { size = "large" } }))
      assert.matches('~ data.size: "small" -> "large"\n', result.stdout .. result.stderr, 1, true)
      assert.matches('~ data.size: "db://me:<redacted>@db" -> ""\n', result.stdout, 1, true)
    end)

    it("shows a playbook's variables, and that the edit starts nothing", function()
      local spec = { ansible = { ansiblePlaybook = "site.yml" }, values = { size = "small" } }
      world:finish(world:deploy(spec))
      local result = diff(tables.merge(spec, { values = { size = "large" } }))
      assert.matches("\n! This edit starts no attempt.*\n~ ConfigMap %S+\n.*small.*large", result.stdout)
    end)

    it("asks helm for a release's manifest, and names it if there is no helm", function()
      local spec =
        { repoName = "", release = "1.0.0", helm = { chart = "web", repository = "https://charts.example.test" } }
      spec.values = { size = 2 }
      local asked
      programs = function(...)
        asked = json.encode({ ... })
        return { succeeded = true, output = json.encode({ manifest = NEW }) }
      end
      local result = diff(spec)
      assert.matches('\n+ ConfigMap edited\n    + data.size: "2"\n', result.stdout .. result.stderr, 1, true)
      assert.matches('"--dry-run=server"', asked, 1, true)
      assert.matches('["--values=","{\\"size\\":2}"],"--namespace=default","--","app","web"]', asked, 1, true)
      programs = function()
        return nil, { kind = "NoSuchProgram", message = "cannot run helm" }
      end
      result = diff(spec)
      assert.matches("not known: the manifest of Helm release default/app: it needs helm on PATH", result.stderr)
      assert.same({ exit = 2 }, result.returned)
    end)
  end)
end)
