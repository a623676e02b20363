local Operator = require("spec.support.operator")
local api = require("spec.support.api")
local crds = require("spec.support.crds")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local REPOSITORIES = {
  words = "must be a name or owner/name",
  good = { "app", "my-org/My_app.v2.git", "group/sub/app", ".github", ("a"):rep(255) },
  bad = { "../app", "a/../b", ".", "/app", "app/", "a//b", "a b", "a?b", "a%2fb", "u@host:app", "é", ("a"):rep(256) },
}
-- stylua: ignore
local REFS = {
  words = "must be a Git tag",
  good = { "v1.0.0+build", "feature/é", "refs/pull/1/head", ("0a"):rep(20), "a@b", "a.locked", ("a"):rep(255) },
  bad = {
    "a b", "a\n", "a\127", "a..b", "a~1", "a^", "a:b", "a?", "a*", "a[", "a\\b", "a@{1}", "@", "/a", "a/", "a//b", ".a",
    "a/.b", "a.", "a.lock", "a.lock/b", ("a"):rep(256),
  },
}
local PATHS = {
  words = "1024",
  good = { "", "/x.yaml", "./a b//..c/d..", ("é"):rep(1024) },
  bad = { "..", "../x", "/../x", "a/../../x", "a/..", "a\nb", ("a"):rep(1025) },
}
local DURATIONS = {
  words = "must be a duration",
  good = { "90m", "1h30m", "1.5h", "500ms" },
  bad = { "", "90", "2d", "-1h", "1.h", "1h 30m", "1234567s" },
}
-- stylua: ignore
local URLS = {
  words = "must be an https:// or http:// URL",
  good = {
    "https://git.example.test/a/b.git", "http://Git_1.test:3000/~a/b+c@d/", "https://[::1]:8443/a",
    "https://dev.example.test/org/My%20Project/_git/app", "https://h.test/.github/a..b",
  },
  bad = {
    "", "git.test/a", "ssh://git.test/a", "git@git.test:a.git", "HTTPS://git.test/a", "https://git.test", "https://git.test/",
    "https://u:p@git.test/a", "https://git.test/a?b", "https://git.test/a#b", "https://git.test/a b", "https://git.test/a\n",
    "https://git.test/a/../b", "https://git.test/a/.", "https://git.test//a", "https://git.test/a//", "https://git.test/a\\b",
    "https://git.test/%2E%2e/a", "https://git.test/a%2fb", "https://git.test/a%0a", "https://git.test/%252e", "https://git.test/a%",
    "https://git.test:/a", "https://git.test:123456/a", "https://git.test/é", "https://git.test/a;b",
  },
}
local SECRETS = {
  words = "must be the name of a Secret",
  good = { "git", "team.git-1" },
  bad = { "other/git", "Git", "-git", "a..b", "git\n" },
}
local FIELDS = {
  { "gitSecret", SECRETS },
  { "ansible.sshSecret", SECRETS },
  { "timeout", DURATIONS },
  { "repoName", REPOSITORIES },
  { "release", REFS },
  { "parameters", PATHS },
  { "ansible.ansiblePlaybook", PATHS },
  { "ansible.requirements", PATHS },
  { "ansible.inventory", PATHS },
  { "ansible.directory", PATHS },
  { "tekton.pipeline", PATHS },
  { "tekton.pipelineRun", PATHS },
  { "manifests.path", { words = PATHS.words, good = { ".", "/k8s", "a b/c.yaml" }, bad = PATHS.bad } },
}

---A valid spec with changes by dotted path. false leaves a field out.
local function spec_with(changes)
  local spec = json.object({ repoName = "app", release = "v1" })
  for path, value in pairs(changes) do
    local parent = spec
    for key in path:gmatch("(%w+)%.") do
      parent[key] = parent[key] or (key == "postDeployment" and { repoName = "app", release = "v1" } or {})
      parent = parent[key]
    end
    parent[path:match("%w+$")] = value or nil
  end
  return spec
end

local function repeated(count, item)
  local list = {}
  for index = 1, count do
    list[index] = item
  end
  return list
end

local KEY = { name = "a", key = "b" }

-- Each has the changes, then for one that is refused the field and the words of the refusal.
local CASES = {
  { { ansible = json.object(), postDeployment = { repoName = "", release = "", ansible = json.object() } } },
  { { postDeployment = json.object() } },
  { { repoName = false, release = false, engine = "custom" } },
  { { postDeployment = { engine = "custom" } } },
  { { repoName = false, release = false, operators = { { package = "a" } } } },
  { { postDeployment = { operators = { { package = "a" } }, serviceAccountName = "a" } } },
  { { release = false, operators = { { package = "a" } } }, "spec.release", "is required" },
  { { repoName = false, helm = { chart = "oci://a.test/b" } } },
  { { postDeployment = { release = "1.0.0", helm = { chart = "oci://a.test/b" } } } },
  { { repoName = false, release = false, helm = { chart = "oci://a.test/b" } }, "spec.release", "is required" },
  { { repoName = false, helm = { path = "a" } }, "spec.repoName", "is required" },
  { { postDeployment = { helm = { chart = "oci://a.test/b" } } }, "spec.postDeployment", "and release" },
  { { repoName = false }, "spec.repoName", "is required" },
  { { repoName = "", engine = "" }, "spec.repoName", "is required" },
  { { repoName = false, repoURL = URLS.good[1], release = false }, "spec.release", "is required" },
  { { release = false }, "spec.release", "is required" },
  { { release = "" }, "spec.release", "is required" },
}
for _, post in ipairs({
  { repoName = "app" },
  { repoURL = URLS.good[1] },
  { repoURL = URLS.good[1], operators = { { package = "a" } } },
  { gitSecret = "git" },
  { repoName = "", release = "v1" },
  { parameters = "a.yaml" },
  { ansible = { ansiblePlaybook = "a.yml" } },
  { tekton = { pipeline = "a.yaml" } },
  { values = { a = 1 } },
  { ansible = { requirements = "r.yml" } },
  { serviceAccountName = "a" },
  { release = "v1", operators = { { package = "a" } } },
  { valuesFrom = { { name = "a", secretKeyRef = KEY } } },
}) do
  table.insert(
    CASES,
    { { postDeployment = post }, "spec.postDeployment", "needs repoName, repoURL or helm.chart and release" }
  )
end
for _, prefix in ipairs({ "", "postDeployment." }) do
  local function add(changes, field, words)
    local prefixed = {}
    for path, value in pairs(changes) do
      prefixed[prefix .. path] = value
    end
    table.insert(CASES, { prefixed, field and ("spec." .. prefix .. field):gsub("%.$", ""), words })
  end
  for _, field in ipairs(FIELDS) do
    for _, value in ipairs(field[2].good) do
      add({ [field[1]] = value })
    end
    for _, value in ipairs(field[2].bad) do
      add({ [field[1]] = value }, field[1], field[2].words)
    end
  end
  for _, url in ipairs(URLS.good) do
    add({ repoName = false, repoURL = url })
  end
  for _, url in ipairs(URLS.bad) do
    add({ repoName = false, repoURL = url }, "repoURL", URLS.words)
  end
  add({ repoName = "", repoURL = URLS.good[1] })
  add({ repoURL = URLS.good[1] }, "", "only one of repoName and repoURL")
  add({ ["tekton.pipeline"] = "a", ["ansible.ansiblePlaybook"] = "b" }, "", "more than one engine")
  add({ ["tekton.pipelineRun"] = "a", ["ansible.ansiblePlaybook"] = "b" }, "", "more than one engine")
  add({ ["manifests.path"] = "a", ["ansible.ansiblePlaybook"] = "b" }, "", "more than one engine")
  add({ ["manifests.path"] = "a", ["awx.secret"] = "b", ["awx.jobTemplate"] = "c" }, "", "more than one engine")
  add({ ["awx.secret"] = "a" }, "awx", "needs one of jobTemplate and workflowTemplate")
  add({ ["tekton.pipeline"] = "a", ["ansible.ansiblePlaybook"] = "b", engine = "ansible" })
  add({ ["tekton.pipeline"] = "a", ["ansible.ansiblePlaybook"] = "" })
  add({ tekton = json.object(), ["ansible.ansiblePlaybook"] = "b" })
  add({ valuesFrom = { { name = "a", configMapKeyRef = KEY } } })
  add({ valuesFrom = { { name = "a" } } }, "valuesFrom[0]", "needs one of")
  add({ valuesFrom = { { name = "a", secretKeyRef = KEY, configMapKeyRef = KEY } } }, "valuesFrom[0]", "needs one of")
  add({ valuesFrom = { { name = ("a"):rep(254), secretKeyRef = KEY } } }, "valuesFrom[0].name", "253")
  add({ valuesFrom = repeated(257, { name = "a", secretKeyRef = KEY }) }, "valuesFrom", "256")
  add({ ["ansible.env"] = repeated(257, { name = "a" }) }, "ansible.env", "256")
  add({ ["ansible.envFrom"] = repeated(65, { prefix = "a" }) }, "ansible.envFrom", "64")
  add({ ["podTemplate.tolerations"] = repeated(65, { key = "a" }) }, "podTemplate.tolerations", "64")
  add({ ["ansible.image"] = ("a"):rep(513) }, "ansible.image", "512")
  add({ operators = { { package = "a-b", namespace = "", version = "^1", desiredCSV = "", timeout = "5m" } } })
  add({ operators = { { package = "a.b-c", namespace = "a" } } })
  add({ operators = { { package = "a", version = "1", desiredCSV = "a.v1" } } }, "operators[0]", "only one of")
  add({ operators = { { package = "a", catalogImage = "a/b:c", olm = "v0" } } }, "operators[0]", "needs OLM v1")
  add({ operators = { { package = "a,b=c" } } }, "operators[0].package", "must be a name")
  add({ operators = { { package = "a", namespace = "a.b" } } }, "operators[0].namespace", "must be a name")
  add({ operators = { { package = "a", catalog = "-a" } } }, "operators[0].catalog", "must be a name")
  add({ operators = { { package = "a", timeout = "5" } } }, "operators[0].timeout", "must be a duration")
  add({ operators = repeated(33, { package = "a" }) }, "operators", "32")
  add({ ["helm.path"] = ".", ["helm.releaseName"] = "a.b", ["helm.repository"] = "oci://[::1]:5000/a" })
  add({ ["helm.chart"] = "a", ["helm.repository"] = "https://a.test/b%20c/", ["helm.version"] = "1" })
  add({ ["helm.path"] = "a", ["manifests.path"] = "a" }, "", "more than one engine")
  add({ ["helm.secret"] = "a" }, "helm", "needs one of path and chart")
  add({ ["helm.path"] = "a", ["helm.chart"] = "oci://a.test/b" }, "helm", "needs one of path and chart")
  add({ ["helm.chart"] = "a" }, "helm", "needs a repository")
  add({ ["helm.chart"] = "oci://a.test/b", ["helm.repository"] = "oci://a.test" }, "helm", "needs a repository")
  add({ ["helm.path"] = "a", ["helm.version"] = "1" }, "helm", "needs chart")
  add({ ["helm.path"] = "../a" }, "helm.path", "1024")
  add({ ["helm.chart"] = "--a", ["helm.repository"] = "https://a.test" }, "helm.chart", "must be a chart's name")
  add({ ["helm.chart"] = "a", ["helm.repository"] = "https://u:p@a.test" }, "helm.repository", "no user")
  add({ ["helm.chart"] = "a", ["helm.repository"] = "file://a" }, "helm.repository", "no user")
  add({ ["helm.path"] = "a", ["helm.releaseName"] = ("a"):rep(54) }, "helm.releaseName", "53")
  add({ ["helm.path"] = "a", ["helm.namespace"] = "a.b" }, "helm.namespace", "must be a name")
  add({ retries = 100 })
  add({ retries = -1 }, "retries", "greater than or equal to 0")
  add({ retries = 101 }, "retries", "less than or equal to 100")
  add({ upgradePolicy = "Always" }, "upgradePolicy", "Semver")
  add({ dependsOn = { { name = "" } } }, "dependsOn[0].name", "at least 1")
  add({ engine = ("a"):rep(64) }, "engine", "63")
  add({ serviceAccountName = ("a"):rep(254) }, "serviceAccountName", "253")
end

local function name_of(index)
  return ("case-%03d"):format(index)
end

---@param spec_of fun(case: table): table?
---@return string yaml
local function documents(spec_of)
  local texts = {}
  for index, case in ipairs(CASES) do
    local object = { apiVersion = "techzone.techzone.ibm.com/v1alpha1", kind = "Deployment", spec = spec_of(case) }
    object.metadata = { name = name_of(index) }
    texts[#texts + 1] = object.spec and "---\n" .. json.encode(object):gsub("\127", "\\u007f")
  end
  return table.concat(texts, "\n")
end

local function changed_spec(case)
  return spec_with(case[1])
end

---Asserts that the output has a refusal for each bad case, by field and words, and none for a good one.
---@param output string
---@param is_refusal fun(line: string): any
---@param applies? fun(case: table): boolean
local function assert_verdicts(output, is_refusal, applies)
  local refusals = {}
  for line in output:gmatch("[^\n]+") do
    local name = line:match("case%-%d+")
    if name and is_refusal(line) then
      refusals[name] = line
    end
  end
  for index, case in ipairs(CASES) do
    local refusal, title = refusals[name_of(index)], json.encode(case[1]):sub(1, 200)
    if not applies or applies(case) then
      assert.equal(case[2] ~= nil, refusal ~= nil, title .. " " .. tostring(refusal))
      for _, words in ipairs({ case[2], case[3] }) do
        assert.matches(words, refusal, 1, true, title)
      end
    end
  end
end

describe("render", function()
  it("refuses what the CRD refuses", function()
    local file = files.temp_file(documents(changed_spec))
    local result = shell.try({ Operator.binary(), "render", file, "--repo", files.temp_dir() })
    assert_verdicts(result.stderr, function(line) -- the rest fail later, for want of a file, a playbook or an engine
      return line:find("ConfigError: spec")
        and not (
          line:find("engine must be one of")
          or line:find("no Chart.yaml")
          or line:find("ansiblePlaybook is required")
        )
    end)
  end)
end)

needs.describe("cluster", "the CRD", function()
  local CRD = "deployments.techzone.techzone.ibm.com"
  local namespace

  local function send(arguments, text)
    local common = { "--namespace", namespace, "--validate=false", "--filename=-" }
    return kubectl.try(shell.words(arguments, common), { stdin = text })
  end

  local function is_error(line)
    return line:find("^Error")
  end

  local function assert_refused(words, name, patch)
    assert.error_matches(function()
      api.patch("Deployment", name, { spec = patch }, namespace)
    end, words, 1, true)
  end

  local function stored_schema()
    return kubectl.get("crd", CRD).spec.versions[1].schema.openAPIV3Schema
  end

  lazy_setup(function()
    crds.install("deploy/crds")
    namespace = kubectl.namespace("validation")
  end)
  after_each(function()
    api.delete("Deployment", nil, namespace)
  end)

  it("applies each rule on creation", function()
    assert_verdicts(send({ "create", "--dry-run=server" }, documents(changed_spec)).stderr, is_error)
  end)

  it("applies each rule to an edit", function()
    local function is_mutable(case)
      return case[1].repoName == nil and case[1].repoURL == nil and case[1].release == nil
    end
    local originals = documents(function(case)
      return is_mutable(case) and spec_with({}) or nil
    end)
    local edits = documents(function(case)
      return is_mutable(case) and changed_spec(case) or nil
    end)
    assert.equal("", send({ "create" }, originals).stderr)
    assert_verdicts(send({ "replace", "--dry-run=server" }, edits).stderr, is_error, is_mutable)
  end)

  it("requires a spec, and is not put off by a status", function()
    for _, fields in ipairs({ {}, { spec = { release = "v1" }, status = { phase = "Running" } } }) do
      assert.error_matches(function()
        api.create("Deployment", "bare", fields, namespace)
      end, "spec.repoName.*is required")
    end
  end)

  it("keeps repoName and release as they were created", function()
    api.create("Deployment", "fixed", { spec = spec_with({ engine = "tekton" }) }, namespace)
    api.create("Deployment", "none", { spec = { engine = "custom" } }, namespace)
    for _, field in ipairs({ "repoName", "release" }) do
      assert_refused("is immutable", "fixed", { [field] = "other" })
      assert_refused("is immutable", "fixed", { [field] = json.null })
      assert_refused("is immutable", "none", { [field] = "other" })
    end
    assert_refused("is required unless repoName, repoURL or helm.chart and release", "none", { engine = json.null })
    assert.is_nil(api.patch("Deployment", "fixed", { spec = { engine = json.null } }, namespace).spec.engine)
  end)

  it("keeps a Helm release's name and namespace as they were created", function()
    api.create("Deployment", "chart", { spec = { release = "1", helm = { chart = "oci://a.test/b" } } }, namespace)
    assert_refused("is immutable", "chart", { helm = { releaseName = "other" } })
    assert_refused("is immutable", "chart", { helm = { namespace = "other" } })
    assert_refused("is required unless", "chart", { helm = json.null })
    api.patch("Deployment", "chart", { spec = { helm = { chart = "oci://mirror.test/b" } } }, namespace)
  end)

  it("keeps repoURL as it was created, shows it, and lets gitSecret change", function()
    local url = URLS.good[1]
    api.create("Deployment", "by-url", { spec = { repoURL = url, release = "v1", engine = "tekton" } }, namespace)
    api.create("Deployment", "by-name", { spec = spec_with({}) }, namespace)
    api.create("Deployment", "none", { spec = { engine = "custom" } }, namespace)
    assert_refused("is immutable", "by-url", { repoURL = URLS.good[2] })
    assert_refused("is immutable", "by-url", { repoURL = json.null })
    assert_refused("is immutable", "none", { repoURL = url })
    api.patch("Deployment", "by-url", { spec = { gitSecret = "git", engine = json.null } }, namespace)
    api.patch_status("Deployment", "by-name", { release = "v2", installedRelease = "v1" }, namespace)
    local listed = kubectl.run({ "get", "deployer", "--namespace", namespace })
    assert.matches("by%-name[^\n]* app +v1", listed)
    assert.matches(url, listed, 1, true)
  end)

  describe("over what the Go operator's CRD stored", function()
    local ODD = "../ \n" .. ("x"):rep(100000)
    local ODD_RUN = { repoName = ODD, release = ODD, parameters = ODD }
    ODD_RUN.ansible = { ansiblePlaybook = ODD, requirements = ODD }
    local STORED = {
      odd = { spec = ODD_RUN },
      ["odd-child"] = { spec = spec_with({ postDeployment = ODD_RUN }) },
      ["half-child"] = { spec = spec_with({ postDeployment = { repoName = "app", release = "" } }) },
      empty = { spec = { repoName = "", release = "" } },
      ["no-spec"] = {},
    }

    it("blocks no status write, finalizer patch, edit of another field or deletion", function()
      crds.unchecked(function()
        for name, fields in pairs(STORED) do
          local metadata = { finalizers = { "example.test/hold" } }
          api.create("Deployment", name, { metadata = metadata, spec = fields.spec }, namespace)
        end
      end)
      for name in pairs(STORED) do
        assert.equal("Failed", api.patch_status("Deployment", name, { phase = "Failed" }, namespace).status.phase)
        api.patch("Deployment", name, { spec = { serviceAccountName = "other" } }, namespace)
        api.delete("Deployment", name, namespace)
        api.patch("Deployment", name, { metadata = { finalizers = json.null } }, namespace)
        assert.is_nil(api.get("Deployment", name, namespace))
      end
    end)

    it("leans on no ratcheting: those fields have no constraint of their own", function()
      local spec = stored_schema().properties.spec
      for _, run in ipairs({ spec.properties, spec.properties.postDeployment.properties }) do
        local playbook, requirements = run.ansible.properties.ansiblePlaybook, run.ansible.properties.requirements
        for _, field in ipairs({ run.repoName, run.release, run.parameters, playbook, requirements }) do
          assert.same({ type = "string", description = field.description }, field)
        end
      end
    end)
  end)

  it("describes every field for kubectl explain", function()
    local function walk(schema, path)
      for name, field in pairs((schema.items or schema).properties or {}) do
        assert(field.description or name == "metadata", path .. name .. " has no description")
        walk(field, path .. name .. ".")
      end
    end
    walk(stored_schema(), "")
    eventually("the published schema", function()
      return kubectl.run({ "explain", "deployer.spec.postDeployment.release" }):find("A tag, branch")
    end)
  end)
end)
