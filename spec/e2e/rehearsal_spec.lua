local Http = require("spec.support.standins.http")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local rehearsal = require("spec.support.rehearsal")
local shell = require("spec.support.shell")
local tables = require("scripts.lib.tables")

local PASSWORD, IN_GIT = "in-cluster-77c1e0", "in-git-3f9a5d"
local INSTALLED = [[
return {
  admit = function(rt, d)
    local team = d.spec.values and d.spec.values.team
    if team == "frozen" and not rt.kube.get({ apiVersion = "v1", kind = "ConfigMap", namespace = rt.namespace, name = "thaw" }) then
      return { wait = "frozen" }
    end
    return team == "banned" and { deny = "banned" } or nil
  end,
}]]
-- Three edits: admit releases some and stops others, route picks another engine, and mutate labels some runs.
local EDITED = [[
return {
  admit = function(_, d)
    local team = d.spec.values and d.spec.values.team
    return ({ banned = { deny = "banned" }, audit = { deny = "audit" }, late = { wait = "late" } })[team or ""]
  end,
  route = function(_, d) return d.spec.values and d.spec.values.team == "playbook" and "ansible" or nil end,
  mutate = function(_, d, object)
    if object.kind == "PipelineRun" and d.spec.values.team == "costed" then object.metadata.labels.cost = "7" end
  end,
}]]
local TEAMS = { "plain", "frozen", "banned", "audit", "late", "playbook", "costed" }

local function config_map(name, value)
  return ("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {size: '%s'}}\n"):format(name, value)
end

local function secret(password)
  return ("---\n{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: %s}}\n"):format(password)
end

needs.describe("cluster", "a rehearsal", function()
  local site, fleet, admin, viewer

  local function signed_in(user, groups)
    local certificate, key = cluster.client_certificate(user, groups)
    return cluster.kubeconfig({ user = { ["client-certificate"] = certificate, ["client-key"] = key } })
  end

  local function run(words, kubeconfig)
    local result =
      rehearsal.run(shell.words(words, { "--operator-namespace", site.operator_namespace }), kubeconfig or admin)
    for _, hidden in ipairs({ PASSWORD, IN_GIT, Site.GIT_TOKEN }) do
      assert.is_nil((result.stdout .. result.stderr):find(hidden, 1, true), result.stdout)
    end
    return result
  end

  local function ship(text)
    local loads = select(2, site.operator:log():gsub("policy loaded", ""))
    local policy = { apiVersion = "v1", kind = "ConfigMap", metadata = { name = "itz-deployer-policies" } }
    kubectl.apply(tables.merge(policy, { data = { ["site.lua"] = text } }), site.operator_namespace)
    eventually("the policy to load", function()
      return select(2, site.operator:log():gsub("policy loaded", "")) > loads
    end)
  end

  local function diff(name, spec, kubeconfig)
    local file = files.temp_file(rehearsal.deployment(name, spec, { metadata = { namespace = site.namespace } }))
    return run({ "diff", "-f", file }, kubeconfig)
  end

  lazy_setup(function()
    site =
      Site.start({ settings = { credentialProvider = "secret", gitSecret = "git", banners = "off" }, operator = false })
    api.create("Secret", "git", { stringData = { token = Site.GIT_TOKEN } }, site.operator_namespace)
    api.create("Secret", "values", { stringData = { password = PASSWORD } }, site.namespace)
    fleet = site:within(site:add_namespace("fleet"))
    site:configure({ pipelineNamespaces = site.namespace .. "," .. fleet.namespace })
    site:start_operator():wait_for_log("policy loaded")
    ship(INSTALLED)
    admin, viewer = signed_in("rehearser", "system:masters/O=audited"), signed_in("viewer", "audited")
    local rules = {
      {
        apiGroups = { "*" },
        resources = { "deployments", "configmaps", "jobs", "pipelineruns" },
        verbs = { "get", "list" },
      },
    }
    api.create("ClusterRole", site.namespace, { rules = rules })
    for role, subject in pairs({
      [site.namespace] = "viewer",
      ["cluster-admin"] = ("system:serviceaccount:%s:pipeline"):format(site.namespace),
    }) do
      local roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = role }
      api.create(
        "ClusterRoleBinding",
        site.namespace .. role,
        { roleRef = roleRef, subjects = { { kind = "User", name = subject } } }
      )
    end
    local shop = site:release(
      "shop",
      { ["k8s/all.yaml"] = config_map("kept", 1) .. config_map("edited", 1) .. config_map("old", 1) .. secret(IN_GIT) }
    )
    local other = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s-more}}\n"
      .. "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: %s-more}}\n"
    shop:commit({
      ["k8s/all.yaml"] = config_map("kept", 1) .. config_map("edited", 2) .. config_map("new", 1) .. secret(
        IN_GIT .. "2"
      ) .. other:format(site.namespace, site.namespace),
    })
    shop:tag("v2")
    shop:commit({ ["k8s/all.yaml"] = config_map("Not_A_Name", 1) })
    shop:tag("v3")
  end)

  lazy_teardown(function()
    site:stop()
  end)

  local SHOP = { repoName = "shop", manifests = { path = "k8s" }, upgradePolicy = "Any" }
  local HELD = tables.merge(SHOP, {
    values = { team = "frozen" },
    valuesFrom = { { name = "password", secretKeyRef = { name = "values", key = "password" } } },
  })

  it("explains a hold, with the line that decided and what it read", function()
    site:deploy("held", tables.merge(HELD, { dependsOn = { { name = "db" } } }))
    site:wait("held", "Pending", "Waiting for db")
    local result = run({ "explain", "held", "-n", site.namespace })
    assert.equal(0, result.status, result.stderr)
    assert.matches(
      "suspend +passes\n.*dependsOn +waits: Waiting for db.-%(reconcile/deployment/dependencies.lua:%d+%)\n +To release it: Create",
      result.stdout
    )
    assert.matches("admit +waits: frozen  %(site.lua:5%)\n +It read: ConfigMap %S+/thaw %(absent%)\n", result.stdout)
    assert.matches("start +would run manifests at %x+\n", result.stdout)
  end)

  it("captures a hold, which a spec repeats offline and finds gone after the fix", function()
    site:edit("held", { dependsOn = json.null })
    site:wait("held", "Pending", "Held by policy")
    local folder = files.temp_dir() .. "/held"
    local result = run({ "capture", "held", "-n", site.namespace, "-o", folder })
    assert.equal(0, result.status, result.stderr)
    for _, hidden in ipairs({ PASSWORD, IN_GIT, Site.GIT_TOKEN }) do
      local encoded = require("deployer.native").rt.hash.base64(hidden)
      assert.equal(1, shell.try({ "grep", "-r", "-e", hidden, "-e", encoded, folder }).status, hidden)
    end

    local function test()
      return shell.try({ "build/itz-deployer-test", folder }, { env = { KUBECONFIG = "/nonexistent" } })
    end
    site.git:clear_requests()
    assert.matches("1 success / 0 failures", test().stdout)
    local spec = files.read(folder .. "/capture_spec.lua"):gsub('equal%("held"', 'equal("starts"')
    files.write(
      folder .. "/capture_spec.lua",
      (spec:gsub('"Held by policy: frozen", result.message', '"manifests", result.engine'))
    )
    assert.matches("0 successes / 1 failure", test().stdout)
    assert.matches(
      "^Released %(1%): was held: frozen\n",
      rehearsal.run({ "impact", folder, "--policy-dir", rehearsal.policy(EDITED) }).stdout
    )
    files.write(folder .. "/policy/site.lua", EDITED)
    assert.matches("1 success / 0 failures", test().stdout)
    assert.same({}, site.git:requests())
    assert.matches("is not empty", run({ "capture", "held", "-n", site.namespace, "-o", folder }).stderr)
    site:delete("held")
  end)

  it("shows what manifests would create, change and prune, and what would be refused", function()
    assert.matches('\n%+ ConfigMap %S+/old\n    %+ data.size: "1"\n', diff("shop", SHOP).stdout)
    site:deploy("shop", SHOP)
    site:wait("shop", "Succeeded")
    local result = diff("shop", SHOP)
    assert.same({ 0, "" }, { result.status, result.stdout }, result.stderr)

    result = diff("shop", tables.merge(SHOP, { release = "v2" }))
    assert.equal(1, result.status, result.stderr)
    local changed = {}
    for sign, kind, name in result.stdout:gmatch("\n([-+~!]) (%u%a+) [^\n]-([^/\n-]+)%f[\n]") do
      table.insert(changed, ("%s %s %s"):format(sign, kind, name))
    end
    table.sort(changed)
    assert.same({
      "+ ConfigMap far",
      "+ ConfigMap new",
      "+ Namespace more",
      "- ConfigMap old",
      "~ ConfigMap edited",
      "~ Secret db",
    }, changed, result.stdout)
    assert.matches('~ data.size: "1" -> "2"\n', result.stdout, 1, true)
    assert.matches("~ data.password: <redacted> -> <redacted>\n", result.stdout, 1, true)
    result = diff("shop", tables.merge(SHOP, { release = "v3" }))
    assert.matches("^~ Deployment %S+\n! Nothing was changed: ConfigMap %S+Not_A_Name", result.stdout)
    assert.not_matches("\n[-+~] ConfigMap", result.stdout)
    result = diff("shop", tables.merge(SHOP, { release = "v2", upgradePolicy = "Semver" }))
    assert.matches(
      "^~ Deployment %S+\n! v1 stays, and v2 is not run: [^\n]+ upgradePolicy Any overrides",
      result.stdout
    )
    assert.same({ 1 }, { result.status, result.stdout:match("ConfigMap") })
    result = diff("other", { values = { team = "banned" } })
    assert.matches("^%+ Deployment %S+\n! It would be denied: Denied by policy: banned\n", result.stdout)
    result = diff("shop", SHOP, viewer)
    assert.matches("not known: a dry run of Deployment %S+/shop: you may not write it", result.stderr)
    assert.same({ 2, "" }, { result.status, result.stdout })
  end)

  it("gives only the reason for an edit that the server would refuse, however the Deployment was applied", function()
    local function check()
      local result = diff("shop", tables.merge(SHOP, { releas = "v2" }))
      assert.matches("^! Deployment %S+ would be refused: [^\n]*spec%.releas%f[%W]", result.stdout)
      assert.same({ 1 }, { result.status, result.stdout:match("upgradePolicy") })
    end
    check()
    local last = { ["kubectl.kubernetes.io/last-applied-configuration"] = json.encode({ spec = SHOP }) }
    api.patch("Deployment", "shop", { metadata = { annotations = last } }, site.namespace)
    check()
  end)

  it("tells a tenant which ConfigMap it may not read, and works once the shipped role is bound", function()
    local tenant = signed_in("tenant", "audited")
    local function bind(role, namespace)
      local roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = role }
      api.create(
        "RoleBinding",
        role,
        { roleRef = roleRef, subjects = { { kind = "User", name = "tenant" } } },
        namespace
      )
    end
    kubectl.apply(files.read("deploy/operator/user-roles.yaml"))
    bind("itz-deployer-editor", site.namespace)
    local words = { "explain", "shop", "-n", site.namespace }
    local remedy =
      "^Not known: ConfigMap %s/%%S+ you may not read it.*%%-%%-clusterrole=itz%%-deployer%%-policy%%-reader"
    assert.matches(remedy:format("itz%-deployer"), rehearsal.run(words, tenant).stderr)
    assert.matches(remedy:format((site.operator_namespace:gsub("%-", "%%-"))), run(words, tenant).stderr)
    bind("itz-deployer-policy-reader", site.operator_namespace)
    local result = eventually("the role to count", function()
      local ran = run(words, tenant)
      return ran.status == 0 and ran, ran.stderr
    end)
    assert.matches("admit +passes.*start +is not known: ", result.stdout)
    assert.not_matches("fails", result.stdout)
    result = run({ "impact", "--policy-dir", rehearsal.policy(EDITED) }, tenant)
    assert.matches("^Not known: the Deployments of all namespaces.* %-n", result.stderr)
  end)

  it("shows the commit and the params of a pipeline", function()
    site:deploy("pipe", { values = { size = "small" }, upgradePolicy = "Any" })
    site:finish("pipe")
    local before, after = site:wait("pipe", "Succeeded").commit, site.app:commit({ ["README.md"] = "More" })
    site.app:tag("v2")
    local result = diff("pipe", { release = "v2", values = { size = "large" }, upgradePolicy = "Any" })
    assert.matches(("\n~ commit: %s -> %s\n"):format(before, after), result.stdout, 1, true)
    assert.matches('\n~ PipelineRun %S+\n    ~ spec.params%[size%].value: "small" %-> "large"\n', result.stdout)
    assert.equal(1, result.status, result.stderr)
  end)

  it("shows the change of a Helm release's manifest", function()
    local chart = site:release("chart", {
      ["web/Chart.yaml"] = "{apiVersion: v2, name: web, version: 1.0.0}",
      ["web/templates/web.yaml"] = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\n"
        .. "data: {size: '{{ .Values.size }}', length: '{{ len .Values.db.password }}', url: 'db://{{ .Values.db.password }}'}",
    })
    local install =
      { "helm", "install", "web", chart.dir .. "/web", "--set=size=1,db.password=rotated-7d3a", "-n", site.namespace }
    shell.run(install, { env = { KUBECONFIG = cluster.admin_kubeconfig() } })
    local from = { { name = "db.password", secretKeyRef = { name = "values", key = "password" } } }
    local spec =
      { repoName = "chart", helm = { path = "web", takeOver = true }, values = { size = 2 }, valuesFrom = from }
    local file = files.temp_file(rehearsal.deployment("web", spec, { metadata = { namespace = site.namespace } }))
    local result = run({ "diff", "-f", file, "--repo", chart.dir })
    local expected = '\n~ ConfigMap web\n    ~ data.length: "12" -> "%d"\n    ~ data.size: "1" -> "2"\n'
      .. '    ~ data.url: "db://<redacted>" -> "db://<redacted>"\n'
    assert.matches(expected:format(#PASSWORD), result.stdout, 1, true)
    assert.equal(1, result.status, result.stderr)
    assert.matches("not known: the manifest .* with %-%-repo", run({ "diff", "-f", file }).stderr)
  end)

  it("sends a hook's HTTP request only if asked, and asks for no token", function()
    local server = Http.start()
    finally(function()
      server:stop()
    end)
    local policy = rehearsal.policy(([[return { admit = function(rt, d)
      rt.kube.event(d, { reason = "Seen", message = "Seen" })
      rt.kube.create({ apiVersion = "v1", kind = "ConfigMap", metadata = { namespace = d.metadata.namespace, name = "seen" } })
      rt.kube.delete({ apiVersion = "v1", kind = "Secret", namespace = d.metadata.namespace, name = "values" })
      if d.metadata.name == "shop" then
        local account = { apiVersion = "v1", kind = "ServiceAccount", namespace = d.metadata.namespace, name = "default" }
        rt.kube.create(account, { subresource = "token", body = {} })
      end
      return { deny = rt.http.request({ url = "%s/echo", ca = %q }) and "answered" or "silent" }
    end }]]):format(server.url, files.read(server.ca_file)))
    local words = { "impact", "-n", site.namespace, "--policy-dir", policy }
    local result = run(words)
    assert.matches("^Not known %(2%): GET %S+: it is sent only with %-%-send%-http\n", result.stdout)
    assert.matches("Not known %(1%): the reply of ServiceAccount %S+/token", result.stdout)
    assert.same({ 2, {} }, { result.status, server:requests() })
    assert.matches("^Denied %(1%): answered\n  %S+: pipe\n", run(shell.words(words, { "--send-http" })).stdout)
    assert.equal(1, #server:requests())
  end)

  it("names what the user may not read", function()
    local policy = rehearsal.policy([[return { admit = function(rt, d, attempt)
      if d.metadata.name == "shop" then
        return not attempt:release() and { deny = "no release" } or nil
      end
      return not rt.kube.get({ apiVersion = "v1", kind = "Secret", namespace = d.metadata.namespace, name = "values" }) and { deny = "no Secret" } or nil
    end }]])
    local result = run({ "impact", "-n", site.namespace, "--policy-dir", policy }, viewer)
    assert.matches("Not known %(1%): Secret %S+/values: you may not read it\n", result.stdout)
    assert.matches("the repository %S+/shop.git: there are no credentials for it", result.stdout)
    assert.equal(2, result.status, result.stdout)
  end)

  it("finds an edit of mutate that the server would refuse", function()
    local policy = rehearsal.policy(
      'return { mutate = function(_, _, o) o.metadata.labels.cost = o.kind == "PipelineRun" and "no way" or nil end }'
    )
    local result = run({ "impact", "-n", site.namespace, "--policy-dir", policy })
    assert.matches(
      '^An error in policy %(1%): mutate: [^\n]*Invalid value: "no way"[^\n]*\n  %S+: pipe\n\n$',
      result.stdout
    )
    assert.equal(1, result.status, result.stderr)
  end)

  it("predicts exactly what an edit of the policy does to 200 Deployments", function()
    local names = {}
    for index = 1, 200 do
      names[index] = ("app-%03d"):format(index)
      local team = TEAMS[index % #TEAMS + 1]
      local ansible = team == "playbook" and { ansiblePlaybook = "playbook.yml" } or nil
      fleet:deploy(
        names[index],
        { values = { team = team }, engine = "tekton", ansible = ansible, podTemplate = Site.UNSCHEDULED }
      )
    end

    -- What has become of each, once `is_settled` holds for all.
    local function observe(what, is_settled)
      return eventually(what, function()
        -- The runs are listed second, so each that a status names is among them.
        local deployments, costs, states = api.list("Deployment", fleet.namespace), {}, {}
        for _, pipeline_run in ipairs(api.list("PipelineRun", fleet.namespace)) do
          costs[pipeline_run.metadata.name] = pipeline_run.metadata.labels.cost
        end
        for _, deployment in ipairs(deployments) do
          local status, name = deployment.status, deployment.metadata.name
          local verb, why = (status.message or ""):match("^(%a+) by policy: (.*)")
          if not ((verb or status.run) and is_settled(status, name)) then
            return nil, name .. ": " .. json.encode(status)
          end
          states[name] = {
            status = status,
            verb = verb,
            why = why,
            engine = status.engine,
            cost = costs[status.pipelineRunName or ""],
          }
        end
        return states
      end, 180)
    end

    local function finish(state, status)
      local condition = { type = "Succeeded", status = status, reason = status == "True" and "Succeeded" or "Failed" }
      api.patch_status("PipelineRun", state.status.run.name, { conditions = { condition } }, fleet.namespace)
    end

    local before, running = observe("all to start or stop", function()
      return true
    end), {}
    for index, name in ipairs(names) do
      running[name] = before[name].engine and index % 10 == 0
      if before[name].engine and not running[name] then
        finish(before[name], index % 3 == 0 and "False" or "True")
      end
    end
    before = observe("the runs to end", function(status, name)
      return running[name] or status.phase ~= "Running"
    end)

    local result = run({ "impact", "-n", fleet.namespace, "--policy-dir", rehearsal.policy(EDITED), "-o", "json" })
    assert.equal(1, result.status, result.stderr)
    local predicted, causes = {}, {}
    for _, group in ipairs(json.decode(result.stdout).groups) do
      table.insert(causes, group.cause)
      for _, member in ipairs(group.deployments) do
        predicted[member.name] = (predicted[member.name] or "")
          .. ("%s: %s"):format(group.cause, group.changes and table.concat(group.changes) or group.detail)
      end
    end
    assert.same({ "denied", "held", "released", "engine", "objects" }, causes, result.stdout)

    ship(EDITED)
    for _, name in ipairs(names) do
      if running[name] then
        finish(before[name], "True")
      end
      if before[name].verb ~= "Held" then
        fleet:ask(name, "rerun", "1")
      end
    end
    local after = observe("the reruns to start or stop", function(status, name)
      return status.attempt == 2 or (before[name].verb == "Held" and status.phase == "Running")
    end)
    local happened = {}
    for name, is in pairs(after) do
      local was = before[name]
      if is.verb then
        happened[name] = is.why ~= was.why and ("%s: %s"):format(is.verb:lower(), is.why) or nil
      elseif was.verb then
        happened[name] = ("released: was %s: %s"):format(was.verb:lower(), was.why)
      elseif is.engine ~= was.engine then
        happened[name] = ("engine: %s in place of %s"):format(is.engine, was.engine)
      elseif is.cost ~= was.cost then
        happened[name] = ('objects: + metadata.labels.cost: "%s"'):format(is.cost)
      end
    end
    assert.same(happened, predicted)
  end)

  it("has written nothing in all of this, by the API server's audit log", function()
    local reads, dry_runs = 0, 0
    for _, event in ipairs(cluster.audit_log()) do
      if event.verb == "get" or event.verb == "list" then
        reads = reads + 1
      else
        assert.matches("[?&]dryRun=All", event.requestURI)
        assert.not_matches("/token", event.requestURI)
        dry_runs = dry_runs + 1
      end
    end
    assert.is_true(reads > 0 and dry_runs > 0)
  end)
end)
