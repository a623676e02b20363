local rt = require("deployer.native").rt
local shell = require("spec.support.shell")
local tables = require("scripts.lib.tables")

local BINARY = arg[-1]:gsub("spec%-host$", "itz-deployer")
local URL = "https://git.partner.test/team/hello.git"
local PLAYBOOK = { ansiblePlaybook = "install.yml" }

local function render(spec, ...)
  local deployment = { apiVersion = "techzone.techzone.ibm.com/v1alpha1", kind = "Deployment" }
  deployment.metadata, deployment.spec = { name = "app" }, tables.merge({ release = "v1" }, spec)
  local file = rt.json.encode({ apiVersion = "v1", kind = "List", items = { deployment, ... } })
  local command = { BINARY, "render", "-", "--repo", "examples/content/hello" }
  return shell.try(command, { env = { KUBECONFIG = "/nonexistent" }, stdin = file })
end

local function settings(data)
  return { apiVersion = "v1", kind = "ConfigMap", metadata = { name = "itz-deployer-config" }, data = data }
end

---The value of a variable of the container that clones, or the key that it is from.
local function cloner(result, name)
  assert.same({ 0, "" }, { result.status, result.stderr })
  local job = assert(tables.find(rt.yaml.decode(result.stdout), "kind", "Job"))
  local variable = tables.find(job.spec.template.spec.initContainers[1].env, "name", name)
  local source = tables.dig(variable, "valueFrom", "secretKeyRef")
  return source and source.name .. "/" .. source.key or tables.dig(variable, "value")
end

describe("itz-deployer render", function()
  it("takes any host, and a gitSecret that the file does not have", function()
    local result = render({ repoURL = URL, gitSecret = "git", ansible = PLAYBOOK })
    assert.same({ URL, "git/password" }, { cloner(result, "DEPLOYER_GIT_URL"), cloner(result, "GIT_PAT") })
    assert.equal(0, render({ repoURL = URL, gitSecret = "git" }).status)
  end)

  it("follows a gitSecret in the file, and does not print its token", function()
    local secret = { apiVersion = "v1", kind = "Secret", metadata = { name = "git" } }
    secret.stringData = { token = "own-t0ken" }
    local result = render({ repoURL = URL, gitSecret = "git", ansible = PLAYBOOK }, secret)
    assert.equal("git/token", cloner(result, "GIT_PAT"))
    assert.is_nil(result.stdout:find("own-t0ken", 1, true))
  end)

  it("holds a repoURL to the hosts of the settings in the file", function()
    local result = render({ repoURL = URL, ansible = PLAYBOOK }, settings({ gitBaseURL = "https://git.example.test" }))
    assert.equal(1, result.status)
    assert.matches("is not among the hosts in the setting gitHosts", result.stderr)
  end)

  it("shows the site's token where a run would get it", function()
    local spec = { repoName = "hello", ansible = PLAYBOOK }
    assert.equal("github-ibm-pat/password", cloner(render(spec), "GIT_PAT"))
    assert.equal("github-ibm-pat/password", cloner(render(spec, settings({ credentialProvider = "ibm" })), "GIT_PAT"))
    assert.is_nil(cloner(render(spec, settings({ credentialProvider = "none" })), "GIT_PAT"))
    assert.is_nil(cloner(render(spec, settings({ gitSecret = "a", credentialNamespaces = "other" })), "GIT_PAT"))
  end)

  it("prints a child that has a repoURL", function()
    local post = { repoURL = URL, release = "v2", gitSecret = "git" }
    local objects = rt.yaml.decode(render({ repoName = "hello", postDeployment = post }).stdout)
    assert.same(post, objects[#objects].spec)
  end)
end)
