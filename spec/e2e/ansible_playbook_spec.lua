-- A playbook means in the pod what it means to ansible-playbook in a full checkout.
local Git = require("spec.support.standins.git")
local Gitea = require("spec.support.gitea")
local Site = require("spec.support.site")
local Sshd = require("spec.support.sshd")
local api = require("spec.support.api")
local files = require("spec.support.files")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")
local tables = require("scripts.lib.tables")

local LOCAL_PLAY = "- hosts: localhost\n  gather_facts: false\n"

local function role(result, value)
  return { ["tasks/main.yml"] = ("- set_stats: {data: {%s: '%s'}}\n"):format(result, value) }
end

---Commits `child` as a submodule, and moves the tag v1 there.
local function add_submodule(parent, path, child, url, update)
  shell.run({ "mkdir", "-p", parent.dir .. "/" .. path })
  for key, value in pairs({ path = url and path, url = url, update = update }) do
    parent:git("config", "--file", ".gitmodules", ("submodule.%s.%s"):format(path, key), value)
  end
  parent:git("update-index", "--add", "--cacheinfo", "160000", child:head(), path)
  parent:commit({})
  parent:tag("v1")
end

local function deploy(site, name, spec)
  local ansible = tables.merge({ ansiblePlaybook = "site.yml" }, spec.ansible)
  site:deploy(name, tables.merge({ repoName = name }, spec, { ansible = ansible }))
end

needs.describe({ "cluster", "node" }, "a playbook, in a `restricted` namespace,", function()
  local site, sshd, public, barred

  local function ending(name, phase)
    return (site:wait(name, phase, nil, 240))
  end

  local function deploy_ssh()
    site:release("ssh", {
      hosts = ("web ansible_host=%s ansible_port=%s ansible_user=admin\n"):format(sshd.host, sshd.port),
      ["site.yml"] = [[
- hosts: web
  gather_facts: false
  tasks:
    - {name: Leave a note, copy: {content: "{{ ansible_operator_meta.name }}", dest: ~/note}}
    - set_stats: {data: {key: "{{ lookup('file', '~/.ssh/id_rsa').splitlines()[2] }}"}}
]],
    })
    local function as_windows_saves(content)
      return "\239\187\191" .. content:gsub("\n$", ""):gsub("\n", "\r\n")
    end
    local other_host = sshd.known_hosts:match("^%S+ ") .. files.read(Sshd.new_key() .. ".pub")
    for name, secret in pairs({
      ssh = { as_windows_saves(sshd.key), as_windows_saves(sshd.known_hosts) },
      impostor = { sshd.key, other_host },
      locked = { files.read(Sshd.new_key("passphrase")), sshd.known_hosts },
    }) do
      local data = { ["ssh-privatekey"] = secret[1], known_hosts = secret[2] }
      api.create("Secret", name, { type = "kubernetes.io/ssh-auth", stringData = data }, site.namespace)
      deploy(site, name, { repoName = "ssh", ansible = { inventory = "hosts", sshSecret = name } })
    end
  end

  local function deploy_submodules()
    local outer = site:release("team/outer", role("outer", "ran"))
    add_submodule(outer, "in side", site:release("team/inner", role("inner", "ran")), "../inner.git")
    local top = site:release("submodules", {})
    add_submodule(top, "roles/outer", outer, ("git@%s:team/outer.git"):format(site.git.url:match("//([^:]+)")))
    local plays = public:repository("plays", {
      ["site.yml"] = LOCAL_PLAY .. [[
  roles: [/workspace/roles/outer, /workspace/roles/outer/in side]
  tasks: [set_stats: {data: {skipped: "{{ 'present' if '/workspace/theme' is exists else 'absent' }}"}}]
]],
    })
    add_submodule(top, "plays", plays, plays.url)
    local elsewhere = barred:repository("role", role("barred", "ran"))
    add_submodule(top, "theme", elsewhere, elsewhere.url, "none")
    deploy(site, "submodules", { ansible = { ansiblePlaybook = "plays/site.yml" } })

    local contents = { ["site.yml"] = LOCAL_PLAY .. "  roles: [web]\n" }
    add_submodule(site:release("barred", contents), "roles/web", elsewhere, elsewhere.url)
    deploy(site, "barred", {})
    local private = public:repository("private", role("private", "ran"))
    add_submodule(site:release("tokenless", contents), "roles/web", private, private.url)
    deploy(site, "tokenless", {})
    add_submodule(site:release("undeclared", contents), "roles/web", private, nil)
    deploy(site, "undeclared", {})
  end

  local function deploy_plays()
    site:release("plays", {
      ["site.yml"] = "- {hosts: nobody, tasks: [fail: {}]}\n- import_playbook: '{{ release }}.yml'\n",
      ["v1.yml"] = LOCAL_PLAY .. [[
  vars: {retries: play}
  vars_files: ["{{ repo_name }}.yml"]
  roles: [web]
  tasks:
    - include_role: {name: late}
    - set_stats: {data: {others: "{{ retries }} {{ engine }} {{ upgrade_policy }} {{ repo_name }}"}}
- {hosts: nobody, tasks: [fail: {}]}
]],
      ["plays.yml"] = "engine: file\n",
      ["group_vars/all.yml"] = "upgrade_policy: group\n",
      ["roles/web/defaults/main.yml"] = "timeout: default\n",
      ["roles/web/tasks/main.yml"] = role("timeout", "{{ timeout }}")["tasks/main.yml"],
      ["roles/late/defaults/main.yml"] = "release: included\n",
      ["roles/late/tasks/main.yml"] = role("release", "{{ release }}")["tasks/main.yml"],
      ["broken.ini"] = "[web\n",
      ["broken/hosts"] = "[web\n",
    })
    deploy(site, "plays", { timeout = "90m", retries = 0, engine = "ansible", upgradePolicy = "Any" })
    deploy(site, "unparsed", { repoName = "plays", ansible = { inventory = "broken.ini" } })
    deploy(site, "unparsed-folder", { repoName = "plays", ansible = { inventory = "broken" } })
  end

  lazy_setup(function()
    sshd, public, barred = Sshd.start(), Git.start({ token = Site.GIT_TOKEN }), Git.start()
    public:set({ public = { "plays" } })
    site = Site.start({ operator = false })
    site:configure({ gitHosts = site.git.url:match("//(.*)") .. " *:" .. public.port })
    site:start_operator()
    site:allow_reading("pipeline")
    deploy_ssh()
    deploy_submodules()
    deploy_plays()
  end)
  lazy_teardown(function()
    for _, server in ipairs({ sshd, public, barred, site }) do
      server:stop()
    end
  end)

  describe("over SSH", function()
    it("reaches a host, with a key saved with a BOM, CRLF and no last newline, which stays secret", function()
      assert.equal("<redacted>", ending("ssh", "Succeeded").results.key)
      assert.equal("ssh", files.read(sshd.home .. "/note"))
    end)

    it("refuses a host whose key is not the known one", function()
      local cause = ending("impostor", "Failed").diagnostics[1]
      assert.equal("Leave a note", cause.taskName)
      assert.matches("Host key verification failed", cause.logTail)
      assert.matches("known_hosts", cause.remediationHint)
    end)

    it("says that a key with a passphrase cannot be read", function()
      local status = ending("locked", "Failed")
      assert.equal("ConfigError", status.failureCategory)
      assert.matches("cannot read the key", status.message)
    end)
  end)

  describe("with submodules", function()
    it("has them nested, by relative and SSH URLs, and has no folder for one that is not to be fetched", function()
      assert.same({ outer = "ran", inner = "ran", skipped = "absent" }, ending("submodules", "Succeeded").results)
    end)

    it("fails by name for one outside gitHosts, and asks that host nothing", function()
      local status = ending("barred", "Failed")
      assert.equal("ConfigError", status.failureCategory)
      assert.matches("^Submodule roles/web .*:" .. barred.port .. " is not among the hosts", status.message)
      assert.same({}, barred:requests())
    end)

    it("fails by name for one that .gitmodules lacks", function()
      assert.equal("The submodule roles/web has no URL in .gitmodules.", ending("undeclared", "Failed").message)
    end)

    it("gives the token to no other server", function()
      local status = ending("tokenless", "Failed")
      assert.equal("CredentialError", status.failureCategory)
      assert.matches("submodule roles/web", status.message)
      for _, request in ipairs(public:requests()) do
        assert.is_nil(request.credentials)
      end
    end)
  end)

  it("goes on past a play for an empty group, and has the spec's fields only where it defines none", function()
    local expected = { timeout = "default", release = "included", others = "play file group plays" }
    assert.same(expected, ending("plays", "Succeeded").results)
  end)

  it("fails if its inventory cannot be read, though a play is for localhost", function()
    for _, name in ipairs({ "unparsed", "unparsed-folder" }) do
      assert.matches("No inventory was parsed", ending(name, "Failed").message)
    end
  end)
end)

needs.describe({ "cluster", "node", "gitea" }, "a playbook with files in Git LFS", function()
  local site, gitea

  lazy_setup(function()
    gitea = Gitea.start()
    local token = gitea:add_user("ada")
    site = Site.start({ settings = { gitHosts = gitea.url:match("//(.*)") } })
    site:allow_reading("pipeline")
    local secret = { token = token, ["ca.crt"] = files.read(gitea.ca_file) }
    api.create("Secret", "git", { stringData = secret }, site.namespace)

    local function pointer(content)
      local oid = shell.run({ "sha256sum" }, { stdin = content }):match("%x+")
      return ("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n"):format(oid, #content), oid
    end
    local content = "motto: whole\n"
    local stored, oid = pointer(content)
    for name, contents in pairs({
      whole = { ["big.yml"] = stored, [".lfsconfig"] = "[lfs]\nfetchexclude = *\n" },
      unpushed = { ["big.yml"] = stored, ["big lost.yml"] = pointer("never pushed") },
      elsewhere = { ["big.yml"] = stored, [".lfsconfig"] = ("[lfs]\nurl = %s/lfs\n"):format(site.git.url) },
    }) do
      contents[".gitattributes"] = "big* filter=lfs -text\n"
      contents["site.yml"] = LOCAL_PLAY
        .. "  vars_files: [big.yml]\n  tasks: [set_stats: {data: {motto: '{{ motto }}'}}]\n"
      local url = gitea:repository("ada/" .. name, contents).url
      shell.run(
        shell.words(
          { "curl", "--disable", "--fail", "--noproxy", "*", "--cacert", gitea.ca_file, "--user", "ada:" .. token },
          { "--upload-file", files.temp_file(content), ("%s/info/lfs/objects/%s/%d"):format(url, oid, #content) }
        )
      )
      deploy(site, name, {
        repoName = false,
        repoURL = url,
        release = "v1.0.0",
        gitSecret = "git",
      })
    end
  end)
  lazy_teardown(function()
    gitea:stop()
    site:stop()
  end)

  it("gets their content", function()
    assert.same({ motto = "whole" }, site:wait("whole", "Succeeded", nil, 240).results)
  end)

  it("fails with the name of one that the server lacks", function()
    local status = site:wait("unpushed", "Failed", nil, 240)
    assert.equal("CloneError", status.failureCategory)
    assert.equal("The pod could not fetch big lost.yml from Git LFS.", status.message)
  end)

  it("uses no LFS server outside gitHosts", function()
    assert.matches("^big.yml is on a Git LFS server that may not", site:wait("elsewhere", "Failed", nil, 240).message)
    assert.same(
      {},
      site.git:requests(function(request)
        return request.path:find("^/lfs")
      end)
    )
  end)
end)
