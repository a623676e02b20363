-- One namespace's launches: alone, beside rollouts whose webhook never answers, and beside the largest release.
local Http = require("spec.support.standins.http")
local Rig = require("bench.rig")
local eventually = require("spec.support.eventually")
local kubectl = require("spec.support.kubectl")
local noise = require("spec.support.noise")
local releases = require("bench.releases")
local report = require("bench.report")
local shell = require("spec.support.shell")

local LAUNCHES, STALLED_ROLLOUTS, MOST_SLOWER = 30, 8, 2
local MOST_OBJECTS, BYTES_EACH, OBJECTS_IN_A_FILE = 5000, 6400, 500 -- just under 32 MiB

local function hex(byte)
  return ("%02x"):format(byte:byte())
end

local function config_maps(prefix, count, bytes)
  local documents, text = {}, noise(count * bytes / 2):gsub(".", hex)
  for index = 1, count do
    local form = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s-%d}, data: {a: '%s'}}\n"
    documents[index] = form:format(prefix, index, text:sub((index - 1) * bytes + 1, index * bytes))
  end
  return table.concat(documents, "---\n")
end

---Launches one Deployment after another, for as long as `goes_on` says, or else LAUNCHES of them.
---@return { mean: number, slowest: number } milliseconds
local function time_launches(rig, prefix, goes_on)
  local count, sum, slowest = 0, 0, 0
  repeat
    count = count + 1
    local took = rig:drive("launch", { prefix .. count, 1 }).seconds * 1000
    sum, slowest = sum + took, math.max(slowest, took)
  until goes_on and not goes_on() or not goes_on and count == LAUNCHES
  return { mean = sum / count, slowest = slowest }
end

local function show(name, beside, alone)
  report.row(
    name .. ": mean",
    "%.0f ms",
    { value = beside.mean, floor = alone.mean, target = MOST_SLOWER * alone.mean }
  )
  report.row(name .. ": slowest", "%.0f ms", { value = beside.slowest, floor = alone.slowest })
end

local function beside_a_silent_webhook(rig)
  local tenant, webhook = releases.tenant(rig), Http.start()
  webhook:fault({ stall = "reply" })
  local configuration = {
    apiVersion = "admissionregistration.k8s.io/v1",
    kind = "ValidatingWebhookConfiguration",
    metadata = { name = "silent" },
    webhooks = {
      {
        name = "silent.example.test",
        admissionReviewVersions = { "v1" },
        sideEffects = "None",
        timeoutSeconds = 25,
        namespaceSelector = { matchLabels = { ["kubernetes.io/metadata.name"] = tenant.namespace } },
        rules = {
          { apiGroups = { "" }, apiVersions = { "v1" }, operations = { "CREATE" }, resources = { "configmaps" } },
        },
        clientConfig = { url = webhook.url, caBundle = shell.run({ "base64", "--wrap=0", webhook.ca_file }) },
      },
    },
  }
  kubectl.apply(configuration)
  for index = 1, STALLED_ROLLOUTS do
    local name = "stalled-" .. index
    tenant:release(name, { ["k8s/all.yaml"] = config_maps(name, 20, 100) })
    tenant:deploy(name, { repoName = name, manifests = { path = "k8s" } })
  end
  eventually("the webhook to hold every rollout", function()
    return #webhook:stalls() >= STALLED_ROLLOUTS
  end)
  local took = time_launches(rig, "webhook")
  kubectl.delete("validatingwebhookconfiguration", "silent")
  webhook:stop()
  for index = 1, STALLED_ROLLOUTS do
    tenant:wait("stalled-" .. index, "Succeeded")
  end
  return took
end

local function beside_the_largest_release(rig)
  local tenant, contents = releases.tenant(rig), {}
  for index = 1, math.ceil(MOST_OBJECTS / OBJECTS_IN_A_FILE) do
    contents[("k8s/%d.yaml"):format(index)] = config_maps("part" .. index, OBJECTS_IN_A_FILE, BYTES_EACH)
  end
  tenant:release("large", contents)
  tenant:deploy("large", { repoName = "large", manifests = { path = "k8s" } })
  local took = time_launches(rig, "large", function()
    local phase = tenant:get("large").status.phase
    return phase ~= "Succeeded" and phase ~= "Failed"
  end)
  tenant:wait("large", "Succeeded")
  return took
end

return function()
  report.section("A launch beside another namespace; the floor is a launch alone")
  local rig = Rig.new()
  rig:start_operator()
  time_launches(rig, "first") -- the fetch, and the connections
  local alone = time_launches(rig, "alone")
  show("Beside 8 rollouts at a silent webhook", beside_a_silent_webhook(rig), alone)
  show("Beside a release of 5,000 objects", beside_the_largest_release(rig), alone)
  rig:stop_operator()
end
