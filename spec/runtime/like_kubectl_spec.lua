-- The verbs and the real kubectl, in the same imitation of a pod. Every server is ours, kubectl's default too.
local Http = require("spec.support.standins.http")
local files = require("spec.support.files")
local json = require("spec.support.json")
local merge = require("scripts.lib.tables").merge
local shell = require("spec.support.shell")

local GROUP = "techzone.techzone.ibm.com/v1alpha1"
local PRIVATE = { "unshare", "--map-root-user", "--mount", "sh", "-ec" }
local IN_POD = [[
  mount -t tmpfs none /var/run
  mkdir -p /var/run/secrets/kubernetes.io
  ln -s "$0" /var/run/secrets/kubernetes.io/serviceaccount
  exec "$@"]]

local can_mount = shell.try(shell.words(PRIVATE, { "mount -t tmpfs none /var/run" })).ok
local it_in_pod = can_mount and it or pending

describe("a verb, beside kubectl (needs a private mount namespace),", function()
  local servers, folder, binary

  ---A kubeconfig whose context, cluster and user all have the server's name.
  local function config(name, namespace, changes)
    local server = servers[name]
    return json.encode(merge({
      ["current-context"] = name,
      contexts = { { name = name, context = { cluster = name, user = name, namespace = namespace } } },
      clusters = { { name = name, cluster = { server = server.url, ["certificate-authority"] = server.ca_file } } },
      users = { { name = name, user = { token = name .. "-token" } } },
    }, changes))
  end

  local function only_context(context)
    return json.encode({ ["current-context"] = "c", contexts = { { name = "c", context = context } } })
  end

  lazy_setup(function()
    binary = shell.run({ "realpath", (arg[-1]:gsub("spec%-host$", "itz-deployer")) })
    servers = { pod = Http.start(), home = Http.start(), other = Http.start() }
    servers.plain, servers.default = Http.start({ tls = false }), Http.start({ tls = false })
    local resources = { { name = "deployments", kind = "Deployment", namespaced = true } }
    for _, server in pairs(servers) do
      server:fault({ path = GROUP .. "$", body = json.encode({ resources = resources }) })
    end
    folder = files.temp_dir({
      ["account/token"] = "pod-token",
      ["account/namespace"] = "of-pod",
      ["account/ca.crt"] = files.read(servers.pod.ca_file),
      ["home/.kube/config"] = config("home", "of-home"),
      home_file = config("home", "of-home"),
      other = config("other", "of-other"),
      open = config("other"),
      default = config("other", "default"),
      plain = config("plain", "of-plain"),
      saved = "\239\187\191" .. config("other", "of-other"):gsub(",", ",\r\n"),
      empty = "",
      text = "some notes",
      secret = "{apiVersion: v1, kind: Secret}",
      unchosen = config("other", "of-other", { ["current-context"] = "" }),
      dangling = "current-context: gone",
      choosing = "current-context: other",
      numeric = config("other", 2024),
      twice = "users: [{name: a, user: {token: a}}, {name: a, user: {token: b}}]",
      namespace = only_context({ namespace = "of-context" }),
      lost = only_context({ cluster = "gone", user = "gone", namespace = "of-context" }),
      user = "users: [{name: other, user: {token: first-token}}]",
      partial = "contexts: [{name: other, context: {cluster: other, user: other}}]",
      spelt = config("default", "of-context"),
    })
  end)
  lazy_teardown(function()
    for _, server in pairs(servers) do
      server:stop()
    end
  end)

  ---The server, token and namespace of the program's write, or "nothing".
  local function target_of(program, case)
    local env = merge({
      HOME = folder .. "/" .. (case.home or "home"),
      KUBECACHEDIR = folder .. "/cache",
      KUBECONFIG = case.list or false,
      KUBERNETES_MASTER = servers.default.url,
      KUBERNETES_SERVICE_HOST = "127.0.0.1",
      KUBERNETES_SERVICE_PORT = tostring(servers.pod.port),
      NO_PROXY = "*",
      POD_NAMESPACE = false,
      no_proxy = "*",
    }, case.env)
    local in_pod = shell.words(PRIVATE, { IN_POD, folder .. "/" .. (case.account or "account") })
    shell.try(shell.words(in_pod, program, case.flags or {}), { env = env, cwd = folder })
    local found = "nothing"
    for name, server in pairs(servers) do
      for _, request in ipairs(server:requests()) do
        local namespace = request.path:match("/namespaces/([^/]+)/")
        local token = request.credentials and request.credentials.token or "anonymous"
        found = namespace and ("%s %s %s"):format(name, token, namespace) or found
      end
      server:clear_requests()
    end
    return found
  end

  local OUTSIDE = { KUBERNETES_SERVICE_HOST = false, KUBERNETES_SERVICE_PORT = false }
  local HOME, OTHER, POD = "home home-token of-home", "other other-token of-other", "pod pod-token of-pod"

  for _, case in ipairs({
    { "prefers the home file to the pod", HOME },
    { "takes the home file outside a pod", HOME, env = OUTSIDE },
    { "takes an empty KUBECONFIG for none", HOME, list = "" },
    { "takes the pod where there is no file", POD, home = "nowhere" },
    { "prefers KUBECONFIG to the home file", OTHER, list = "other" },
    { "prefers --kubeconfig to KUBECONFIG", OTHER, list = "home_file", flags = { "--kubeconfig", "other" } },
    { "reads a file with a BOM and CRLF", OTHER, list = "saved" },
    { "takes the pod if KUBECONFIG names no file", POD, list = "missing" },
    { "takes the pod if --kubeconfig is empty", POD, flags = { "--kubeconfig=empty" } },
    { "takes the pod if no context is current", POD, list = "unchosen" },
    { "refuses a --kubeconfig that is missing", "nothing", flags = { "--kubeconfig=missing" } },
    { "takes the first current context of a list", OTHER, list = "missing::empty:other:home_file" },
    { "finds it in a later file", OTHER, list = "choosing:home_file:other" },
    { "takes a user from the first file that has it", "other first-token of-other", list = "user:other" },
    { "does not merge two entries of one name", "other other-token of-pod", list = "partial:other" },
    { "follows --context", HOME, list = "other:home_file", flags = { "--context", "home" } },
    { "follows --cluster", "home other-token of-other", list = "other:home_file", flags = { "--cluster=home" } },
    { "follows --user", "other home-token of-other", list = "other:home_file", flags = { "--user=home" } },
    { "follows -n", "home home-token named", flags = { "-n", "named" } },
    { "follows -n in the pod", "pod pod-token named", home = "nowhere", flags = { "-n", "named" } },
    { "refuses an unknown --context", "nothing", home = "nowhere", flags = { "--context=gone" } },
    { "refuses an unknown --cluster", "nothing", flags = { "--cluster=gone" } },
    { "refuses an unknown --user", "nothing", flags = { "--user=gone" } },
    { "refuses an unknown current context", "nothing", list = "dangling" },
    { "refuses a file that is no map", "nothing", list = "text" },
    { "refuses a file of another kind", "nothing", list = "secret" },
    { "refuses a namespace that is a number", "nothing", list = "numeric" },
    { "refuses two entries of one name in a file", "nothing", list = "twice:other" },
    { "gives a context with no namespace the pod's", "other other-token of-pod", list = "open" },
    { "gives it `default` outside a pod", "other other-token default", list = "open", env = OUTSIDE },
    { "gives it `default` in a pod with no token", "other other-token default", list = "open", account = "nowhere" },
    { "keeps a `default` that is spelt out", "other other-token default", list = "default" },
    {
      "prefers POD_NAMESPACE to the account's",
      "pod pod-token set",
      home = "nowhere",
      env = { POD_NAMESPACE = "set" },
    },
    { "prefers the context's namespace to POD_NAMESPACE", HOME, env = { POD_NAMESPACE = "set" } },
    { "uses the pod with a context that has only a namespace", "pod pod-token of-context", list = "namespace" },
    { "uses the pod with a context whose cluster is gone", "pod pod-token of-context", list = "lost" },
    { "uses the pod in place of the default server", "pod pod-token of-context", list = "spelt" },
    { "uses KUBERNETES_MASTER last", "default anonymous default", home = "nowhere", env = OUTSIDE },
    { "sends no token over plain HTTP", "plain anonymous of-plain", list = "plain" },
  }) do
    it_in_pod(case[1], function()
      -- This command needs no discovery.
      local kubectl = { "kubectl", "create", "configmap", "app", "--validate=false" }
      local verb = { binary, "cancel", "app" }
      assert.same({ case[2], case[2] }, { target_of(kubectl, case), target_of(verb, case) })
    end)
  end

  it_in_pod("chooses alike for every verb", function()
    servers.home:fault({ path = "/deployments", status = 403 })
    for _, verb in ipairs({ "rerun", "follow" }) do
      assert.equal(HOME, target_of({ binary, verb, "app" }, {}))
    end
  end)
end)
