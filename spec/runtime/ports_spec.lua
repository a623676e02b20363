local files = require("spec.support.files")
local json = require("spec.support.json")
local process = require("spec.support.process")
local shell = require("spec.support.shell")

local BINARY = arg[-1]:gsub("spec%-host$", "itz-deployer")
local KUBECONFIG = [[
current-context: c
contexts: [{name: c, context: {cluster: k}}]
clusters: [{name: k, cluster: {server: "https://%s"}}]
]]
-- Each client is a function of Python. `status` gives a reply's code, or 0 if the connection just ends.
local CLIENT = [[
import json, select, socket, ssl, sys, time
port, tls = int(sys.argv[1]), sys.argv[2] == "tls"
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
GET = b"GET %%s HTTP/1.1\r\n" %% (b"/metrics" if tls else b"/healthz")
def bare(): return socket.create_connection(("127.0.0.1", port), timeout=60)
def connect(): return context.wrap_socket(bare()) if tls else bare()
def reply(peer):
    try: return b"".join(iter(lambda: peer.recv(65536), b""))
    except (ConnectionError, ssl.SSLError): return b""
def status(peer): return int(reply(peer)[9:12] or 0)
def send(request):
    peer = connect()
    try: peer.sendall(request)
    except (ConnectionError, ssl.SSLError): pass
    return peer
def ask(request): return status(send(request))
def until_cut(peer, piece, pause=0):
    try:
        while True: peer.sendall(piece), time.sleep(pause)
    except (ConnectionError, ssl.SSLError): return "cut"
%s
]]

describe("the operator's own ports", function()
  local operator, ports, slow_clients, api_address

  local function client(name, script)
    local scheme = name == "metrics" and "tls" or "plain"
    return { "python3", "-c", CLIENT:format(script), ports[name], scheme }
  end

  local function start(wrapper)
    api_address = process.free_address()
    local argv = shell.words(wrapper, {
      BINARY,
      "--kubeconfig=" .. files.temp_file(KUBECONFIG:format(api_address)),
      "--health-probe-bind-address=127.0.0.1:0",
      "--metrics-bind-address=127.0.0.1:0",
    })
    local started = process.start(argv, { env = { no_proxy = "*" } })
    ports = {}
    for _, name in ipairs({ "probes", "metrics" }) do
      ports[name] = started:wait_for_log("serving " .. name .. '" port=(%d+)')
    end
    return started
  end

  -- These take 5 s, so they have an operator of their own, and run beside the other cases.
  lazy_setup(function()
    slow_clients = { operator = start({}) }
    for _, name in ipairs({ "probes", "metrics" }) do
      local script = "silent = bare(); print(until_cut(send(GET), b'a', 0.1), status(silent))"
      table.insert(slow_clients, process.start(client(name, script)))
    end
    operator = start({ "prlimit", "--nofile=400" })
  end)
  lazy_teardown(function()
    assert.equal(0, operator:stop(), operator:log())
    assert.equal(0, slow_clients.operator:stop(), slow_clients.operator:log())
  end)

  for name, served in pairs({ probes = 200, metrics = 401 }) do
    local function run(script)
      return json.decode(shell.run(client(name, script)))
    end

    it("for " .. name .. " refuse what is too large or no request", function()
      -- A close with input unread is a reset, in which the reply can be lost.
      local oversized = run([[print(json.dumps([ask(request) or 400 for request in (
        GET + b"A: " + b"a" * 33000 + b"\r\n\r\n", GET + b"A: a\r\n" * 9000 + b"\r\n", b"a" * 100000
      )]))]])
      assert.same({ 400, 400, 400 }, oversized)
      local statuses = run([[print(json.dumps([ask(request) for request in (
        GET + b"A: " + b"a" * 32000 + b"\r\n\r\n",
        GET + b"content-length: 1000000000000\r\n\r\n",
        GET + b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n",
        b"POST / HTTP/1.1\r\n\r\n",
        b"\0\xff\n\n",
        GET.replace(b" HTTP", b"?verbose HTTP").replace(b"\r", b"") + b"Content-Length: 0\n\n",
        b"GET /other HTTP/1.0\r\n\r\n",
      )]))]])
      assert.same({ served, 413, 413, 501, 400, served, 404 }, statuses)
    end)

    it("for " .. name .. " answer HEAD with no body, and one request of a flood", function()
      local head, flood = table.unpack(run([[print(json.dumps([
        reply(send(GET.replace(b"GET", b"HEAD") + b"\r\n")).decode(), until_cut(connect(), (GET + b"\r\n") * 1000)
      ]))]]))
      assert.matches("^HTTP/1.1 " .. served .. ".*\r\n\r\n$", head)
      assert.equal("cut", flood)
    end)

    it("for " .. name .. " keep 128 connections, so that a crowd of idle ones keeps nobody out", function()
      local script = 'crowd = [bare() for _ in range(500)]; print([ask(GET + b"\\r\\n"), status(crowd[372])])'
      assert.same({ served, 0 }, run(script))
    end)
  end

  it("review 16 tokens at a time, and outlive clients that leave meanwhile", function()
    local script = [[
silent_api = socket.create_server(("127.0.0.1", %s), backlog=200)
from concurrent.futures import ThreadPoolExecutor
peers = list(ThreadPoolExecutor(17).map(lambda _: connect(), range(17)))
for number, peer in enumerate(peers): peer.sendall(GET + b"Authorization: Bearer t%%d\r\n\r\n" %% number)
for peer in peers: peer.setblocking(False)
def answer(peer):
    try: return peer.recv(12)[9:].decode()
    except ssl.SSLWantReadError: return ""
answers = []
while not any(answers): answers = select.select(peers, [], []) and [answer(peer) for peer in peers]
print(max(answers), answers.count(""))]]
    assert.equal("500 16", shell.run(client("metrics", script:format(api_address:match("%d+$")))))
  end)

  it("wait for a descriptor when there is none", function()
    shell.run({ "prlimit", "--pid", operator.pid, "--nofile=40:400" })
    local script = [[
crowd, last = [bare() for _ in range(60)], send(GET + b"\r\n")
for peer in crowd: peer.close()
print(status(last))]]
    assert.equal("200", shell.run(client("probes", script)))
    assert.not_matches("accept", operator:log())
    shell.run({ "prlimit", "--pid", operator.pid, "--nofile=400" })
  end)

  it("cut a client that is silent, or never finishes however steadily it sends", function()
    for _, slow in ipairs(slow_clients) do
      assert.equal(0, slow:wait(), slow:log())
      assert.equal("cut 0\n", slow:log())
    end
  end)
end)
