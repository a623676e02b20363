local mock = require("deployer.mock")
local tables = require("scripts.lib.tables")

describe("the Ansible engine", function()
  local world

  local function deploy(spec, options)
    world = world or mock.new(options)
    spec.ansible = spec.ansible or {}
    spec.ansible.ansiblePlaybook = spec.ansible.ansiblePlaybook or "site.yml"
    local deployment = world:deploy(spec)
    local job = world:run_of(deployment)
    return job and job.spec.template.spec, deployment
  end

  local function variable(container, name)
    for _, entry in ipairs(container.env) do
      if entry.name == name then
        return entry.value or entry.valueFrom
      end
    end
  end

  before_each(function()
    world = nil
  end)

  it("sets a user only off OpenShift", function()
    assert.equal(1001, deploy({}).securityContext.runAsUser)
    world = mock.new()
    world:install({ apiVersion = "security.openshift.io/v1", kind = "SecurityContextConstraints", namespaced = false })
    assert.same({ runAsNonRoot = true, seccompProfile = { type = "RuntimeDefault" } }, deploy({}).securityContext)
  end)

  it("is privileged only when the settings say so", function()
    assert.is_nil(deploy({}).containers[1].securityContext.privileged)
    world = nil
    assert.is_true(deploy({}, { settings = { ansiblePrivileged = "true" } }).containers[1].securityContext.privileged)
  end)

  it("passes a tenant's text only as a value that the kubelet will not expand", function()
    world = mock.new()
    world:repository("app", { v1 = { ["$(GIT_PAT); rm.yml"] = "" } })
    local runner = deploy({ ansible = { ansiblePlaybook = "$(GIT_PAT); rm.yml" } }).containers[1]
    assert.same({ "/bin/sh", "/deployer/run.sh" }, runner.command)
    assert.equal("/workspace/$$(GIT_PAT); rm.yml", variable(runner, "DEPLOYER_PLAYBOOK"))
  end)

  it("marks every string of the resource unsafe, and lets no value forge a marker", function()
    deploy({
      values = { greeting = "{{ 1 + 1 }}", forged = { __ansible_vault = "x" }, none = mock.new().rt.json.array() },
    })
    assert.equal(
      '{"forged":{},"greeting":{"__ansible_unsafe":"{{ 1 + 1 }}"},"none":[]}',
      world:list("ConfigMap", "default")[1].data["values.json"]
    )
  end)

  it("leaves out empty requirements and parameters", function()
    world = mock.new()
    world:repository("app", { v1 = { ["site.yml"] = "", ["r.yml"] = "---\n# none\n", ["p.yml"] = "" } })
    local runner = deploy({ parameters = "p.yml", ansible = { requirements = "r.yml" } }).containers[1]
    assert.same({}, { variable(runner, "DEPLOYER_REQUIREMENTS"), variable(runner, "DEPLOYER_PARAMETERS") })
  end)

  it("refuses a parameters file that Ansible would crash on", function()
    world = mock.new()
    world:repository("app", { v1 = { ["site.yml"] = "", ["p.yml"] = "\255\254a\0:\0 \0b\0" } })
    assert.matches("p.yml is saved as UTF%-16", select(2, deploy({ parameters = "p.yml" })).status.message)
  end)

  it("refuses a Secret's value that would reach the playbook changed", function()
    world = mock.new()
    world:allow("default", "pipeline")
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "keys" }, data = { store = "/u3+7Q==" } })
    local _, deployment = deploy({ valuesFrom = { { name = "jks", secretKeyRef = { name = "keys", key = "store" } } } })
    assert.matches("jks is not UTF-8 text", deployment.status.message, 1, true)
  end)

  it("gives the runner a copy of its own image's /etc/passwd, unless it is root", function()
    local function passwd_mount(pod)
      return (tables.find(pod.containers[1].volumeMounts, "mountPath", "/etc/passwd"))
    end
    local pod = deploy({}, { settings = { gitImage = "example.test/git" } })
    assert.equal("passwd", passwd_mount(pod).subPath)
    assert.same({ "copy-passwd", pod.containers[1].image }, { pod.initContainers[2].name, pod.initContainers[2].image })
    world = nil
    assert.is_nil(passwd_mount(deploy({}, { settings = { ansiblePrivileged = "true" } })))
  end)

  describe("refuses an sshSecret", function()
    local function refusal(data, is_allowed)
      world = mock.new()
      if is_allowed then
        world:allow("default", "pipeline")
      end
      world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "ssh" }, stringData = data })
      local pod, deployment = deploy({ ansible = { sshSecret = "ssh" } })
      assert.is_nil(pod)
      return deployment.status.message
    end

    it("that the run's account may not read", function()
      assert.matches("spec.ansible.sshSecret ssh: .*cannot get", refusal({ known_hosts = "web ssh-ed25519 AAAA" }))
    end)

    it("with other keys, or with the public half", function()
      assert.matches("has neither ssh%-privatekey nor known_hosts", refusal({ id_rsa = "key" }, true))
      assert.matches("is not a private key", refusal({ ["ssh-privatekey"] = "ssh-ed25519 AAAA" }, true))
    end)
  end)

  it("keeps a proxy's password out of the pod", function()
    world = mock.new()
    world.proxies = { https_proxy = world.rt.secret.wrap("http://me:hunter2@proxy.example.test"), no_proxy = ".svc" }
    local pod = deploy({})
    assert.equal("itz-deployer-proxy", variable(pod.containers[1], "HTTPS_PROXY").secretKeyRef.name)
    assert.equal(".svc", variable(pod.initContainers[1], "no_proxy"))
    assert.is_nil(world.rt.json.encode(pod):find("hunter2"))
    assert.is_string(world:get("Secret", "itz-deployer-proxy").data.https_proxy)
  end)

  describe("when the playbook fails", function()
    local function fail_with_log(log, before_failing, report)
      world = mock.new()
      world:allow("default", "pipeline")
      local secret = world:apply({
        apiVersion = "v1",
        kind = "Secret",
        metadata = { name = "keys" },
        stringData = { key = "line-one\nline-two" },
      })
      local _, deployment = deploy({ valuesFrom = { { name = "key", secretKeyRef = { name = "keys", key = "key" } } } })
      local ended = { terminated = { exitCode = 2, reason = "Error", message = report or "task Install it" } }
      local pod = world:apply({
        apiVersion = "v1",
        kind = "Pod",
        metadata = { name = "p", labels = { ["batch.kubernetes.io/controller-uid"] = deployment.status.run.uid } },
        status = { containerStatuses = { { name = "ansible-runner", state = ended } } },
      })
      world:pod_log(pod, "ansible-runner", log)
      if before_failing then
        before_failing(secret)
      end
      return world:finish(deployment, "Failed").status.diagnostics[1]
    end

    it("names the task, and removes each line of a secret from the log", function()
      local diagnostic = fail_with_log("got line-two and line-one\n")
      assert.same(
        { "Install it", 2, "got <redacted> and <redacted>\n" },
        { diagnostic.taskName, diagnostic.exitCode, diagnostic.logTail }
      )
    end)

    it("names the file and line of a playbook that does not load", function()
      local log = "ERROR! no such module 'cmd'\n\nThe error appears to be in '/workspace/site.yml': line 4, column 7\n"
      assert.equal("site.yml: line 4: no such module 'cmd'", fail_with_log(log, nil, "").message)
    end)

    local function forbid_secrets()
      world:fail({ verb = "get", kind = "Secret", failure = { kind = "Forbidden", message = "no" } })
    end

    it("shows the log that the pod has masked, though a secret cannot be read", function()
      assert.equal("got <redacted>\n", fail_with_log("got <redacted>\n", forbid_secrets).logTail)
    end)

    it("withholds the log of a Job from before pods had a mask, if a secret cannot be read", function()
      local diagnostic = fail_with_log("got line-two\n", function()
        local unmasked = { metadata = { annotations = { ["techzone.ibm.com/masked"] = world.rt.json.null } } }
        world:patch(world:list("Job")[1], unmasked)
        forbid_secrets()
      end)
      assert.matches("^%(withheld", diagnostic.logTail)
    end)

    it("removes the value of a Secret that has been deleted", function()
      local diagnostic = fail_with_log("got line-two\n", function(secret)
        world:delete(secret)
      end)
      assert.equal("got <redacted>\n", diagnostic.logTail)
    end)
  end)
end)
