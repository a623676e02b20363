-- What servers send to the operator, what clients send to its ports, and what it writes to its log and its Events.
local files = require("spec.support.files")
local inputs = require("bench.limits.inputs")
local shell = require("spec.support.shell")
local system = require("system")

local MIB, numbered = inputs.MIB, inputs.numbered

local DISCOVERY = [[{"resources":[{"name":"pods","kind":"Pod","namespaced":true},
  {"name":"events","kind":"Event","namespaced":true}]}]]
local POD = '{"metadata":{"name":"pod-@","uid":"uid-@","labels":{"app":"web","pod":"p@"}},"spec":{"containers":[%s]}}'
local CONTAINER = '{"name":"web","image":"web:1","env":['
  .. numbered(40, '{"name":"NAME_@","value":"value @"}', ",")
  .. "]}"
local AWX_OBJECT = '{"id":@,"name":"host-@","related":{%s},"summary_fields":{%s}}'
AWX_OBJECT = AWX_OBJECT:format(
  numbered(15, '"link@":"/api/v2/hosts/#/link@/"', ","):gsub("#", "@"),
  numbered(10, '"field@":{"id":1,"name":"name","description":"","kind":""}', ",")
)

---Sends a request of `size` bytes once `idle` other connections are open, and after `pause` seconds.
local PROBE = [[
import socket, sys, time
port, size, idle, body, pause = *map(int, sys.argv[1:5]), float(sys.argv[5])
first, *others = [socket.create_connection(("127.0.0.1", port), timeout=20) for _ in range(1 + idle)]
head = b"GET /healthz HTTP/1.1\r\nContent-Length: %d\r\nFilling: " % body
try:
    if others:  # its reply shows that all have been accepted
        others[-1].sendall(head + b"x\r\n\r\n")
        others[-1].recv(99)
    time.sleep(pause)
    first.sendall(head.ljust(size - 4, b"x") + b"\r\n\r\n" + bytes(body))
    print(first.recv(99).decode().partition("\r")[0] or "closed")
except ConnectionError:
    print("closed")
]]

local function probe(trial, request)
  local flags = { "--health-probe-bind-address=127.0.0.1:0" }
  local operator = trial:start_alone({ kubeconfig = trial:serve({}).kubeconfig, flags = flags })
  local port = operator:wait_for_log('serving probes" port=(%d+)')
  local arguments = { port, request.size or 100, request.idle or 0, request.body or 0, request.pause or 0 }
  local answer = shell.run(shell.words({ "python3", "-c", PROBE }, arguments))
  trial.seconds = system.monotime() - trial.began
  return answer:find(" 200 ") ~= nil, answer
end

local function fetch(trial, size, options)
  local server = trial:http()
  server:fault({ delay = options.delay })
  options.url, options.ca = server.url .. "/bytes/" .. size, files.read(server.ca_file)
  return trial:call(function(host, request, wanted)
    return host.run(function(rt)
      local response, failure = rt.http.request(request)
      return response and #response.body == wanted, failure
    end)
  end, options, size)
end

local function ask_awx(trial, url, method, ca)
  return trial:call(function(host, base, name, roots)
    local Client, address = require("services.awx.client"), require("services.awx.address")
    return host.run(function(rt)
      local client = { rt = rt, server = assert(address.parse(base)), prefix = "/api/v2/", authorization = "none" }
      client.trust = { ca = roots }
      return Client[name](setmetatable(client, Client), "hosts/")
    end)
  end, url, method, ca)
end

---@param check string Lua that judges `got`
local function ask_cluster(trial, verb, body, check)
  local path = "/api/v1/namespaces/n/pods" .. (verb == "get" and "/a" or "")
  return trial:call(function(host, kubeconfig, name, judge)
    assert(host.connect(kubeconfig))
    local got, failure = host.run(function(rt)
      return rt.kube[name]({ apiVersion = "v1", kind = "Pod", namespace = "n", name = name == "get" and "a" or nil })
    end)
    if not got then
      return nil, failure
    end
    return load("local got = ... " .. judge)(got)
  end, trial:serve({ ["/api/v1"] = DISCOVERY, [path] = body }).kubeconfig, verb, check)
end

---The bytes that policy needs to hold one more such item.
local function memory_of(item)
  local text = "[" .. numbered(20, item, ",") .. "]"
  local function used()
    collectgarbage()
    collectgarbage() -- the first runs the finalizers
    return collectgarbage("count") * 1024
  end
  local decode, before = require("deployer.native").rt.json.decode, used()
  local held = decode(text)
  return math.floor((used() - before) / #held)
end

local function pod_list(trial, size, item)
  local count = math.floor(size / memory_of(item))
  return ask_cluster(
    trial,
    "list",
    '{"metadata":{},"items":[' .. numbered(count, item, ",") .. "]}",
    "return #got == " .. count
  )
end

---Records `count` Events about one object, and one more after `pause` seconds. Each must reach the server.
local function record(trial, count, message, pause)
  local server = trial:serve({ ["/api/v1"] = DISCOVERY, ["/api/v1/namespaces/n/events"] = "{}" })
  trial:call(function(host, kubeconfig, burst, text, seconds)
    assert(host.connect(kubeconfig))
    local pod = { apiVersion = "v1", kind = "Pod", metadata = { namespace = "n", name = "a", uid = "1" } }
    for index = 1, burst + (seconds and 1 or 0) do
      host.skip(index > burst and seconds or 0)
      host.run(function(rt)
        rt.kube.event(pod, { reason = "Reason" .. index, message = text })
      end)
    end
    -- A request that is sent later ends later, but for the order among the server's threads.
    host.run(function(rt)
      return rt.kube.get(pod)
    end)
    host.turn(1)
  end, server.kubeconfig, count, message, pause and math.floor(pause))
  local _, sent = server.process:log():gsub("POST ", "")
  return sent == count + (pause and 1 or 0), ("%d were sent"):format(sent)
end

-- stylua: ignore
return {
  { "An HTTP reply to policy", "4 MiB", refusal = "4194304 bytes", try = function(trial, size)
    return fetch(trial, size, {})
  end },
  { "An HTTP reply to policy", "64 MiB", refusal = "67108864 bytes", try = function(trial, size)
    return fetch(trial, size, { size_limit = 1024 * MIB })
  end },
  { "An HTTP reply to policy", "30 s", slow = true, refusal = "30 s", margin = 0.05, try = function(trial, seconds)
    return fetch(trial, 1, { delay = seconds })
  end },
  { "An HTTP reply to policy", "10 minutes", slow = true, refusal = "600 s", margin = 0.02,
    try = function(trial, seconds)
    return fetch(trial, 1, { delay = seconds, timeout = 3600 })
  end },
  { "A reply from AWX", "8 MiB", refusal = "8388608 bytes", margin = 0.01, try = function(trial, size)
    local objects = numbered(math.floor(size / (#AWX_OBJECT:gsub("@", "1000") + 1)), AWX_OBJECT, ",")
    local page = '{"results":[' .. objects .. "]}"
    return ask_awx(trial, trial:serve({ ["/api/v2/hosts/"] = page .. (" "):rep(size - #page) }).url, "get")
  end },
  { "A reply from AWX", "20 s", slow = true, refusal = "20 s", margin = 0.05, try = function(trial, seconds)
    trial:http():fault({ delay = seconds })
    return ask_awx(trial, trial:http().url, "get", files.read(trial:http().ca_file))
  end },
  { "A reply from AWX", "5,000 objects in a list", refusal = "5000 objects", try = function(trial, count)
    local pages = {}
    for first = 0, count - 1, 200 do
      local objects = numbered(math.min(200, count - first), AWX_OBJECT:gsub("@", first + 1 .. "@"), ",")
      local page = ('{"next":%s,"results":[%s]}'):format(first + 200 < count and '"more"' or "null", objects)
      pages["/api/v2/hosts/" .. math.floor(first / 200) + 1] = page
    end
    return ask_awx(trial, trial:serve(pages).url, "list")
  end },
  { "A reply from the API server", "16 MiB for an object", refusal = "16777216 bytes", margin = 0.01,
    try = function(trial, size)
    local count = math.floor(size / (#CONTAINER + 1))
    return ask_cluster(trial, "get", POD:format(CONTAINER:rep(count, ",")), "return #got.spec.containers == " .. count)
  end },
  { "A reply from the API server", "64 MiB for a list", shape = "of text", refusal = "64 MiB", margin = 0.01,
    try = function(trial, size)
    return pod_list(trial, size, POD:format('"@' .. ("x"):rep(math.floor(MIB / 4)) .. '"'))
  end },
  { "A reply from the API server", "64 MiB for a list", shape = "of pods", refusal = "64 MiB", margin = 0.05,
    try = function(trial, size)
    return pod_list(trial, size, POD:format(CONTAINER))
  end },
  { "A reply from the API server", "Levels past 150", refusal = "null", try = function(trial, levels)
    local judge = ("for _ = 2, %d do got = got.a end return type(got) == 'table', 'null'"):format(levels)
    return ask_cluster(trial, "get", ('{"a":'):rep(levels) .. "1" .. ("}"):rep(levels), judge)
  end },
  { "A request for probes or metrics", "32 KiB", refusal = "400", margin = 0.01, try = function(trial, size)
    return probe(trial, { size = size })
  end },
  { "A request for probes or metrics", "32 KiB", shape = "no body", refusal = "413", try = function(trial, size)
    return probe(trial, { body = size - 32 * inputs.KIB })
  end },
  { "A request for probes or metrics", "5 s", refusal = "closed", margin = 0.1, try = function(trial, seconds)
    return probe(trial, { pause = seconds })
  end },
  { "A request for probes or metrics", "128 connections", refusal = "closed", try = function(trial, count)
    return probe(trial, { idle = count - 1 })
  end },
  { "Events for one object", "A burst of 100", refusal = "100 were sent", try = function(trial, count)
    return record(trial, count, "a message")
  end },
  { "Events for one object", "one in 5 minutes", refusal = "100 were sent", margin = 0.05,
    try = function(trial, seconds)
    return record(trial, 100, "a message", 300 * 300 / seconds) -- above the limit is a higher rate
  end },
  { "A value in the log", "16 KiB", refusal = "cut to the limit", try = function(trial, size)
    trial:call(function(host, text)
      host.run(function(rt)
        rt.log.info("a message", { value = text })
      end)
    end, ("x"):rep(size))
    return inputs.kept(trial.log:match('value="?(x+)'), ("x"):rep(size), 16 * inputs.KIB)
  end },
}
