-- The manifests engine beside kubectl and Helm, and how its cost grows.
local Rig = require("bench.rig")
local cluster = require("spec.support.cluster")
local files = require("spec.support.files")
local kubectl = require("spec.support.kubectl")
local releases = require("bench.releases")
local report = require("bench.report")
local shell = require("spec.support.shell")
local system = require("system")

local OBJECTS, BYTES, ROUNDS = 1000, 2048, 3
local FEW, MANY = 200, 2000

local function median(values)
  table.sort(values)
  return values[math.ceil(#values / 2)]
end

---@return number seconds that the command takes, as the administrator in a new namespace
local function time_peer(rig, argv)
  local target = { "--kubeconfig", cluster.admin_kubeconfig(), "--namespace", releases.tenant(rig).namespace }
  local started_at = system.monotime()
  shell.run(shell.words(argv, target), { timeout = 300 })
  return system.monotime() - started_at
end

---They take turns, so that each meets the same cluster.
local function compare_with_peers(rig)
  local yaml = releases.documents(OBJECTS, BYTES)
  local chart = files.temp_dir({
    ["Chart.yaml"] = "apiVersion: v2\nname: app\nversion: 1.0.0\n",
    ["templates/all.yaml"] = yaml,
  })
  rig.site:release("compared", { ["k8s/all.yaml"] = yaml })
  local by_kubectl, by_helm, by_us, cost = {}, {}, {}, nil
  for round = 1, ROUNDS do
    cost = releases.roll_out(rig, "compared")
    by_us[round] = cost.seconds
    by_kubectl[round] = time_peer(rig, { "kubectl", "apply", "--server-side", "--filename", chart .. "/templates" })
    by_helm[round] = time_peer(rig, { "helm", "install", "app", chart })
  end
  report.row("kubectl apply --server-side", "%.2f s", { value = median(by_kubectl) })
  report.row("helm install", "%.2f s", { value = median(by_helm) })
  local faster = math.min(median(by_kubectl), median(by_helm))
  report.row("A rollout, with its check", "%.2f s", { value = median(by_us), target = faster })
  report.row("Its requests for each object", "%.2f", { value = cost.requests / OBJECTS })
end

---The small release is rolled out several times, since the clock of processor time ticks slowly.
local function measure_growth(rig)
  rig.site:release("few", { ["k8s/all.yaml"] = releases.documents(FEW, BYTES) })
  rig.site:release("many", { ["k8s/all.yaml"] = releases.documents(MANY, BYTES) })
  local few = 0
  for _ = 1, ROUNDS do
    few = few + releases.roll_out(rig, "few").cpu / ROUNDS
  end
  report.row(("CPU for %d objects"):format(FEW), "%.2f s", { value = few })
  local many = releases.roll_out(rig, "many").cpu
  report.row(("CPU for %d objects"):format(MANY), "%.2f s", { value = many, target = few * MANY / FEW * report.SAME })
end

---@return number how often the API server has listed the Secrets of a namespace
local function lists_of_secrets()
  local count, metrics = 0, kubectl.run({ "get", "--raw", "/metrics" })
  for labels, value in metrics:gmatch("\napiserver_request_total(%b{}) (%S+)") do
    local is_list = labels:find('resource="secrets",scope="namespace"') and labels:find('verb="LIST"')
    count = count + (is_list and tonumber(value) or 0)
  end
  return count
end

local function measure_one_object(rig)
  rig.site:release("one", { ["k8s/all.yaml"] = releases.documents(1, BYTES) })
  local lists = lists_of_secrets()
  local cost = releases.roll_out(rig, "one")
  rig:settle()
  report.row("One object: requests", "%.0f", { value = cost.requests })
  report.row("One object: lists of Secrets", "%.0f", { value = lists_of_secrets() - lists, target = 0 })
end

return function()
  report.section(("%d ConfigMaps of %d bytes, the median of %d rounds"):format(OBJECTS, BYTES, ROUNDS))
  local rig = Rig.new()
  rig:start_operator()
  compare_with_peers(rig)
  measure_growth(rig)
  measure_one_object(rig)
  rig:stop_operator()
end
