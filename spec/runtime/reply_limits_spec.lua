local files = require("spec.support.files")
local host = require("host")
local process = require("spec.support.process")
local support = require("spec.runtime.support")

local fails, fails_for_now = support.fails, support.fails_for_now
local kube, http = support.waiting(support.rt.kube), support.waiting(support.rt.http)

-- It answers discovery. Every other reply starts as the last key that is in the path says, and has over 70 MB.
local HUGE = [[
import http.server
OK = b"HTTP/1.1 200 OK\r\n\r\n"
WHOLE = {"/api/v1 ": b'{"resources":[{"name":"pods","kind":"Pod","namespaced":true}]}',
         "/watched/pods?limit": b'{"metadata":{"resourceVersion":"1"},"items":[]}',
         "/small/": b'{"metadata":{},"items":[%s]}' % b",".join([b'{"metadata":{"name":"a"},"a":[%s{}]}' % (b"{}," * 999)] * 1000)}
HUGE = {"/": (OK + b'{"items":[{"a":"', b"x"),
           "/headers": (OK[:-2], b"Name: value\r\n"),
           "/shell/": (OK + b'{"a":"', b"x"),
           "/many/": (OK + b'{"items":[', b'{"metadata":{"name":"a"},"a":"%s"},' % (b"x" * 60000))}
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if "/refused/" in self.path:
            return self.wfile.write(b'HTTP/1.1 400 No\r\n\r\n{"kind":"Status","message":"read","a":[%s{}]}' % (b"{}," * 100000))
        for key, body in WHOLE.items():
            if key in self.requestline: return self.wfile.write(OK + body)
        start, piece = [reply for key, reply in HUGE.items() if key in self.path][-1]
        try:
            self.wfile.write(start)
            for _ in range(1200): self.wfile.write(piece * (65536 // len(piece)))
            self.wfile.write(b'{"metadata":{"name":"z"}}],"metadata":{}}')
        except ConnectionError: pass
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print("http://127.0.0.1:%d" % server.server_port, flush=True)
server.serve_forever()
]]
local KUBECONFIG = [[
current-context: c
contexts: [{name: c, context: {cluster: k}}]
clusters: [{name: k, cluster: {server: "%s"}}]
]]

describe("a huge reply is refused", function()
  local server, url, restore_proxies

  local function pods(namespace, name)
    return { apiVersion = "v1", kind = "Pod", namespace = namespace, name = name }
  end

  lazy_setup(function()
    server, restore_proxies = process.start({ "python3", "-c", HUGE }), support.without_proxies()
    url = server:wait_for_log("(http://%S+)\n")
    support.ok(host.connect(files.temp_file(KUBECONFIG:format(url))))
  end)
  lazy_teardown(function()
    host.reset()
    host.log_to()
    restore_proxies()
    server:stop()
  end)

  it("in its headers", function()
    assert.matches("headers are larger", fails("TooLarge", http.request({ url = url .. "/headers" })).message)
  end)

  it("at 64 MiB, however much policy asks for", function()
    assert.matches("67108864", fails("TooLarge", http.request({ url = url, size_limit = 2 ^ 40 })).message)
  end)

  it("at 16 MiB as an object, as one item of a list, and as a log", function()
    assert.matches("16777216", fails("TooLarge", kube.get(pods("n", "a"))).message)
    assert.matches("16777216", fails("TooLarge", kube.list(pods("n"))).message)
    assert.matches("16777216", fails("TooLarge", kube.logs({ namespace = "n", name = "a" })).message)
  end)

  it("around the items of a list", function()
    fails_for_now("BadReply", kube.list(pods("shell")))
  end)

  it("at 64 MiB as a list of sound items, of which any amount may pass however fast it comes", function()
    local names = { apiVersion = "v1", kind = "Pod", namespace = "many", keep = { "metadata.name" } }
    assert.equal(1201, #support.ok(kube.list(names)))
    assert.matches("64 MiB", fails("TooLarge", kube.list(pods("many"))).message)
  end)

  it("as a list of 3 MB whose tables would take over 64 MiB, before the sandbox's memory is used up", function()
    assert.matches("64 MiB", fails("TooLarge", kube.list(pods("small"))).message)
  end)

  it("as the body of a refusal, of which no tree is built", function()
    assert.matches("answered HTTP 400", select(2, kube.get(pods("refused", "a"))).message)
  end)

  it("as a line of a watch", function()
    local log = support.capture_log()
    support.ok(host.control({ { name = "huge", watch = pods("watched"), reconcile = function() end } }))
    support.await("the refusal", function()
      return log():find("a watch failed and will be retried.*larger than 16777216 bytes")
    end)
  end)
end)
