-- What depends on the real API server's field managers, validation and allocators. No pod has to run.
local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local tables = require("scripts.lib.tables")

local doc = require("spec.support.manifests").document

local REPLACE = 'annotations: {techzone.ibm.com/replace: "true"}'
local ADOPT = { path = "k8s", collisionProtection = "IfNoController" }

local function workload(name, fields)
  local spec = "spec: {replicas: 0, selector: {matchLabels: {app: %s}}, %s template: {metadata: {labels: {app: %s}}, "
    .. "spec: {containers: [{name: main, image: none, %s}]}}}"
  local label = fields.label or name
  local text = doc("Deployment", name, fields.metadata, spec:format(label, fields.spec or "", label, fields.main or ""))
  return (text:gsub("kind: Deployment", "kind: " .. (fields.kind or "Deployment")))
end

local function binding(name, role, account)
  return ("---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %s}, "):format(name)
    .. ("roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %s}, "):format(role)
    .. ("subjects: [{kind: ServiceAccount, name: %s}]}\n"):format(account or "reader")
end

local function service(name, node_port, rest)
  local spec = "spec: {type: NodePort, ports: [{port: 80, nodePort: %d}], %s}"
  return doc("Service", name, nil, spec:format(node_port, rest or ""))
end

needs.describe("cluster", "a release that kubectl would take", function()
  local site

  lazy_setup(function()
    site = Site.start({ shipped_rights = true, crds = {}, settings = { driftInterval = "1s" } })
    api.create("ClusterRoleBinding", site.namespace, {
      roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = "cluster-admin" },
      subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = site.namespace } },
    })
  end)
  lazy_teardown(function()
    site:stop()
    api.delete("ClusterRoleBinding", site.namespace)
  end)

  local function get(kind, name)
    return kubectl.get(kind, name, site.namespace)
  end

  local function by_hand(text, ...)
    kubectl.run({ "--namespace", site.namespace, "--filename=-", ... }, { stdin = text })
  end

  ---Gives a function that rolls out the next release of one Deployment, and expects that phase at its end.
  local function releases(name, manifests)
    local attempt, repository = 0, nil
    return function(text, phase)
      attempt = attempt + 1
      if repository then
        repository:commit({ ["k8s/all.yaml"] = text })
        repository:tag("v" .. attempt)
        site:edit(name, { release = "v" .. attempt })
      else
        repository = site:release(name, { ["k8s/all.yaml"] = text })
        site:deploy(name, { repoName = name, upgradePolicy = "Any", manifests = manifests or { path = "k8s" } })
      end
      local status = site:wait_until(name, "the attempt to end", function(status)
        local has_ended = status.phase == "Succeeded" or status.phase == "Failed" or status.phase == phase
        return status.attempt == attempt and has_ended
      end)
      assert.equal(phase or "Succeeded", status.phase, status.message)
      return status.message
    end
  end

  it("applies what a Job or a claim may be waiting for", function()
    local job = "spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}"
    releases("order")(
      doc(
        "PersistentVolumeClaim",
        "unbound",
        nil,
        "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}"
      )
        .. doc("Job", "patcher", nil, job)
        .. doc("ResourceQuota", "quota", nil, "spec: {hard: {configmaps: 100}}")
        .. doc("ConfigMap", "counted")
        .. "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, "
        .. ("metadata: {name: %s}}\n"):format(site.namespace),
      "Running"
    )
    site:wait("order", "Running", "waiting for PersistentVolumeClaim")
    assert.truthy(get("job", "patcher") and kubectl.get("validatingwebhookconfiguration", site.namespace))
    site:delete("order")
  end)

  it("drops a key that leaves the YAML, whatever installed the object, and no controller's", function()
    local INSTALLS = {
      client = { "apply" },
      server = { "apply", "--server-side" },
      helm = { "create", "--field-manager=helm" },
      created = { "create" },
    }
    local function release(data)
      local text = ""
      for name in pairs(INSTALLS) do
        text = text .. doc("ConfigMap", name, nil, data)
      end
      return text
    end
    for name, arguments in pairs(INSTALLS) do
      by_hand(doc("ConfigMap", name, nil, "data: {stays: a, later: b, first: c}"), table.unpack(arguments))
      by_hand(doc("ConfigMap", name, nil, "data: {injected: d}"), "apply", "--server-side", "--field-manager=injector")
    end
    local roll_out = releases("keys", ADOPT)
    roll_out(release("data: {stays: a, later: b}"))
    roll_out(release("data: {stays: a}"))
    for name in pairs(INSTALLS) do -- `first` was in no YAML that kubectl applied, so kubectl would keep it too
      local expected = { stays = "a", injected = "d", first = name == "created" and "c" or nil }
      assert.same(expected, api.get("ConfigMap", name, site.namespace).data, name)
    end
  end)

  it("makes edits that a default or kubectl's fields are in the way of", function()
    local RECREATE = "strategy: {type: Recreate},"
    local PROBE = "livenessProbe: {tcpSocket: {port: 80}}"
    local FROM = "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]"
    by_hand(workload("applied", { main = "env: [{name: A, value: a}]" }), "apply")
    by_hand(workload("made", { main = PROBE }), "create")
    local roll_out, adopted = releases("edits", ADOPT), workload("applied", { spec = RECREATE, main = FROM })
    roll_out(adopted .. workload("made", { spec = RECREATE, main = PROBE }) .. workload("own", {}))
    local uid = get("deployment.apps", "own").metadata.uid
    roll_out(adopted .. workload("made", { spec = RECREATE }) .. workload("own", { spec = RECREATE }))
    for _, name in ipairs({ "applied", "made", "own" }) do
      assert.same({ type = "Recreate" }, get("deployment.apps", name).spec.strategy)
    end
    assert.equal(uid, get("deployment.apps", "own").metadata.uid)
    assert.is_nil(get("deployment.apps", "made").spec.template.spec.containers[1].livenessProbe)
  end)

  it("leaves the replicas to an autoscaler for as long as that is in the release", function()
    local roll_out = releases("scaled")
    local text = workload("scaled", { spec = "paused: true," }):gsub("replicas: 0", "replicas: 1")
    local autoscaler = "---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: scaled}, "
      .. "spec: {minReplicas: 2, maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scaled}}}\n"
    roll_out(text .. autoscaler)
    local scale = { "--subresource=scale", "--type=merge", '--patch={"spec":{"replicas":2}}', "--field-manager=scaler" }
    by_hand(text, "patch", table.unpack(scale))
    roll_out(text .. autoscaler .. doc("ConfigMap", "scaled"))
    assert.equal(2, get("deployment.apps", "scaled").spec.replicas)
    kubectl.delete("hpa", "scaled", site.namespace)
    roll_out(text)
    assert.equal(1, get("deployment.apps", "scaled").spec.replicas)
  end)

  it("leaves what a controller outside the release has taken, until the release changes that value", function()
    local roll_out = releases("taken")
    local function release(replicas, directory)
      local main = ("workingDir: %s, env: [{name: A, value: placeholder}]"):format(directory)
      return (workload("taken", { spec = "paused: true,", main = main }):gsub("replicas: 0", "replicas: " .. replicas))
    end
    local function live()
      local spec = get("deployment.apps", "taken").spec
      local main = spec.template.spec.containers[1]
      return { spec.replicas, main.env[1].value, main.workingDir }
    end
    local text = release(1, "/a")
    roll_out(text)
    by_hand(
      text,
      "patch",
      "--subresource=scale",
      "--type=merge",
      '--patch={"spec":{"replicas":3}}',
      "--field-manager=keda"
    )
    local env = '{"spec":{"template":{"spec":{"containers":[{"name":"main","env":[{"name":"A","value":"real"}]}]}}}}'
    by_hand(text, "patch", "--patch=" .. env, "--field-manager=an-injector")
    roll_out(release(1, "/b"))
    assert.same({ 3, "real", "/b" }, live())
    roll_out(release(2, "/b"))
    assert.same({ 2, "real", "/b" }, live())
  end)

  describe("after a key was edited by hand", function()
    local POD = "/spec/template/spec/containers/0"
    local INJECT = ('--patch=[{"op":"add","path":"%s/ports/-","value":{"containerPort":15000}}]'):format(POD)

    local function release(name, port)
      local main = "ports: [{name: web, containerPort: %d}], env: [{name: A, value: a}, {name: B, value: b}]"
      local named = "spec: {type: NodePort, ports: [{name: web, port: %d}, {name: more, port: 90}]}"
      return workload(name, { main = main:format(port) })
        .. doc("Service", name, nil, named:format(port))
        .. doc("Service", name .. "-one", nil, ("spec: {ports: [{port: %d, targetPort: 1}]}"):format(port))
    end

    local function edit(name)
      local function patch(kind, object, ...)
        local operations = {}
        for index, operation in ipairs({ ... }) do
          operations[index] = ('{"op":"%s","path":"%s","value":%s}'):format(table.unpack(operation))
        end
        local text = ("--patch=[%s]"):format(table.concat(operations, ","))
        kubectl.run({ "--namespace", site.namespace, "patch", kind, object, "--type=json", text })
      end
      patch("service", name, { "replace", "/spec/ports/0/port", 81 })
      patch("service", name .. "-one", { "replace", "/spec/ports/0", '{"port":81,"targetPort":2}' })
      patch(
        "deployment.apps",
        name,
        { "replace", POD .. "/ports/0/containerPort", 81 },
        { "replace", POD .. "/env/0/name", '"RENAMED"' },
        { "replace", POD .. "/env/1", '{"name":"ADDED","value":"other"}' }
      )
    end

    local function state(name)
      local main, found = get("deployment.apps", name).spec.template.spec.containers[1], {}
      local lists = { main.ports, main.env, get("service", name).spec.ports, get("service", name .. "-one").spec.ports }
      for index, list in ipairs(lists) do
        local keys = {}
        for position, item in ipairs(list) do
          keys[position] = item.containerPort or item.port or item.name
        end
        table.sort(keys)
        found[index] = table.concat(keys, " ")
      end
      return table.concat(found, ", ")
    end

    local function install(name, drift)
      local roll_out = releases(name, { path = "k8s", drift = drift })
      roll_out(release(name, 80))
      by_hand(workload(name, {}), "patch", "--type=json", INJECT, "--field-manager=an-injector")
      return roll_out, get("service", name).spec.ports[1].nodePort
    end

    it("a correction puts the item back, and leaves those that were added", function()
      local _, node_port = install("put-back", "Correct")
      edit("put-back")
      eventually("the correction", function()
        return state("put-back") == "80 15000, A ADDED B RENAMED, 80 90, 80"
      end)
      assert.equal(node_port, tables.find(get("service", "put-back").spec.ports, "port", 80).nodePort)
      site:delete("put-back")
    end)

    it("an upgrade does too, also one that changes the same key", function()
      local roll_out = install("rekeyed", "Off")
      edit("rekeyed")
      roll_out(release("rekeyed", 80) .. doc("ConfigMap", "rekeyed"))
      assert.equal("80 15000, A ADDED B RENAMED, 80 90, 80", state("rekeyed"))
      by_hand(
        doc("Service", "rekeyed"),
        "patch",
        "--type=json",
        '--patch=[{"op":"replace","path":"/spec/ports/0/port","value":81}]'
      )
      roll_out(release("rekeyed", 82))
      assert.equal("82 15000, A ADDED B RENAMED, 82 90, 82", state("rekeyed"))
    end)

    it("so does an adoption", function()
      by_hand(release("created", 81), "create")
      releases("created", ADOPT)(release("created", 80))
      assert.equal("80, A B, 80 90, 80", state("created"))
    end)
  end)

  it("finds an invalid object in a Namespace that is yet to come, before it changes anything", function()
    local new = site.namespace .. "-new"
    local function release(request)
      local main = ("resources: {requests: {cpu: %d}, limits: {cpu: 1}}"):format(request)
      return doc("Namespace", new)
        .. doc("ServiceAccount", "pipeline", "namespace: " .. new) -- the Deployment's namespace has one too
        .. workload("web", { metadata = "namespace: " .. new, main = main })
    end
    local roll_out = releases("unborn")
    assert.matches("^Nothing was changed: Deployment .*%-new/web: .*less than or equal", roll_out(release(2), "Failed"))
    assert.is_nil(kubectl.get("namespace", new))
    roll_out(release(1))
    assert.is_nil(get("deployment.apps", "web"))
    kubectl.run({ "delete", "namespace", new, "--wait=false" })
  end)

  it("stores an env name or a port that is given twice, through upgrades", function()
    local TWICE = "env: [{name: A, value: a}, {name: A, value: $(A)b}], "
      .. "ports: [{name: web, containerPort: 80}, {name: metrics, containerPort: 80}]"
    local job =
      "spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: a, image: none, %s}]}}}"
    job = doc("Job", "twice", nil, job:format(TWICE))
    local function main()
      return get("deployment.apps", "twice").spec.template.spec.containers[1]
    end
    local roll_out = releases("twice")
    roll_out(workload("twice", { main = TWICE .. ", workingDir: /srv" }) .. job)
    local uid = get("job", "twice").metadata.uid
    roll_out(workload("twice", { main = TWICE:gsub("value: a", "value: z") }) .. job)
    assert.same({ { name = "A", value = "z" }, { name = "A", value = "$(A)b" } }, main().env)
    assert.same({ "web", "metrics" }, { main().ports[1].name, main().ports[2].name, main().workingDir })
    assert.equal(uid, get("job", "twice").metadata.uid)
    roll_out(workload("twice", { main = "env: [{name: A, value: once}]" }))
    assert.same({ { { name = "A", value = "once" } } }, { main().env, main().ports })
  end)

  it("replaces what holds no data, and nothing for a successor that is invalid", function()
    local function release(role, label, ip, ports)
      return binding("reader", role)
        .. workload("selects", { label = label })
        .. doc("Service", "headless", nil, ("spec: {clusterIP: %s, ports: [{port: %d}]}"):format(ip, ports or 80))
    end
    local roll_out = releases("replaced")
    roll_out(release("view", "old", '""'))
    assert.matches("^Nothing was changed: Service", roll_out(release("edit", "new", "None", 99999), "Failed"))
    roll_out(release("edit", "new", "None"))
    assert.equal("edit", get("rolebinding", "reader").roleRef.name)
    assert.equal("new", get("deployment.apps", "selects").spec.selector.matchLabels.app)
    assert.equal("None", get("service", "headless").spec.clusterIP)

    local owner = { apiVersion = "apps/v1", kind = "Deployment", name = "selects" }
    owner.uid = get("deployment.apps", "selects").metadata.uid
    api.create("Secret", "generated", { metadata = { ownerReferences = { owner } } }, site.namespace)
    assert.matches("Secret .*/generated would go with it", roll_out(release("edit", "newer", "None"), "Failed"))
  end)

  it("replaces what may hold data only under the annotation, and spares what that owns", function()
    local function release(value, metadata)
      return doc("ConfigMap", "frozen", metadata, ("immutable: true, data: {k: %s}"):format(value))
        .. workload("set", { kind = "StatefulSet", metadata = metadata, spec = ("serviceName: %s,"):format(value) })
    end
    local roll_out = releases("annotated")
    roll_out(release("a"))
    local owner = { apiVersion = "apps/v1", kind = "StatefulSet", name = "set" }
    owner.uid = get("statefulset", "set").metadata.uid
    api.create("Secret", "of-the-set", { metadata = { ownerReferences = { owner } } }, site.namespace)
    assert.matches("^Nothing was changed: ConfigMap .* it may hold data", roll_out(release("b"), "Failed"))
    roll_out(release("b", REPLACE))
    assert.same({ "b", "b" }, { get("configmap", "frozen").data.k, get("statefulset", "set").spec.serviceName })
    assert.truthy(get("secret", "of-the-set"))
  end)

  it("frees a node port or an address for its successor, but not one that is somebody else's", function()
    local roll_out = releases("ports")
    roll_out(service("old", 30071) .. service("giver", 30072))
    local address = "clusterIP: " .. get("service", "old").spec.clusterIP
    by_hand(service("theirs", 30074), "create")
    assert.matches("^Nothing was changed: .*already allocated", roll_out(service("new", 30074), "Failed"))
    assert.matches("^Nothing was changed", roll_out(service("new", 30071, "sessionAffinity: Typo"), "Failed"))
    roll_out(service("new", 30071, address) .. service("taker", 30072) .. service("giver", 30073))
    assert.is_nil(get("service", "old"))
    assert.equal(30072, get("service", "taker").spec.ports[1].nodePort)
  end)
end)
