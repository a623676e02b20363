local Proxy = require("spec.support.standins.proxy")
local cluster = require("spec.support.cluster")
local files = require("spec.support.files")
local host = require("host")
local kubernetes = require("spec.runtime.kubernetes")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")
local support = require("spec.runtime.support")

local rt, ok, fails, fails_for_now = support.rt, support.ok, support.fails, support.fails_for_now
local EXEC_VERSION = "client.authentication.k8s.io/v1"

local function config(user, server, namespace)
  return rt.yaml.encode({
    ["current-context"] = "a",
    contexts = { { name = "a", context = { cluster = "a", user = "a", namespace = namespace } } },
    clusters = { { name = "a", cluster = server } },
    users = { { name = "a", user = user } },
  })
end

describe("loading a kubeconfig", function()
  local SERVER = { server = "https://cluster.invalid" } -- loading sends nothing

  after_each(host.reset)

  it("takes the flag, then KUBECONFIG, then the home folder", function()
    local dir = files.temp_dir({
      flag = config({}, SERVER, "flag"),
      variable = config({}, SERVER, "variable"),
      [".kube/config"] = config({}, SERVER),
    })
    finally(support.set_environment({ KUBECONFIG = dir .. "/variable", HOME = dir, KUBERNETES_SERVICE_HOST = false }))
    assert.same({ "flag", "variable" }, { host.connect(dir .. "/flag"), host.connect() })
    host.setenv("KUBECONFIG")
    assert.equal("default", host.connect())
  end)

  it("refuses a file that never ends", function()
    assert.matches("larger than 16777216", support.fails("TooLarge", host.connect("/dev/zero")).message)
  end)

  it("skips a missing file in the list, but not a malformed one", function()
    local dir =
      files.temp_dir({ first = config({}, SERVER, "first"), second = config({}, SERVER, "second"), bad = "a: [" })
    finally(support.set_environment({ KUBECONFIG = ("$/none::$/first:$/second"):gsub("%$", dir) }))
    assert.equal("first", host.connect())
    host.setenv("KUBECONFIG", dir .. "/first:" .. dir .. "/bad")
    assert.matches("/bad: line", fails("Invalid", host.connect()).message)
    fails("NotFound", host.connect(dir .. "/none"))
  end)

  for reason, text in pairs({
    ["no kubeconfig"] = "",
    ["no context"] = "current-context: a",
    ["no cluster"] = config({}, {}),
    ["both client-key"] = config({ ["client-key"] = "a", ["client-key-data"] = "YQ==" }, SERVER),
    ["not base64"] = config({ ["client-key-data"] = "?" }, SERVER),
    ["with no key"] = config({ ["client-certificate-data"] = "YQ==" }, SERVER),
    ["no-such-token"] = config({ tokenFile = "no-such-token" }, SERVER),
    ["larger than 4194304"] = config({ tokenFile = "/dev/zero" }, SERVER),
    ["auth-provider"] = config({ ["auth-provider"] = { name = "oidc" } }, SERVER),
    ["apiVersion must"] = config({ exec = { command = "a", apiVersion = "v0" } }, SERVER),
    insecure = config(
      {},
      { server = "a", ["certificate-authority-data"] = "YQ==", ["insecure-skip-tls-verify"] = true }
    ),
  }) do
    it("explains a fault: " .. reason, function()
      local namespace, failure = host.connect(files.temp_file(text))
      assert.is_nil(namespace)
      assert.matches(reason, failure.message, 1, true)
    end)
  end
end)

needs.describe("cluster", "signing in", function()
  local space, server, tokens, certificate, key

  local function review()
    return kubernetes.kube.create({ apiVersion = "authentication.k8s.io/v1", kind = "SelfSubjectReview" })
  end
  local function whoami()
    return ok(review()).status.userInfo.username:match("[^:]+$")
  end
  ---Returns the folder of the kubeconfig, which holds `beside` too.
  local function connect(user, entry, beside)
    local dir = files.temp_dir(beside)
    ok(host.connect(files.write(dir .. "/config", config(user, entry or server))))
    return dir
  end
  local function server_with(field, value)
    return { server = server.server, ["certificate-authority"] = cluster.ca_file(), [field] = value }
  end

  lazy_setup(function()
    space = kubernetes.space()
    server = { server = cluster.server(), ["certificate-authority"] = cluster.ca_file() }
    tokens = { ann = space:account("ann"), bob = space:account("bob") }
    certificate, key = cluster.client_certificate("carol")
    certificate, key = files.read(certificate), files.read(key)
  end)
  lazy_teardown(function()
    space:remove()
  end)

  it("sends a token, and keeps it out of any text", function()
    connect({ token = tokens.ann })
    assert.same({ "ann", "<redacted>" }, { whoami(), rt.secret.scrub(tokens.ann) })
    connect({ token = "wrong-t0ken" })
    fails_for_now("Unauthorized", review())
  end)

  it("merges files by entry, with paths that start at the file that holds them", function()
    local users = "users: [{name: a, user: {tokenFile: token}}]"
    local first = files.temp_dir({ config = users, token = tokens.ann .. "\n" })
    local second = files.temp_dir({
      config = config({ token = tokens.bob }, { server = server.server .. "/", ["certificate-authority"] = "tls/ca" }),
      ["tls/ca"] = files.read(cluster.ca_file()),
    })
    finally(support.set_environment({ KUBECONFIG = first .. "/config:" .. second .. "/config" }))
    ok(host.connect())
    assert.equal("ann", whoami())
  end)

  it("rereads a token file after a 401 and after 50 s, and keeps the last good token", function()
    local path = connect({ tokenFile = "token", token = tokens.bob }, nil, { token = tokens.ann }) .. "/token"
    assert.equal("ann", whoami())
    files.write(path, "expired-t0ken")
    host.skip(51)
    fails_for_now("Unauthorized", review())
    fails_for_now("Unauthorized", review())
    files.write(path, tokens.bob)
    assert.equal("bob", whoami())
    files.write(path, tokens.ann)
    host.skip(51)
    assert.equal("ann", whoami())
    os.remove(path)
    host.skip(51)
    local log = support.capture_log()
    finally(host.log_to)
    assert.equal("ann", whoami())
    assert.matches("cannot read the token file", log())
  end)

  it("presents a client certificate, from files or from data", function()
    connect({ ["client-certificate"] = "crt", ["client-key"] = "key" }, nil, { crt = certificate, key = key })
    assert.equal("carol", whoami())
    connect(
      { ["client-certificate-data"] = rt.hash.base64(certificate), ["client-key-data"] = rt.hash.base64(key) },
      { server = server.server, ["certificate-authority-data"] = rt.hash.base64(files.read(cluster.ca_file())) }
    )
    assert.equal("carol", whoami())
  end)

  it("verifies the server, by tls-server-name if there is one", function()
    local user = { token = tokens.ann }
    for _, entry in ipairs({ server_with("tls-server-name", "other.invalid"), { server = server.server } }) do
      connect(user, entry)
      fails("Certificate", review())
    end
    local unverified = { server = server.server, ["insecure-skip-tls-verify"] = true }
    for _, entry in ipairs({ server_with("tls-server-name", "kubernetes.default.svc"), unverified }) do
      connect(user, entry)
      assert.equal("ann", whoami())
    end
  end)

  it("goes through proxy-url", function()
    local proxy = Proxy.start()
    finally(function()
      proxy:stop()
    end)
    connect({ token = tokens.ann }, server_with("proxy-url", proxy.url))
    assert.equal("ann", whoami())
    assert.equal("CONNECT", proxy:requests()[1].method)
  end)

  describe("with an exec plugin", function()
    local dir
    local function answer(status, version)
      files.write(dir .. "/reply", rt.json.encode({ apiVersion = version or EXEC_VERSION, status = status }))
    end

    before_each(function()
      local exec = { apiVersion = EXEC_VERSION, command = "./plugin", args = { "reply" }, provideClusterInfo = true }
      exec.env = { { name = "INFO", value = "info" } }
      local script = '#!/bin/sh\ncd "${0%/*}"\necho "$KUBERNETES_EXEC_INFO" >"$INFO"\ncat "$1" 2>/dev/null\n'
      dir = connect({ exec = exec }, nil, { plugin = script })
      shell.run({ "chmod", "+x", dir .. "/plugin" })
    end)

    it("tells it about the cluster, and keeps its token until that expires", function()
      answer({ token = tokens.ann, expirationTimestamp = rt.time.format(os.time() + 1000) })
      assert.equal("ann", whoami())
      local info = rt.json.decode(files.read(dir .. "/info"))
      assert.same(
        { "ExecCredential", false, server.server },
        { info.kind, info.spec.interactive, info.spec.cluster.server }
      )
      answer({ clientCertificateData = certificate, clientKeyData = key })
      assert.equal("ann", whoami())
      host.skip(1001)
      assert.equal("carol", whoami())
    end)

    it("runs it again after a failure, a wrong version and a 401", function()
      local function refused(reason)
        host.skip(1) -- discovery remembers a failure briefly
        assert.matches(reason, fails_for_now("Unauthorized", review()).message)
      end
      refused("plugin .* failed")
      answer({ token = tokens.ann }, EXEC_VERSION .. "beta1")
      refused("no ExecCredential")
      answer({ token = "revoked-t0ken" })
      refused("^Unauthorized")
      answer({ token = tokens.bob })
      host.skip(1)
      assert.equal("bob", whoami())
    end)
  end)

  local PRIVATE = { "unshare", "--map-root-user", "--mount", "sh", "-ec" }
  local can_mount = shell.try(shell.words(PRIVATE, { "mount -t tmpfs none /var/run" })).ok
  local it_in_pod = can_mount and it or pending
  it_in_pod("uses the pod's account (needs a private mount namespace)", function()
    local dir = files.temp_dir({
      token = tokens.bob,
      namespace = "of-the-pod",
      ["ca.crt"] = files.read(cluster.ca_file()),
      ["whoami.lua"] = [[
        print(require("host").connect(), require("host").run(function(rt)
          local review = { apiVersion = "authentication.k8s.io/v1", kind = "SelfSubjectReview" }
          return rt.kube.create(review).status.userInfo.username
        end))]],
    })
    local script = [[
      mount -t tmpfs none /var/run
      mkdir -p /var/run/secrets/kubernetes.io
      ln -s "$1" /var/run/secrets/kubernetes.io/serviceaccount
      exec "$0" "$1/whoami.lua"]]
    local address, port = server.server:match("//(.*):(%d+)")
    local env = { KUBECONFIG = false, KUBERNETES_SERVICE_HOST = address, KUBERNETES_SERVICE_PORT = port }
    local output = shell.run(shell.words(PRIVATE, { script, arg[-1], dir }), { env = env })
    assert.equal("of-the-pod\tsystem:serviceaccount:" .. space.name .. ":bob", output)
  end)
end)
