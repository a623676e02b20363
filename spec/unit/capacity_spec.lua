local mock = require("deployer.mock")

local PEAK, ROLE = "itz-cluster-capacity-peak", "node-role.kubernetes.io/control-plane"

local function container(cpu, fields)
  fields = fields or {}
  fields.name, fields.resources = fields.name or "c", { requests = { cpu = cpu } }
  return fields
end

local function sidecar(cpu)
  return container(cpu, { restartPolicy = "Always" })
end

describe("quantity.parse", function()
  local parse = mock.new().require("lib.quantity").parse

  it("reads every form", function()
    local amounts = { ["250m"] = 0.25, ["2"] = 2, [".5"] = 0.5, ["1."] = 1, ["+3k"] = 3000, ["-1M"] = -1e6 }
    amounts["1.5Gi"], amounts["129e6"], amounts["1E"], amounts["1E3"] = 1.5 * 2 ^ 30, 129e6, 1e18, 1000
    amounts["5e-3"], amounts["100n"], amounts["7u"], amounts["8Ei"], amounts[3] = 0.005, 1e-7, 7e-6, 2 ^ 63, 3
    for text, amount in pairs(amounts) do
      assert.equal(amount, parse(text), text)
    end
  end)

  it("refuses the rest", function()
    for _, text in ipairs({ "", "m", ".", "1.2.3", "1K", "1 Mi", "1mi", "0x10", "1e", "1e999", "1e3m", true, {} }) do
      assert.is_nil(parse(text), tostring(text))
    end
  end)
end)

describe("a pod's request", function()
  local amounts = mock.new().require("reconcile.capacity.amounts")
  local resized = { { name = "c", resources = { requests = { cpu = "2" } } } }
  local refused = { { type = "PodResizePending", reason = "Infeasible" } }

  for _, case in ipairs({
    { "sums its containers", 3, { containers = { container("1"), container("2"), { name = "bare" } } } },
    { "is its largest init container", 4, { initContainers = { container("4"), container("3") } } },
    { "ignores smaller init containers", 1, { initContainers = { container("500m") } } },
    { "adds sidecars to its containers", 3, { initContainers = { sidecar("2") } } },
    { "adds an earlier sidecar to an init container", 6, { initContainers = { sidecar("2"), container("4") } } },
    { "does not add a later one", 4, { initContainers = { container("4"), sidecar("2") } } },
    { "adds the overhead", 1.25, { overhead = { cpu = "250m" } } },
    { "is the pod's own, with overhead", 6, { resources = { requests = { cpu = "5" } }, overhead = { cpu = "1" } } },
    { "is the containers' for what the pod leaves out", 1, { resources = { requests = { memory = "1Gi" } } } },
    { "is the old size until it has shrunk", 2, {}, { containerStatuses = resized } },
    { "is the new size while it grows", 9, { containers = { container("9") } }, { containerStatuses = resized } },
    {
      "is the old size if the new is refused",
      2,
      { containers = { container("9") } },
      { containerStatuses = resized, conditions = refused },
    },
  }) do
    it(case[1], function()
      case[3].containers = case[3].containers or { container("1") }
      assert.equal(case[2], amounts.requested({ spec = case[3], status = case[4] }, "cpu"))
    end)
  end
end)

describe("the capacity controller", function()
  local world

  local function node(name, labels, spec)
    local status = { allocatable = { cpu = "10", memory = "10Gi" } }
    local metadata = { name = name, labels = labels }
    return world:apply({ apiVersion = "v1", kind = "Node", metadata = metadata, spec = spec, status = status })
  end

  local function pod(name, cpu, memory, phase)
    local spec = { containers = { { name = "c", resources = { requests = { cpu = cpu, memory = memory } } } } }
    local status = { phase = phase or "Running" }
    return world:apply({ apiVersion = "v1", kind = "Pod", metadata = { name = name }, spec = spec, status = status })
  end

  local function store(text)
    local metadata = { namespace = world.namespace, name = PEAK }
    world:apply({ apiVersion = "v1", kind = "ConfigMap", metadata = metadata, data = { peak = text, note = "kept" } })
  end

  local function stored()
    return world:get("ConfigMap", PEAK, world.namespace).data
  end

  local function ratios(which)
    local name = "itz_cluster_" .. which .. "_requested_%s_ratio"
    return { world.metrics[name:format("cpu")], world.metrics[name:format("memory")] }
  end

  before_each(function()
    world = mock.new()
    node("worker")
    pod("web", "4", "6Gi")
  end)

  it("counts running pods, and stores the peak as the Go operator does", function()
    pod("waiting", "1", "1Gi", "Pending")
    pod("done", "1", "1Gi", "Succeeded")
    world:advance(1)
    assert.same({ 0.4, 0.6 }, ratios("current"))
    assert.same({ 0.4, 0.6 }, ratios("peak"))
    assert.equal('{"cpuRatio":0.4,"memoryRatio":0.6}', stored().peak)
  end)

  for _, case in ipairs({
    { "with the role's taint", 0.4, { taints = { { key = ROLE, effect = "NoSchedule" } } } },
    { "with another taint", 0.4, { taints = { { key = "CriticalAddonsOnly", effect = "NoExecute" } } } },
    { "that is cordoned", 0.4, { unschedulable = true } },
    { "with no taint", 0.2 },
    { "that is only avoided", 0.2, { taints = { { key = ROLE, effect = "PreferNoSchedule" } } } },
    { "that is not ready", 0.2, { taints = { { key = "node.kubernetes.io/not-ready", effect = "NoSchedule" } } } },
  }) do
    it(("%s a control-plane node %s"):format(case[2] == 0.2 and "counts" or "leaves out", case[1]), function()
      node("master", { [ROLE] = "" }, case[3])
      world:advance(1)
      assert.equal(case[2], ratios("current")[1])
    end)
  end

  it("looks again after five minutes, and keeps each peak apart", function()
    world:advance(1)
    pod("web", "1", "8Gi")
    world:advance(290)
    assert.same({ 0.4, 0.6 }, ratios("current"))
    world:advance(20)
    assert.same({ 0.1, 0.8 }, ratios("current"))
    assert.same({ 0.4, 0.8 }, ratios("peak"))
  end)

  it("carries a higher peak on, and writes nothing", function()
    store('{"cpuRatio":0.9,"memoryRatio":1}')
    local before = world:get("ConfigMap", PEAK, world.namespace)
    world:advance(700)
    assert.same({ 0.9, 1 }, ratios("peak"))
    assert.same(before, world:get("ConfigMap", PEAK, world.namespace))
  end)

  it("repairs a damaged peak, and keeps what can be read", function()
    for _, text in ipairs({ "", "{", "null", "[1]", "7", '{"cpuRatio":"high","memoryRatio":-1}' }) do
      store(text)
      world:advance(301)
      assert.same({ peak = '{"cpuRatio":0.4,"memoryRatio":0.6}', note = "kept" }, stored(), text)
    end
    store('{"cpuRatio":0.9,"memoryRatio":null}')
    world:advance(301)
    assert.same({ 0.9, 0.6 }, ratios("peak"))
  end)

  it("counts each page once, also after a list has expired", function()
    for index = 1, 250 do
      pod("small-" .. index, "10m", "0")
    end
    world:fail({ verb = "page", kind = "Pod", skip = 2, times = 1, failure = { kind = "Expired", message = "old" } })
    world:advance(1)
    assert.same({}, ratios("current"))
    world:advance(31)
    assert.same({ 0.65, 0.6 }, ratios("current"))
  end)

  it("stays within the limits of a reconcile with 10,000 large pods", function()
    local large = container("100m", { env = {} })
    for index = 1, 50 do
      large.env[index] = { name = "VARIABLE_" .. index, value = ("x"):rep(100) }
    end
    local text = world.rt.json.encode({ spec = { containers = { large } } })
    local page, small = ("[%s]"):format(text:rep(100, ",")), world.rt.kube.page
    world.rt.kube.page = function(query, token)
      local number = tonumber(token or 1)
      if query.kind == "Node" then
        return small(query)
      end
      return world.rt.json.decode(page), nil, number < 100 and tostring(number + 1) or nil
    end
    local reconciles = 1
    while world:call(world.require("reconcile.capacity").reconcile, world.rt).after == 0 do
      reconciles = reconciles + 1
    end
    assert.same({ 101, 100 }, { reconciles, ratios("current")[1] })
  end)

  it("does not write over a peak that it cannot read", function()
    store('{"cpuRatio":0.9,"memoryRatio":0.9}')
    world:fail({ verb = "get", kind = "ConfigMap" })
    world:advance(1)
    assert.same({ 0.4, 0.6 }, ratios("current"))
    assert.equal('{"cpuRatio":0.9,"memoryRatio":0.9}', stored().peak)
  end)

  it("has no ratio in a cluster with no worker", function()
    world.cluster:delete(world:get("Node", "worker"))
    world:advance(1)
    assert.same({}, ratios("current"))
    assert.is_nil(world:get("ConfigMap", PEAK, world.namespace))
  end)
end)
