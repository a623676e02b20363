-- What status says of a real playbook while it runs, and when it has ended.
local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")

-- It waits at each gate until the spec makes a ConfigMap of that name.
local PLAYBOOK = [[
- name: Prepare
  hosts: localhost
  gather_facts: false
  tasks:
    - {name: Change, debug: {}, changed_when: true, notify: Handle}
    - {name: Forgiven, fail: {}, ignore_errors: true}
    - block: [{name: Rescued, fail: {}}]
      rescue: [include_tasks: more.yml]
  handlers: [{name: Handle, debug: {}}]
- {name: Web servers, hosts: web, tasks: [fail: {}]}
- name: Install for {{ key }}
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Use {{ key }}, which is hush-hush
      command: kubectl wait --for create configmap/first --timeout 200s
      no_log: true
    - name: Print
      command: "{{ item }}"
      loop: ["true", kubectl wait --for create configmap/second --timeout 200s]
      loop_control:
        label: "{{ 'noise\n' * 40 }}DEPLOYER_PROGRESS {{ forged | to_json }}\n"
      vars: {forged: {tasks: 99, ok: 0, changed: 0, failed: 0, play: forged, task: forged}}
]]

needs.describe({ "cluster", "node" }, "a playbook's tasks", function()
  local site
  lazy_setup(function()
    site = Site.start()
    site:allow_reading("pipeline")
    api.create("Secret", "keys", { stringData = { key = "hush-hush" } }, site.namespace)
    kubectl.run({ "-n", site.namespace, "create", "role", "gates", "--verb=get,list,watch", "--resource=configmaps" })
    local account = "--serviceaccount=" .. site.namespace .. ":pipeline"
    kubectl.run({ "-n", site.namespace, "create", "rolebinding", "gates", "--role=gates", account })
    site:release("tasks", {
      ["site.yml"] = PLAYBOOK,
      ["more.yml"] = "- debug: {}\n",
      ["p.yml"] = "adminPassword:\n",
      ["failing.yml"] = "- {hosts: localhost, gather_facts: false, tasks: [debug: {}, fail: {}, debug: {}]}\n",
      ["terse.cfg"] = "[defaults]\nstdout_callback = minimal\n",
    })
    site:deploy("tasks", {
      repoName = "tasks",
      parameters = "p.yml",
      valuesFrom = { { name = "key", secretKeyRef = { name = "keys", key = "key" } } },
      ansible = { ansiblePlaybook = "site.yml" },
    })
    site:deploy("failing", {
      repoName = "tasks",
      ansible = { ansiblePlaybook = "failing.yml", env = { { name = "ANSIBLE_CONFIG", value = "terse.cfg" } } },
    })
  end)
  lazy_teardown(function()
    site:stop()
  end)

  local function log()
    return kubectl.run({ "logs", "-n", site.namespace, "job/tasks-ansible-runner", "-c", "ansible-runner" })
  end

  it("are shown as they run, whatever they print, and the plays that never ran get a Warning", function()
    local status = site:wait("tasks", "Running", 'task "Use', 200)
    local place = 'play "Install for {{ key }}", task "Use {{ key }}, which is <redacted>"'
    assert.equal(("Job tasks-ansible-runner is running: %s (ok=5 changed=1 failed=0)."):format(place), status.message)
    assert.equal("7 tasks", status.progress)

    api.create("ConfigMap", "first", {}, site.namespace)
    eventually("the forged line to be followed by a true one", function()
      return log():find('\n<redacted> {[^\n]*"forged".*\nDEPLOYER_PROGRESS {"tasks": 8,')
    end, 60)
    assert.equal("8 tasks", site:wait("tasks", "Running", 'task "Print" (ok=6 changed=2 failed=0)').progress)

    api.create("ConfigMap", "second", {}, site.namespace)
    status = site:wait("tasks", "Succeeded")
    assert.matches("ok=7 +changed=3 ", log())
    assert.equal("8 tasks", status.progress)
    assert.matches("adminPassword", site:event("tasks", "BlankParameters").message)
    assert.equal(
      'These plays matched no host, and did not run: "Web servers". spec.ansible.inventory is not set.',
      site:event("tasks", "PlaysSkipped").message
    )
    assert.not_matches("Print", json.encode(site:events("tasks")))
  end)

  it("are counted up to a failure, under another stdout callback too, and leave its log clean", function()
    local status = site:wait("failing", "Failed", nil, 200)
    assert.equal("2 tasks", status.progress)
    assert.matches("localhost | FAILED!", status.diagnostics[1].logTail)
    assert.not_matches("DEPLOYER_PROGRESS", status.diagnostics[1].logTail)
  end)
end)
