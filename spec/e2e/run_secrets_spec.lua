local Git = require("spec.support.standins.git")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")
local tables = require("scripts.lib.tables")

-- Every word of a secret has the mark, so that a search for it finds any part that is left.
local MARK = "zq7"
local TOKEN = "zq7-tenants-git-token"
local KEYS = {
  lines = "zq7 first\n  zq7 second\n\nzq7: third\n",
  odd = [[zq7'a "zq7" \zq7 é zq7&<zq7>]],
  words = ("zq7 and "):rep(20) .. "zq7",
}

local LEAKY = [[
- hosts: localhost
  gather_subset: [env, "!all", "!min"]
  tasks:
    - debug: var=ansible_env
    - debug: var=item
      loop: ["{{ lines }}", "{{ {'a': [odd, words]} | to_yaml }}", "{{ odd | to_json | to_json }}", "{{ odd | urlencode }}"]
    - shell: printf %s {{ words | quote }} | base64; echo {{ odd | quote }} >&2; cat /run/secrets/*/*/token
    - set_stats: {data: {login: "me:{{ odd }}", nested: {list: ["{{ lines }}"]}, count: 3}}
]]
local WRITES_ITS_OWN_END = [[
- hosts: localhost
  gather_facts: false
  tasks:
    - shell: echo "ended with $GIT_PAT" > /dev/termination-log
]]

local HANDS_ON = [[
- hosts: localhost
  gather_facts: false
  tasks:
    - set_stats: {data: {login: "me:{{ odd }}", long: "{{ 'é' * 7500 }}", count: 3}}
]]
local TAKES_OVER = [[
- hosts: localhost
  gather_facts: false
  tasks:
    - assert: {that: ["login == 'me:' + odd", "long == 'é' * 7500", "count == 3"]}
]]

local function entry(key, name)
  return { name = key, secretKeyRef = { name = name or "keys", key = key } }
end

needs.describe({ "cluster", "node" }, "a user who may only view", function()
  local site, tenant, own_git, own_app

  local function as_viewer(at, ...)
    return kubectl.try({ "--as=viewer", "--namespace", at.namespace, ... })
  end

  local function log_of(at, name, container)
    local result = as_viewer(at, "logs", name, "--container", container)
    assert(result.ok, result.stderr)
    return result.stdout
  end

  local function assert_no_secret(text)
    local in_base64 = shell.run({ "base64" }, { stdin = KEYS.words }):sub(1, 12)
    for _, words in ipairs({ MARK, Site.GIT_TOKEN, in_base64, "eyJhbGci" }) do -- the last begins an account's token
      local at = text:find(words, 1, true)
      assert(not at, at and text:sub(math.max(at - 300, 1), at + 300))
    end
  end

  local function assert_no_secret_in_objects(at, kinds)
    local result = as_viewer(at, "get", kinds .. ",deployer,pods,configmaps,events", "--output=yaml")
    assert(result.ok, result.stderr)
    assert_no_secret(result.stdout)
  end

  local function run_pod(at, name, spec)
    api.create("Pod", name, { spec = tables.merge(spec, { restartPolicy = "Never" }) }, at.namespace)
    return eventually("pod " .. name .. " to end", function()
      local status = api.get("Pod", name, at.namespace).status
      return (status.phase == "Succeeded" or status.phase == "Failed") and status.phase, json.encode(status)
    end, 120)
  end

  ---Runs a script in the pod that Tekton would make for a step of the run: see pkg/pod/pod.go in its source.
  local function run_step(at, name, script)
    local template = at:run(name).spec.taskRunTemplate
    local step = { name = "step-say", image = cluster.RUNNER_IMAGE, command = { "sh", "-ec", script } }
    step.env, step.securityContext =
      template.podTemplate.env, {
        runAsNonRoot = true,
        allowPrivilegeEscalation = false,
        capabilities = { drop = { "ALL" } },
        seccompProfile = { type = "RuntimeDefault" },
      }
    local pod = { serviceAccountName = template.serviceAccountName, volumes = template.podTemplate.volumes }
    return run_pod(at, name, tables.merge(pod, { containers = { step } })), log_of(at, name, step.name)
  end

  lazy_setup(function()
    site = Site.start({ shipped_rights = true, settings = { gitHosts = "*" } })
    tenant = site:within(site:add_namespace("outside"))
    api.create("ServiceAccount", "pipeline", {}, tenant.namespace)
    for _, at in ipairs({ site, tenant }) do
      at:allow_reading("pipeline")
      api.create("Secret", "keys", { stringData = KEYS }, at.namespace)
      kubectl.run({ "create", "rolebinding", "view", "-n", at.namespace, "--clusterrole=view", "--user=viewer" })
    end
    -- Tekton and our own install add their kinds to `view`.
    kubectl.apply(files.read("deploy/operator/user-roles.yaml"))
    kubectl.apply({
      apiVersion = "rbac.authorization.k8s.io/v1",
      kind = "ClusterRole",
      metadata = { name = "tekton-view", labels = { ["rbac.authorization.k8s.io/aggregate-to-view"] = "true" } },
      rules = { { apiGroups = { "tekton.dev" }, resources = { "*" }, verbs = { "get", "list" } } },
    })

    own_git = Git.start({ token = TOKEN, ca_dir = files.temp_dir() })
    own_app = own_git:repository("team/app", tables.merge(Site.FILES, { ["leaky.yml"] = LEAKY }))
    own_app:tag("v1")
    local stored = { token = "\239\187\191" .. TOKEN .. "\r\n", ["ca.crt"] = files.read(own_git.ca_file) }
    api.create("Secret", "git", { stringData = stored }, tenant.namespace)
    site:release(
      "leaky",
      { ["leaky.yml"] = LEAKY, ["end.yml"] = WRITES_ITS_OWN_END, ["parent.yml"] = HANDS_ON, ["child.yml"] = TAKES_OVER }
    )

    local valuesFrom = { entry("lines"), entry("odd"), entry("words") }
    local function ansible(name, value)
      return { ansiblePlaybook = "leaky.yml", env = { { name = name, value = value } } }
    end
    site:deploy("json", { repoName = "leaky", valuesFrom = valuesFrom, ansible = ansible("ANSIBLE_VERBOSITY", "6") })
    local in_yaml = ansible("ANSIBLE_CALLBACK_RESULT_FORMAT", "yaml")
    api.create("Secret", "more", { stringData = { ONE = "zq7-by-env", TWO = "zq7-by-env-from" } }, tenant.namespace)
    in_yaml.env[2] = { name = "ONE", valueFrom = { secretKeyRef = { name = "more", key = "ONE" } } }
    in_yaml.envFrom = { { prefix = "FROM_", secretRef = { name = "more" } } }
    local own = { repoName = false, repoURL = own_app.url, gitSecret = "git" }
    tenant:deploy("yaml", tables.merge(own, { valuesFrom = valuesFrom, ansible = in_yaml }))
    tenant:deploy("clone", own)
    api.create("ServiceAccount", "editor", {}, site.namespace)
    local account = ("--serviceaccount=%s:editor"):format(site.namespace)
    kubectl.run({ "create", "rolebinding", "edit", "-n", site.namespace, "--clusterrole=edit", account })
    local function stage(playbook, as)
      local spec = { repoName = "leaky", release = "v1", serviceAccountName = as, valuesFrom = { entry("odd") } }
      return tables.merge(spec, { ansible = { ansiblePlaybook = playbook } })
    end
    for _, name in ipairs({ "editor", "pipeline" }) do
      site:deploy("as-" .. name, tables.merge(stage("parent.yml", name), { postDeployment = stage("child.yml") }))
    end
    site:deploy("end", { repoName = "leaky", ansible = { ansiblePlaybook = "end.yml" } })
  end)
  lazy_teardown(function()
    own_git:stop()
    site:stop()
  end)

  describe("of a playbook", function()
    local function assert_masked(at, name)
      local status = at:wait(name, "Succeeded", nil, 240)
      local log = log_of(at, "job/" .. status.run.name, "ansible-runner")
      assert_no_secret(log .. log_of(at, "job/" .. status.run.name, "git-cloner"))
      assert_no_secret_in_objects(at, "jobs")
      assert.same({ login = "me:<redacted>", nested = { list = '["<redacted>\\n"]' }, count = 3 }, status.results)
      assert.matches("PLAY RECAP", log)
      return log
    end

    it("finds neither the site's token nor a Secret's value, at the highest verbosity", function()
      assert.matches('"GIT_PAT": "<redacted>"', assert_masked(site, "json"))
    end)

    it("finds neither the tenant's token, with which it cloned, nor a Secret's value, in YAML", function()
      local log = assert_masked(tenant, "yaml")
      for _, name in ipairs({ "GIT_PAT", "ONE", "FROM_TWO" }) do
        assert.matches(name .. ": <redacted>", log)
      end
    end)

    it("finds no secret in the results that its child gets exactly, which may take 16 KiB", function()
      assert.equal("me:<redacted>", site:wait("as-editor", "Succeeded", nil, 240).results.login)
      site:wait("as-editor-post-deploy", "Succeeded", nil, 240)
      assert_no_secret(log_of(site, "job/as-editor-ansible-runner", "ansible-runner"))
      assert_no_secret_in_objects(site, "jobs")
    end)

    it("finds no child where the account may not create a Secret for its results", function()
      site:wait("as-pipeline", "Succeeded", nil, 240)
      site:wait_for_reason("as-pipeline", "PostDeployment", "NotCreated")
      assert.is_nil(site:get("as-pipeline-post-deploy"))
      assert.matches("HTTP 403", log_of(site, "job/as-pipeline-ansible-runner", "ansible-runner"))
    end)

    it("finds no token in a termination message that a task wrote", function()
      site:wait("end", "Succeeded", nil, 240)
      local ended = Site.pods(site:owned("end", "Job")[1])[1].status.containerStatuses[1].state.terminated
      assert.equal("ended with <redacted>\n", ended.message)
    end)

    it("finds no token that the Git host sends back, even if the clone's image has no Python", function()
      for _, name in ipairs({ "json", "end", "as-pipeline", "as-editor-post-deploy" }) do -- they need the host
        site:wait(name, "Succeeded", nil, 240)
      end
      local pod = site:owned("end", "Job")[1].spec.template.spec
      local hide_python =
        "mkdir /scratch/bin; ln -s /usr/bin/* /scratch/bin; rm /scratch/bin/python*; PATH=/scratch/bin"
      local command = { "sh", "-c", hide_python .. " exec sh /deployer/clone.sh" }
      site.git:fault({ status = 403, body = "no access for " .. Site.GIT_TOKEN, content_type = "text/plain" })
      finally(function()
        site.git:clear_faults()
      end)
      for name, shown in pairs({ python = "remote: no access for <redacted>", plain = "^<redacted>\nfatal" }) do
        local cloner = tables.merge(pod.initContainers[1], name == "plain" and { command = command } or nil)
        assert.equal("Failed", run_pod(site, name, tables.merge(pod, { initContainers = {}, containers = { cloner } })))
        assert.matches(shown, log_of(site, name, "git-cloner"))
        assert_no_secret(log_of(site, name, "git-cloner"))
      end
    end)
  end)

  describe("of a Tekton run", function()
    it("finds no token in a step that clones with spec.gitSecret, which no other server is offered", function()
      site.git:clear_requests()
      local script = [[
        export HOME=/tmp GIT_TERMINAL_PROMPT=0; env
        git config --global credential.helper '!echo username=site; echo password=another; :'
        git clone --quiet %s /tmp/app; ls /tmp/app
        git config --global --unset credential.helper
        git -c http.sslVerify=false ls-remote %s || true
        kubectl get secret git --output=name]]
      local phase, log = run_step(tenant, "clone", script:format(own_app.url, site.app.url))
      assert.equal("Succeeded", phase, log)
      assert.matches("leaky.yml.*secret/git", log)
      assert_no_secret(log)
      assert.is_table(site.git:requests()[1])
      assert_no_secret(json.encode(site.git:requests()))
      assert_no_secret_in_objects(tenant, "pipelineruns")
    end)

    it("finds no value that a step was given, though it, the token and the operator have changed since", function()
      api.create("Secret", "changing", { stringData = { ["db-password"] = "zq7-of-old" } }, site.namespace)
      site:deploy("changed", { valuesFrom = { entry("db-password", "changing") } })
      local _, log = run_step(site, "changed", 'echo "$db_password" site-git-token-""9d2e; exit 1')
      assert.equal("zq7-of-old " .. Site.GIT_TOKEN .. "\n", log)

      site.operator:stop()
      api.patch("Secret", "changing", { stringData = { ["db-password"] = "zq7-of-late" } }, site.namespace)
      site.ibm:put_secret(Site.SECRET_ID, "the-next-token")
      api.patch("Secret", "github-ibm-pat", { stringData = { password = "the-next-token" } }, site.namespace)
      local failed = { { type = "Succeeded", status = "False", reason = "Failed", message = "it failed" } }
      local step = { name = "say", container = "step-say", terminated = { exitCode = 1, reason = "Error" } }
      api.create("TaskRun", "say", { spec = { taskRef = { name = "a" } } }, site.namespace)
      api.patch_status("TaskRun", "say", { conditions = failed, podName = "changed", steps = { step } }, site.namespace)
      local children = { { kind = "TaskRun", name = "say", pipelineTaskName = "say" } }
      local ended = { conditions = failed, childReferences = children }
      api.patch_status("PipelineRun", site:run("changed").metadata.name, ended, site.namespace)
      site:start_operator()

      assert.equal("<redacted> <redacted>\n", site:wait("changed", "Failed").diagnostics[1].logTail)
      assert_no_secret_in_objects(site, "pipelineruns")
      assert.matches("Forbidden", as_viewer({ namespace = site.operator_namespace }, "get", "secrets").stderr)
    end)
  end)
end)
