-- The script that builds a kustomization in its pod, and the runtime that opens what it prints.
local Git = require("spec.support.standins.git")
local Proxy = require("spec.support.standins.proxy")
local files = require("spec.support.files")
local kustomize = require("spec.support.kustomize")
local shell = require("spec.support.shell")
local support = require("spec.runtime.support")
local tables = require("scripts.lib.tables")

local doc, rt = require("spec.support.manifests").document, support.rt

local KEY, TOKEN = "a private key", "to/k:en@5f1c"

local function build(contents, variables)
  local checkout = type(contents) == "string" and contents or files.temp_dir(contents)
  local result = kustomize.run(checkout, tables.merge({ DEPLOYER_PUBLIC_KEY = rt.secret.public_key(KEY) }, variables))
  result.sealed = result.ok and rt.hash.unbase64(result.log:match("^DEPLOYER_SEALED (%S+)\n$"))
  result.output = result.sealed and assert(rt.secret.unseal(KEY, result.sealed))
  return result
end

local function refused(cause, words, result)
  assert.equal(cause, result.report:match("^%l+"), result.log)
  assert.matches(words, result.report, 1, true)
end

describe("the build of a kustomization", function()
  it("prints what opens only whole, and only with the private key", function()
    local result = build({ ["kustomization.yaml"] = "secretGenerator: [{name: db, literals: [pin=abcdef]}]" })
    assert.matches("pin: YWJjZGVm", result.output)
    support.fails("Invalid", rt.secret.unseal("another key", result.sealed))
    for _, at in ipairs({ 1, 40, #result.sealed }) do
      local changed = string.char((result.sealed:byte(at) + 1) % 256)
      support.fails(
        "Invalid",
        rt.secret.unseal(KEY, result.sealed:sub(1, at - 1) .. changed .. result.sealed:sub(at + 1))
      )
      support.fails("Invalid", rt.secret.unseal(KEY, result.sealed:sub(1, at - 1)))
    end
  end)

  it("names its limits on the output", function()
    for command, words in pairs({
      ["head -c 16777217 /dev/zero"] = "16 MiB",
      ["head -c 4200000 /dev/urandom"] = "4 MiB when",
    }) do
      local bin = files.temp_dir({ kubectl = "#!/bin/sh\nexec " .. command }) -- the real one takes long over so much
      shell.run({ "chmod", "+x", bin .. "/kubectl" })
      refused("size", words, build({}, { PATH = bin .. ":" .. os.getenv("PATH") }))
    end
  end)

  it("runs no plugin and no Helm", function()
    local checkout = files.temp_dir({
      ["kustomization.yaml"] = "generators: [plugin.yaml]",
      ["plugin.yaml"] = doc("Widget", "a", "annotations: {config.kubernetes.io/function: 'exec: {path: ./run}'}"),
      ["run"] = "#!/bin/sh\ntouch ran",
    })
    shell.run({ "chmod", "+x", checkout .. "/run" })
    refused("kustomize", "plugins disabled", build(checkout))
    assert.is_nil((io.open(checkout .. "/ran")))
    refused("kustomize", "--enable-helm", build({ ["kustomization.yaml"] = "helmCharts: [{name: a}]" }))
  end)

  it("reads no file outside the checkout, by a path or by a link", function()
    local outside = files.temp_file("private words")
    for _, name in ipairs({ outside, "link" }) do
      local checkout =
        files.temp_dir({ ["kustomization.yaml"] = ("configMapGenerator: [{name: a, files: [%s]}]"):format(name) })
      shell.run({ "ln", "-s", outside, checkout .. "/link" })
      refused("kustomize", "is not in or below", build(checkout))
    end
  end)

  it("keeps a Secret's values out of an error that quotes them", function()
    local patch = "{kind: Secret, stringData: {pin: correct-horse}}"
    for _, contents in ipairs({
      { ["kustomization.yaml"] = ("patches: [{patch: '%s'}]"):format(patch) },
      { ["kustomization.yaml"] = "secretGenerator: [{name: db, literals: [correct-horse]}]" },
      { ["kustomization.yaml"] = "secretGenerator: [{name: db, literals: [a=correct-horse, b]}]" },
    }) do
      local result = build(contents)
      refused("kustomize", "<redacted>", result)
      assert.not_matches("horse", result.report .. result.log)
    end
  end)

  it("does not spell out the bytes of a line that is not UTF-8", function()
    local kustomization = "secretGenerator: [{name: db, envs: [e.env]}]"
    local result = build({ ["kustomization.yaml"] = kustomization, ["e.env"] = "PW=hunter2-s\xe9cret\n" })
    refused("kustomize", "invalid utf8 bytes : PW=<redacted>", result)
    assert.not_matches("104 117", result.report .. result.log)
    assert.not_matches("hunter", result.report .. result.log)
  end)

  it("hides a short value after its key, and not where it is a word of the message", function()
    local generator = "secretGenerator: [{name: db, literals: [a=yaml, b=file, c=postgres%s]}]\n"
    local result = build({ ["kustomization.yaml"] = generator:format("") .. "resources: [postgres.yaml]" })
    refused("kustomize", "postgres.yaml: no such file", result)
    for _, text in ipairs({
      generator:format(", pin=4711, broken"),
      "patches: [{patch: '{kind: Secret, stringData: {pin: x4711}}'}]",
      [=[patches: [{patch: '[{"op": "add", "path": "/stringData/pin", "value": "4711"}]'}]]=],
    }) do
      result = build({ ["kustomization.yaml"] = text })
      assert.is_false(result.ok)
      assert.not_matches("4711", result.report .. result.log)
    end
  end)

  describe("with remote bases", function()
    local home, other, variables

    local function using(url)
      return { ["kustomization.yaml"] = ("resources: ['%s']"):format(url) }
    end

    ---Kustomize first tries a base as a file, and Go sends that past any proxy if the host is on loopback.
    local function from_git(request)
      return request.headers["user-agent"]:find("^git/")
    end

    lazy_setup(function()
      home, other = Git.start({ token = TOKEN }), Git.start()
      for name, host in pairs({ near = home, far = other }) do
        host:repository(name, { ["kustomization.yaml"] = "resources: [a.yaml]", ["a.yaml"] = doc("ConfigMap", name) })
      end
      home:repository("nested", using(other.url .. "/far.git"))
      home:fault({ path = "^/moved.git/info", redirect = other.url .. "/far.git/info/refs?service=git-upload-pack" })
    end)
    before_each(function()
      other:clear_requests()
      variables = {
        DEPLOYER_GIT_HOSTS = "*:" .. home.port,
        DEPLOYER_GIT_SERVER = home.url,
        GIT_PAT = TOKEN,
        GIT_SSL_CAINFO = home.ca_file,
      }
    end)
    lazy_teardown(function()
      home:stop()
      other:stop()
    end)

    it("reaches no host outside gitHosts, by name, from a nested base or through a redirect", function()
      for _, url in ipairs({ other.url .. "/far.git", home.url .. "/nested.git", home.url .. "/moved.git" }) do
        refused("barred", other.port .. " is not among the hosts", build(using(url), variables))
      end
      assert.same({}, other:requests(from_git))
    end)

    it("holds a file on loopback to gitHosts, though Go would fetch it past the proxy", function()
      local url = other.url .. "/a.yaml"
      for _, contents in ipairs({
        using(url),
        using((url:gsub("//[%d.]+", "//localhost"))),
        { ["kustomization.yaml"] = "resources: [b]", ["b/Kustomization"] = ("patches: [{path: '%s'}]"):format(url) },
        { ["kustomization.yaml"] = ("configMapGenerator: [{name: a, files: ['k=%s']}]"):format(url) },
      }) do
        refused("barred", other.port .. " is not among the hosts", build(contents, variables))
      end
      assert.is_true(build({ ["kustomization.yaml"] = ("commonAnnotations: {a: '%s'}"):format(url) }, variables).ok)
    end)

    it("uses no protocol that would pass by that check", function()
      for protocol, url in pairs({
        file = "file://" .. other.root .. "/far",
        ssh = other.url:gsub("^https", "ssh") .. "/far.git",
      }) do
        refused("kustomize", ("transport '%s' not allowed"):format(protocol), build(using(url), variables))
      end
    end)

    it("gives the token to the release's server, and to no other that asks for one", function()
      variables.DEPLOYER_GIT_HOSTS = ("*:%d *:%d"):format(home.port, other.port)
      assert.matches("name: far", build(using(home.url .. "/nested.git"), variables).output)
      other:set({ token = TOKEN })
      finally(function()
        other:set({ token = "" })
      end)
      refused("kustomize", "could not read Username", build(using(home.url .. "/moved.git"), variables))
    end)

    it("goes through the site's proxy, with HTTPS and with HTTP, unless no_proxy has the host", function()
      local proxy, plain = Proxy.start({ credentials = "ann:p@ss" }), Git.start({ tls = false })
      finally(function()
        proxy:stop()
        plain:stop()
      end)
      plain:repository("plain", using(home.url .. "/near.git"))
      local url = proxy.url:gsub("://", "://ann:p%%40ss@")
      variables = tables.merge(variables, { DEPLOYER_GIT_HOSTS = "*", http_proxy = url, https_proxy = url })
      assert.matches("name: near", build(using(plain.url .. "/plain.git"), variables).output)
      local methods = {}
      for _, request in ipairs(proxy:requests()) do
        methods[request.method] = true
      end
      assert.same({ CONNECT = true, GET = true, POST = true }, methods)
      proxy:clear_requests()
      variables.no_proxy = "example.test," .. home.url:match("//([%d.]+)") .. "/24"
      assert.matches("name: near", build(using(plain.url .. "/plain.git"), variables).output)
      assert.same({}, proxy:requests())
    end)
  end)
end)
