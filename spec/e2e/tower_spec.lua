local Awx = require("spec.support.standins.awx")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local example = require("spec.support.tower_example")
local files = require("spec.support.files")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local rt = require("deployer.native").rt
local shell = require("spec.support.shell")

-- With DEPLOYER_AWX_HOST these run against that AWX: see docs/contributing/testing.md. They follow each other.
needs.describe("cluster", "the tower.ansible.com kinds", function()
  local REAL = os.getenv("DEPLOYER_AWX_HOST")
  local API_VERSION, FINALIZER = "tower.ansible.com/v1alpha1", "finalizer.tower.ansible.com"
  local PERIOD = "ansible.sdk.operatorframework.io/reconcile-period"
  local PATIENCE = REAL and 300 or 30
  local site, standin, login, prefix, resources

  local function curl(method, url, body, options)
    local output = shell.run(
      shell.words(
        { "curl", "--disable", "--silent", "--show-error", "--write-out", "%{http_code}", "--request", method },
        options,
        body and { "--json", json.encode(body) } or {},
        { url }
      )
    )
    return tonumber(output:sub(-3)), output:sub(1, -4)
  end

  ---As another user of AWX would.
  local function ask_awx(method, path, body, user)
    local options = shell.words(
      user and { "--user", user } or { "--header", "Authorization: Bearer " .. login.token },
      standin and { "--cacert", standin.ca_file, "--noproxy", "*" }
        or { login.verify_ssl == "false" and "--insecure" or nil }
    )
    local status, text = curl(method, login.host .. (path:find("^/") and "" or prefix) .. path, body, options)
    return text:find("^{") and json.decode(text) or {}, status
  end

  local function resource(kind, name, config, spec)
    spec = spec or {}
    spec.secret, spec.config = spec.secret or "awx", config
    return { apiVersion = API_VERSION, kind = kind, metadata = { name = name }, spec = spec }
  end

  local function apply(items)
    return kubectl.apply(rt.json.encode({ apiVersion = "v1", kind = "List", items = items }), site.namespace)
  end

  local function get(kind, name)
    return kubectl.get(kind .. ".tower.ansible.com", name, site.namespace)
  end

  local function ready_of(object)
    local is_current = object.status and object.status.observedGeneration == object.metadata.generation
    return is_current and Site.condition(object.status, "Ready") or { message = "not seen yet" }
  end

  local function wait_for(kind, name, reason)
    return eventually(("%s %s to be %s"):format(kind, name, reason), function()
      local object = get(kind, name)
      return ready_of(object).reason == reason and object, ready_of(object).message
    end, PATIENCE)
  end

  ---@return table<string, table> by kind and name
  local function converged()
    return eventually("all resources to be Ready", function()
      local found = {}
      for _, object in ipairs(kubectl.list("tower", site.namespace)) do
        local title = object.kind .. " " .. object.metadata.name
        assert(ready_of(object).status == "True", title .. ": " .. ready_of(object).message)
        found[title] = object
      end
      return found
    end, PATIENCE)
  end

  local function all_gone()
    eventually("all resources to go", function()
      local left = kubectl.list("tower", site.namespace)[1]
      return not left, left and left.kind .. ": " .. ready_of(left).message
    end, PATIENCE)
  end

  local function members()
    local port = site.operator:wait_for_log('serving metrics" port=(%d+)')
    local _, text = curl("GET", ("http://127.0.0.1:%s/metrics"):format(port), nil, { "--noproxy", "*" })
    return select(2, text:gsub('\ncontroller_runtime_active_workers{controller="tower%-', ""))
  end

  lazy_setup(function()
    standin = not REAL and Awx.start({ settings = { gateway = true, max_page_size = 2 } }) or nil
    login = {
      host = REAL or standin.url,
      token = os.getenv("DEPLOYER_AWX_TOKEN") or Awx.TOKEN,
      verify_ssl = os.getenv("DEPLOYER_AWX_VERIFY_SSL") or "true",
    }
    local root = ask_awx("GET", "/api/")
    prefix = (root.apis and ask_awx("GET", root.apis.controller) or root).current_version
    local flags = { "--metrics-bind-address=127.0.0.1:0", "--metrics-secure=false", "--controllers=tower" }
    local settings = { awxHosts = login.host:match("//([^/:]*)") }
    site = Site.start({ shipped_rights = true, crds = {}, settings = settings, operator = { flags = flags } })
    api.create("Secret", "awx", { stringData = login }, site.namespace)
  end)

  lazy_teardown(function()
    for _, object in ipairs(kubectl.try({ "get", "tower" }).ok and kubectl.list("tower", site.namespace) or {}) do
      local kind = object.kind .. ".tower.ansible.com"
      kubectl.patch(kind, object.metadata.name, { metadata = { finalizers = json.null } }, site.namespace)
    end
    kubectl.run({ "delete", "--ignore-not-found", "--wait=false", "--kustomize", "deploy/crds/tower" })
    site:stop()
    if standin then
      standin:stop()
    end
    for _, secret in pairs({ login.token, example.PASSWORDS.machine, example.PASSWORDS.deployer }) do
      assert.is_nil(site:log():find(secret, 1, true))
    end
  end)

  it("leave the old operator's CRDs to it, and take over its resources once ours are applied", function()
    local free = { type = "object", ["x-kubernetes-preserve-unknown-fields"] = true }
    local schema = { openAPIV3Schema = { type = "object", properties = { spec = free, status = free } } }
    kubectl.apply({
      apiVersion = "apiextensions.k8s.io/v1",
      kind = "CustomResourceDefinition",
      metadata = { name = "organizations.tower.ansible.com" },
      spec = {
        group = "tower.ansible.com",
        scope = "Namespaced",
        names = { kind = "Organization", plural = "organizations" },
        versions = {
          {
            name = "v1alpha1",
            served = true,
            storage = true,
            schema = schema,
            subresources = { status = json.object() },
          },
        },
      },
    })
    local existing = ask_awx("POST", "organizations/", { name = "Shop of old" })
    local config = { name = "Shop of {{ ansible_operator_meta.name }}", max_hosts = "7", description = rt.json.null }
    local old = resource("Organization", "old", config, { collection = "ansible.tower", note = { { 1 } } })
    local odd = resource("Organization", "odd", { name = { 1 }, max_hosts = {}, Unknown = { a = "b" } }, { secret = 7 })
    old.metadata.finalizers, odd.metadata.finalizers = { FINALIZER }, { FINALIZER }
    local stored = eventually("the old CRD to be served", function()
      return apply({ old, odd }).items
    end)
    local running = { type = "Running", status = "True", reason = "Successful", ansibleResult = { ok = 1 } }
    kubectl.patch_status("organizations.tower.ansible.com", "old", { conditions = { running } }, site.namespace)
    assert.equal(0, members())
    assert.not_matches("tower[.-]", site:log())

    kubectl.run({ "apply", "--server-side", "--force-conflicts", "--kustomize", "deploy/crds/tower" })
    assert.matches("itz%-deployer%-tower%-secrets", ready_of(wait_for("Organization", "old", "Forbidden")).message)
    api.create("RoleBinding", "tower-secrets", {
      roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = "itz-deployer-tower-secrets" },
      subjects = {
        {
          kind = "ServiceAccount",
          name = "itz-deployer-" .. site.operator_namespace,
          namespace = site.operator_namespace,
        },
      },
    }, site.namespace)
    assert.equal(existing.id, wait_for("Organization", "old", "InSync").status.id)
    assert.equal(7, ask_awx("GET", existing.url).max_hosts)
    wait_for("Organization", "odd", "InvalidSpec")
    assert.equal(21, members())
    for index, again in ipairs(apply({ old, odd }).items) do -- nothing is refused or pruned
      assert.same({ stored[index].spec, 1 }, { again.spec, again.metadata.generation })
    end
    assert.matches("old +Shop of old +%d+ +True", kubectl.run({ "get", "organizations", "-n", site.namespace }))

    kubectl.run({ "delete", "organizations", "--all", "--wait=false", "-n", site.namespace })
    all_gone()
    assert.equal(204, select(2, ask_awx("DELETE", existing.url))) -- it was adopted, so it has stayed
  end)

  it("converge from a shuffled folder", function()
    local manifest = standin and example.MANIFEST or files.read(os.getenv("DEPLOYER_AWX_MANIFEST") or "")
    local kinds = {}
    resources = {}
    for _, item in ipairs(example.resources(21)) do
      kinds[#kinds + 1], kinds[item.kind] = not kinds[item.kind] and item.kind or nil, true
      resources[#resources + 1] = (manifest or item.kind ~= "License") and item or nil
    end
    assert.equal(21, #kinds)
    api.create("Secret", "passwords", { stringData = example.PASSWORDS }, site.namespace)
    api.create(
      "Secret",
      "subscription",
      { data = { ["manifest.zip"] = rt.hash.base64(manifest or "") } },
      site.namespace
    )
    apply(resources)
    local found = converged()
    for _, item in ipairs(resources) do
      assert.not_matches("ignores", ready_of(found[item.kind .. " " .. item.metadata.name]).message)
    end
    local template = ("job_templates/%d/"):format(found["JobTemplate install"].status.id)
    assert.equal(found["Project playbooks"].status.id, ask_awx("GET", template).project)
    assert.equal(2, ask_awx("GET", template .. "credentials/").count)
    assert.is_nil(json.encode(found):find(example.PASSWORDS.machine, 1, true))
  end)

  it("make no write in a second pass, in a new process", function()
    site.operator:stop()
    if standin then
      standin:clear_requests()
    end
    for _, item in ipairs(resources) do
      item.spec.collection = "awx.awx" -- so that status shows the pass
    end
    apply(resources)
    site:start_operator()
    converged()
    assert.not_matches("tower%-", site.operator:log()) -- each write is logged
    if standin then
      assert.same({}, standin:writes())
      assert.is_true(#standin:requests() > #resources)
    end
  end)

  it("correct drift, follow a Secret, and in strict mode remove a stray", function()
    local found = converged()
    local function path(title)
      return ("%s/%d/"):format(found[title].status.endpoint, found[title].status.id)
    end
    local machine = { id = found["Credential machine"].status.id, disassociate = true }
    ask_awx("PATCH", path("Host web-1"), { name = "renamed", variables = "port: 1" })
    ask_awx("POST", path("JobTemplate install") .. "credentials/", machine)
    ask_awx("DELETE", path("Schedule nightly"))
    ask_awx("PATCH", "settings/all/", { SESSION_COOKIE_AGE = 60 })
    local stray = ask_awx("POST", "teams/", { name = "stray", organization = found["Organization shop"].status.id })
    api.patch("Secret", "passwords", { stringData = { deployer = "another-pass-15" } }, site.namespace)
    local hurried =
      { Host = true, JobTemplate = true, Schedule = true, Settings = true, User = true, Organization = true }
    for _, item in ipairs(resources) do
      item.metadata.annotations = hurried[item.kind] and { [PERIOD] = "1s" } or nil
    end
    apply(resources)
    eventually("the drift to be corrected", function()
      local host = ask_awx("GET", path("Host web-1"))
      assert.same({ "web-1.example.com", { port = 8080 } }, { host.name, json.decode(host.variables) })
      assert.equal(2, ask_awx("GET", path("JobTemplate install") .. "credentials/").count)
      assert.equal(1, ask_awx("GET", "schedules/?name=Shop%20nightly").count)
      assert.equal(3600, ask_awx("GET", "settings/all/").SESSION_COOKIE_AGE)
      assert.equal(200, select(2, ask_awx("GET", "me/", nil, "shop-deployer:another-pass-15")))
      return get("Organization", "shop").status.strays[1].id == stray.id
    end, PATIENCE)
    assert.equal(200, select(2, ask_awx("GET", stray.url)))
    kubectl.patch("organizations.tower.ansible.com", "shop", { spec = { strict = "Enforce" } }, site.namespace)
    eventually("the stray to be removed", function()
      return select(2, ask_awx("GET", stray.url)) == 404
    end, PATIENCE)
    for title, object in pairs(converged()) do
      assert.is_true(title == "Schedule nightly" or found[title].status.id == object.status.id, title)
    end
  end)

  it("go on while other AWXs stall, at once or after their first answers", function()
    local stalled, crowd = Awx.start(), {}
    finally(function()
      stalled:stop()
    end)
    stalled:fault({ path = "^/api/v2/|^/silent/", stall = "request" })
    for name, root in pairs({ halting = "", silent = "/silent" }) do
      api.create("Secret", name, { stringData = { host = stalled.url .. root, token = Awx.TOKEN } }, site.namespace)
      for index = 1, 15 do
        local item = resource(
          "CredentialType",
          name .. index,
          { name = "t" .. index, kind = "cloud" },
          { secret = name }
        )
        item.metadata.labels, item.metadata.annotations = { crowd = "yes" }, { ["tower.ansible.com/keep"] = "true" }
        table.insert(crowd, item)
      end
    end
    apply(crowd)
    local first = eventually("every place to be taken", function()
      return stalled:stalls()[6] and stalled:stalls()
    end)
    apply({ resource("CredentialType", "healthy", { name = "Shop healthy", kind = "cloud" }) })
    wait_for("CredentialType", "healthy", "InSync")
    local later = stalled:stalls()
    assert.same(first, table.move(later, 1, #first, 1, {})) -- none had to time out for that
    assert.is_true(#later < 15)
    stalled:clear_faults()
    kubectl.run({ "delete", "credentialtypes", "--selector=crowd", "--wait=false", "-n", site.namespace })
    converged()
  end)

  it("leave nothing when they are all deleted at once", function()
    local found = converged()
    kubectl.run({ "delete", "tower", "--all", "--wait=false", "-n", site.namespace })
    all_gone()
    for title, object in pairs(found) do
      local status = object.status
      assert.equal(
        404,
        status.id and select(2, ask_awx("GET", ("%s/%d/"):format(status.endpoint, status.id))) or 404,
        title
      )
    end
    if standin then
      local dump = standin:dump()
      assert.same({ {}, {}, {} }, { example.contents(dump), dump.grants, dump.license })
    end
  end)

  describe("that are deleted while the operator is down", function()
    local KIND = "credentialtypes.tower.ansible.com"

    local function create(names)
      local items = {}
      for index, name in ipairs(names) do
        items[index] = resource("CredentialType", name, { name = "Shop " .. name, kind = "cloud" })
      end
      apply(items)
      return converged()
    end
    local function delete(name, cascade)
      kubectl.run({ "delete", KIND, name, "--wait=false", "--cascade=" .. cascade, "-n", site.namespace })
    end
    local function take_from_awx()
      local names = {}
      for _, name in ipairs({ "background", "foreground", "orphan", "restored", "unanchored", "uninstalled" }) do
        local object = ask_awx("GET", "credential_types/?name=Shop%20" .. name).results[1]
        names[#names + 1] = object and ask_awx("DELETE", object.url) and name
      end
      return names
    end

    it("leave their objects with --cascade=orphan, even with no anchor, and only then", function()
      local found = create({ "background", "foreground", "orphan", "restored", "unanchored" })
      local saved, uid = found["CredentialType restored"], found["CredentialType unanchored"].metadata.uid
      site.operator:stop()
      for _, owned in ipairs(kubectl.list("controllerrevisions", site.namespace)) do
        if owned.metadata.name:find(uid, 1, true) then
          kubectl.run({ "delete", "controllerrevision", owned.metadata.name, "-n", site.namespace })
        end
      end
      delete("unanchored", "orphan")
      local abandoned = saved.metadata.uid
      kubectl.patch(KIND, "restored", { metadata = { finalizers = json.null } }, site.namespace)
      delete("restored", "background")
      saved.metadata = { name = "restored", finalizers = { FINALIZER } }
      apply({ saved })
      kubectl.patch_status(KIND, "restored", saved.status, site.namespace)
      delete("restored", "orphan")
      for _, cascade in ipairs({ "background", "foreground", "orphan" }) do
        delete(cascade, cascade)
      end
      eventually("the garbage collector to take its finalizers away", function()
        for _, object in ipairs(kubectl.list(KIND, site.namespace)) do
          assert.same({ FINALIZER }, object.metadata.finalizers)
        end
        return true
      end, 90)
      site:start_operator()
      all_gone()
      assert.same({ "orphan", "restored", "unanchored" }, take_from_awx())
      eventually("the anchors to go, and the garbage collector to take a witness", function()
        local left = kubectl.run({ "get", "controllerrevisions", "--output=name", "-n", site.namespace })
        assert.equal("controllerrevision.apps/tower-anchor-" .. abandoned, left) -- its finalizer was taken by force
        return true
      end, 90)
    end)

    it("leave their objects when it is their CRD that was deleted", function()
      create({ "uninstalled" })
      site.operator:stop()
      kubectl.run({ "delete", "crd", KIND, "--wait=false" })
      site:start_operator()
      kubectl.run({ "wait", "--for=delete", "crd/" .. KIND, "--timeout=60s" })
      assert.same({ "uninstalled" }, take_from_awx())
    end)
  end)
end)
