local Site = require("spec.support.site")
local api = require("spec.support.api")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local TEMPLATE = "{{ 6 * 7 }}"
local SECRET = "hush-" .. TEMPLATE
local ODD = [[-e $(HOME) `id`; "it's" & *]] -- a file name that a shell or the kubelet would change
local LATE_NODE = "spec.example.test/late"

-- A playbook whose last task prints a map of Jinja expressions, for `report_of`. The mask does not read backwards.
local function playbook(report, tasks, hosts)
  local entries = {}
  for key, expression in pairs(report) do
    table.insert(entries, ("'%s': %s"):format(key, expression))
  end
  return ([[
- hosts: %s
  gather_facts: false
  tasks:
%s
    - debug:
        msg: >-
          REPORT={{ {%s} | to_json | b64encode | reverse }}
]]):format(hosts or "localhost", tasks or "", table.concat(entries, ", "))
end

local function from_secret(name)
  return { name = name, secretKeyRef = { name = "keys", key = "key" } }
end

needs.describe({ "cluster", "node" }, "the Ansible engine, in a `restricted` namespace,", function()
  local site, recorded

  local function deploy(name, contents, spec, at)
    spec.repoName, spec.ansible = name, spec.ansible or {}
    spec.ansible.ansiblePlaybook = spec.ansible.ansiblePlaybook or "site.yml"
    local repository = site:release(name, contents)
    at = at or site
    at:deploy(name, spec)
    return repository
  end

  local function ending(name, phase)
    return (site:wait(name, phase, nil, 240))
  end

  local reports = {}
  local function report_of(name)
    if not reports[name] then
      local job = "job/" .. ending(name, "Succeeded").pipelineRunName
      local log = kubectl.run({ "logs", "--namespace", site.namespace, job, "--container=ansible-runner" })
      reports[name] =
        json.decode(shell.run({ "base64", "--decode" }, { stdin = log:match("REPORT=([%w+/=]+)"):reverse() }))
    end
    return reports[name]
  end

  local function deploy_variables()
    local whole = "_techzone_techzone_ibm_com_deployment"
    deploy("variables", {
      ["site.yml"] = playbook({
        order = "[a, b, c]",
        file = "[templated, number, raw, merged]",
        unsafe = "[inline, nested, hidden, fact, values.inline, " .. whole .. "_spec['values'].inline]",
        types = "[count, flag, empty]",
        meta = "ansible_operator_meta",
        resource = "[repo_name, ansible.ansible_playbook, "
          .. whole
          .. ".metadata.name, "
          .. whole
          .. "_spec.repoName]",
      }),
      ["p.yml"] = [[
a: file
b: file
c: file
ansible_operator_meta: file
templated: "{{ 6 * 7 }}!"
number: 4.10
raw: !unsafe "{{ 6 * 7 }}"
base: &base {x: 1}
merged: {<<: *base, z: 2}
]],
    }, {
      parameters = "p.yml",
      values = {
        b = "values",
        c = "values",
        ansible_operator_meta = "values",
        inline = TEMPLATE,
        nested = { list = { TEMPLATE } },
        count = 3,
        flag = false,
        empty = {},
      },
      valuesFrom = {
        from_secret("c"),
        from_secret("hidden"),
        { name = "fact", configMapKeyRef = { name = "facts", key = "FACT" } },
      },
    })
  end

  local function deploy_requirements()
    local role =
      site:release("private/role", { ["meta/main.yml"] = "{}\n", ["tasks/main.yml"] = "- set_fact: {role: ran}\n" })
    local collection = site:release("private/collection", {
      ["galaxy.yml"] = "{namespace: acme, name: tools, version: 1.0.0, readme: README.md, authors: [spec]}\n",
      ["roles/tool/tasks/main.yml"] = "- set_fact: {collection: ran}\n",
    })
    deploy("requirements", {
      ["needs.txt"] = json.encode({
        roles = { { name = "private_role", src = "git+" .. role.url, version = "v1" } },
        collections = { { name = collection.url, type = "git", version = "v1" } },
      }),
      ["site.yml"] = playbook(
        { ran = "[role, collection]", holders = "holders.stdout_lines" },
        [[
    - include_role: {name: private_role}
    - include_role: {name: acme.tools.tool}
    - shell: printenv GIT_PAT | grep -rlsFf - /workspace /scratch /tmp /deployer /proc/[0-9]*/cmdline /proc/self/environ; true
      register: holders
]]
      ),
    }, { ansible = { requirements = "needs.txt" } })
  end

  local function deploy_fields()
    deploy("fields", {
      [ODD .. "/ansible.cfg"] = "[defaults]\nforks = 17\n",
      [ODD .. "/" .. ODD] = playbook(
        {
          host = "[inventory_hostname, colour]",
          forks = "ansible_forks",
          env = "query('env', 'PLAIN', 'KEY', 'FACT')",
          shell = "result.stdout_lines",
          folder = "lookup('env', 'PWD')",
        },
        [[
    - shell: touch ~/written /workspace/written && id -u && git -C /workspace status --short
      register: result
]],
        "web"
      ),
      ["hosts, " .. ODD] = "[web]\nweb1 ansible_connection=local ansible_python_interpreter=python3 colour=green\n",
      ["empty " .. ODD] = "",
      ["comments.yml"] = "---\n# nothing yet\n",
    }, {
      parameters = "empty " .. ODD,
      ansible = {
        ansiblePlaybook = ODD .. "/" .. ODD,
        directory = ODD,
        inventory = "hosts, " .. ODD,
        requirements = "comments.yml",
        image = "localhost/ansible-runner:test",
        env = {
          { name = "PLAIN", value = "plain" },
          { name = "KEY", valueFrom = { secretKeyRef = { name = "keys", key = "other" } } },
        },
        envFrom = { { configMapRef = { name = "facts" } } },
      },
    })
  end

  -- No node fits its pod until the branch has moved.
  local function deploy_moved()
    local repository = deploy("moved", {
      ["site.yml"] = playbook({ version = "'recorded'", forks = "ansible_forks" }),
      ["ansible.cfg"] = "[defaults]\nforks = 13\n",
      ["requirements.yml"] = "roles: []\ncollections:\n",
      ["null.yml"] = "null\n",
    }, {
      release = "main",
      parameters = "null.yml",
      ansible = { requirements = "requirements.yml" },
      podTemplate = { nodeSelector = { [LATE_NODE] = site.namespace } },
    })
    recorded = repository:head()
    pcall(site.run, site, "moved") -- its own spec reports a failure
    repository:commit({ ["site.yml"] = playbook({ version = "'moved'" }) })
    kubectl.run({ "label", "--overwrite", "nodes", "--all", LATE_NODE .. "=" .. site.namespace })
  end

  local outside
  lazy_setup(function()
    site = Site.start()
    api.create("Secret", "keys", { stringData = { key = SECRET, other = "other-key" } }, site.namespace)
    api.create("ConfigMap", "facts", { data = { FACT = "fact " .. TEMPLATE } }, site.namespace)
    api.create("ServiceAccount", "blind", {}, site.namespace)
    site:allow_reading("pipeline")
    outside = site:within(site:add_namespace("outside"))
    api.create("ServiceAccount", "pipeline", {}, outside.namespace)

    deploy("tokenless", { ["site.yml"] = playbook({}) }, {}, outside)
    deploy_requirements()
    deploy_variables()
    deploy_fields()
    deploy("failing", {
      hosts = "unlucky ansible_connection=local\nlucky ansible_connection=local\n",
      ["site.yml"] = [[
- hosts: all
  gather_facts: false
  tasks:
    - {name: Forgiven, fail: {}, ignore_errors: true}
    - name: Use {{ key }}
      fail: {msg: "got {{ key }}, {{ lookup('env', 'other') }} and {{ lookup('env', 'GIT_PAT') }}"}
      when: inventory_hostname == "unlucky"
    - block: [{name: Rescued, fail: {}}]
      rescue: [debug: {}]
]],
    }, {
      valuesFrom = { from_secret("key") },
      ansible = { inventory = "hosts", envFrom = { { secretRef = { name = "keys" } } } },
    })
    deploy("hostless", { ["site.yml"] = "- {name: Web servers, hosts: web, tasks: []}\n" }, {
      serviceAccountName = "blind",
      ansible = { envFrom = { { secretRef = { name = "keys" } } } },
    })
    deploy("unmet", {
      ["site.yml"] = playbook({}),
      ["requirements.yml"] = ("- {name: absent, src: 'git+%s/absent.git'}\n"):format(site.git.url),
    }, { ansible = { requirements = "requirements.yml" } })
    deploy_moved()
  end)
  lazy_teardown(function()
    site:stop()
  end)

  describe("gives extra vars", function()
    it("from the file, then values, then valuesFrom, then the resource", function()
      assert.same({ "file", "values", SECRET }, report_of("variables").order)
      assert.same({ name = "variables", namespace = site.namespace }, report_of("variables").meta)
      assert.same({ "variables", "site.yml", "variables", "variables" }, report_of("variables").resource)
    end)

    it("from the file as Ansible reads it, templates included", function()
      assert.same({ "42!", 4.1, TEMPLATE, { x = 1, z = 2 } }, report_of("variables").file)
    end)

    it("from the resource with their types, and never as templates", function()
      local expected = { TEMPLATE, { list = { TEMPLATE } }, SECRET, "fact " .. TEMPLATE, TEMPLATE, TEMPLATE }
      assert.same(expected, report_of("variables").unsafe)
      assert.equal("[3,false,[]]", json.encode(report_of("variables").types))
    end)

    it("from a Secret without a copy in the Job or its ConfigMap", function()
      ending("variables", "Succeeded")
      local made = json.encode({ site:owned("variables", "Job")[1], site:owned("variables", "ConfigMap")[1] })
      assert.matches("secret%-names", made)
      assert.is_nil(made:find("hush", 1, true))
    end)
  end)

  it("installs private roles and collections from Git", function()
    assert.same({ "ran", "ran" }, report_of("requirements").ran)
  end)

  it("keeps the token in the environment, and out of files, arguments and URLs", function()
    assert.same({ "/proc/self/environ" }, report_of("requirements").holders)
    for _, request in ipairs(site.git:requests()) do
      assert.is_nil(json.encode({ request.path, request.query }):find(Site.GIT_TOKEN, 1, true))
    end
  end)

  it("takes inventory, directory, env and envFrom, with odd names as plain text and empty files as none", function()
    local report = report_of("fields")
    assert.same({ "web1", "green" }, report.host)
    assert.equal("/workspace/" .. ODD, report.folder)
    assert.same({ "plain", "other-key", "fact " .. TEMPLATE }, report.env)
  end)

  it("lets a user that the image does not know write to HOME and the checkout, which is otherwise clean", function()
    assert.same({ "1001", "?? written" }, report_of("fields").shell)
  end)

  it("honours an ansible.cfg in the directory, or at the top", function()
    assert.equal(17, report_of("fields").forks)
    assert.equal(13, report_of("moved").forks)
  end)

  it("runs the recorded commit, though the branch has moved", function()
    assert.equal("recorded", report_of("moved").version)
    assert.equal(recorded, site:get("moved").status.commit)
  end)

  it(
    "runs a failing playbook once, and names the task that was not forgiven or rescued, without its secrets",
    function()
      local status = ending("failing", "Failed")
      local cause = status.diagnostics[1]
      assert.equal("JobFailed", status.failureCategory)
      assert.same(
        { "AnsibleJob", "Use {{ key }}", "ansible-runner", 2 },
        { cause.component, cause.taskName, cause.stepName, cause.exitCode }
      )
      assert.matches("got <redacted>, <redacted> and <redacted>", cause.logTail, 1, true)
      assert.is_nil(json.encode({ status, site:events("failing") }):find("hush", 1, true))
      local pods = Site.pods(site:owned("failing", "Job")[1])
      assert.equal(1, #pods)
      assert.equal(0, pods[1].status.containerStatuses[1].restartCount)
    end
  )

  it("fails a playbook that matches no host, and shows its log though the account cannot read its Secret", function()
    local status = ending("hostless", "Failed")
    assert.same(
      { "ConfigError", 'No play matched a host. The first is "Web servers".' },
      { status.failureCategory, status.message }
    )
    assert.matches("Web servers", status.diagnostics[1].logTail)
  end)

  it("says when the requirements cannot be installed", function()
    local status = ending("unmet", "Failed")
    assert.matches("requirements", status.message)
    assert.matches("absent", status.diagnostics[1].logTail)
  end)

  it("says when the token does not reach the namespace, with no pod", function()
    local status = outside:wait("tokenless", "Failed", nil, 240)
    assert.same({ "CredentialError", {} }, { status.failureCategory, outside:owned("tokenless", "Job") })
    assert.matches("pipelineNamespaces", status.diagnostics[1].remediationHint)
  end)
end)
