-- The sandbox, and the files of a site's policy.
local Operator = require("spec.support.operator")
local api = require("spec.support.api")
local files = require("spec.support.files")
local inputs = require("bench.limits.inputs")

local MIB = inputs.MIB

---Runs a task that is expected to raise past a limit, with the arguments after `rt`.
---@param body string Lua
local function in_sandbox(trial, body, ...)
  return trial:call(function(host, source, ...)
    local task, arguments = assert(load("local rt, amount, stride, url = ... " .. source)), { ... }
    return pcall(host.run, function(rt)
      task(rt, table.unpack(arguments))
    end)
  end, body, ...)
end

local SPIN = [[
  local began = os.clock()
  for stop = stride, amount + stride / 2, stride do
    repeat until os.clock() - began > stop
    rt.yield()
  end
]]
-- A wait that is not for the loop alone, since `rt.yield` need not be one.
local HOLD = [[
  local held, piece = {}, ("x"):rep(65536)
  for index = 1, amount // 65536 do
    held[index] = piece .. index
    assert(index * 65536 % stride > 0 or rt.http.request({ url = url }))
  end
]]

local function hold(trial, size, stride)
  return in_sandbox(trial, HOLD, size, stride, trial:serve({ ["/"] = "" }).url)
end

---The same in the reconcile of an object that has a namespace.
local function hold_as_tenant(trial, size, stride)
  local server = trial:serve({
    ["/"] = "",
    ["/api/v1"] = '{"resources":[{"name":"pods","kind":"Pod","namespaced":true}]}',
    ["/api/v1/pods"] = '{"metadata":{"resourceVersion":"1"},"items":[{"metadata":{"namespace":"n","name":"a"}}]}',
  })
  return trial:call(function(host, kubeconfig, source, ...)
    local task, arguments, outcome = assert(load("local rt, amount, stride, url = ... " .. source)), { ... }, nil
    local function reconcile(rt)
      outcome = outcome or { rt.guard(task, rt, table.unpack(arguments)) }
    end
    assert(host.connect(kubeconfig))
    assert(host.control({ { name = "hold", watch = { apiVersion = "v1", kind = "Pod" }, reconcile = reconcile } }))
    while not outcome do
      host.turn(0.05)
    end
    return table.unpack(outcome)
  end, server.kubeconfig, HOLD, size, stride, server.url)
end

---`check` gives the refusal, since the operator reports one only once it has looked for the last good copy.
local function load_policy(trial, count, size)
  local contents = { ["site.lua"] = "return {}" }
  for index = 2, count do
    contents[index .. ".txt"] = ("x"):rep(size)
  end
  local flag = "--policy-dir=" .. files.temp_dir(contents)
  local checked = trial:run(Operator.binary(), { "check", flag })
  if not checked.ok then
    return nil, checked.stderr
  end
  local operator = trial:start_alone({ kubeconfig = trial:serve({}).kubeconfig, flags = { flag } })
  return trial:await("the policy", function()
    return operator:log():find("policy loaded")
  end)
end

-- stylua: ignore
return {
  { "Processor time", "1 s between two waits", refusal = "1 s of processor time", margin = 0.1,
    try = function(trial, seconds)
    return in_sandbox(trial, SPIN, seconds, seconds)
  end },
  { "Processor time", "10 s for a reconcile", slow = true, refusal = "10 s of processor time", margin = 0.05,
    try = function(trial, seconds)
    return in_sandbox(trial, SPIN, seconds, 0.1)
  end },
  { "Duration", "15 minutes", slow = true, refusal = "waited for too long", margin = 0.02,
    try = function(trial, seconds)
    trial:http():fault({ delay = seconds / 2 })
    local twice = "for _ = 1, 2 do assert(rt.http.request({ url = url, timeout = 600, insecure = true })) end"
    return in_sandbox(trial, twice, 0, 0, trial:http().url)
  end },
  { "Memory", "128 MiB", refusal = "not enough memory", margin = 0.03, try = function(trial, size)
    return hold_as_tenant(trial, size, 16 * MIB)
  end },
  { "Memory", "144 MiB", refusal = "not enough memory", margin = 0.03, try = function(trial, size)
    return hold(trial, size, 16 * MIB)
  end },
  { "Memory", "64 MiB between two waits", refusal = "not enough memory", margin = 0.03, try = function(trial, size)
    return hold(trial, size, 2 * size)
  end },
  { "The files of a policy", "1,000", refusal = "1000 files", try = function(trial, count)
    return load_policy(trial, count, 1000)
  end },
  { "The files of a policy", "1 MiB each", refusal = "1048576 bytes", try = function(trial, size)
    return load_policy(trial, 2, size)
  end },
  { "The files of a policy", "30 MiB in all", refusal = "30 MiB", margin = 0.01, try = function(trial, size)
    return load_policy(trial, 101, math.floor(size / 100))
  end },
  { "The stored copy of a policy", "1 MiB", refusal = "over 1 MiB", margin = 0.01, try = function(trial, size)
    local namespace, name = trial:site().operator_namespace, "itz-deployer-policy-dir-last-good"
    api.delete("Secret", name, namespace)
    trial:defer(function()
      api.delete("Secret", name, namespace)
    end)
    trial:start("return {} --" .. ("x"):rep(size - 500000), ("x"):rep(500000)) -- no one file may be so large
    local copy = trial:await("the copy", function()
      return api.get("Secret", name, namespace)
    end)
    return copy.data ~= nil, trial:site().operator:log():match("[^\n]*last good copy[^\n]*")
  end },
}
