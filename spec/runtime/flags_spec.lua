local files = require("spec.support.files")
local shell = require("spec.support.shell")

local BINARY = arg[-1]:gsub("spec%-host$", "itz-deployer")

local function run(...)
  return shell.try({ BINARY, ... }, { env = { KUBECONFIG = files.temp_file("") } })
end

describe("the command line", function()
  it("takes every flag of the Go operator, and lists it", function()
    local flags = {
      "--metrics-bind-address=:8443",
      "--metrics-secure=false",
      "--metrics-cert-path=certs",
      "--metrics-cert-name=a.crt",
      "--metrics-cert-key=a.key",
      "--webhook-cert-path=certs",
      "--webhook-cert-name=a.crt",
      "--webhook-cert-key=a.key",
      "--health-probe-bind-address=0",
      "--leader-elect",
      "--enable-http2",
      "--kubeconfig=config",
      "--zap-devel",
      "--zap-encoder=json",
      "--zap-log-level=2",
      "--zap-stacktrace-level=panic",
      "--zap-time-encoding=iso8601",
    }
    local result = run("--help", table.unpack(flags))
    assert.equal(0, result.status, result.stderr)
    for _, flag in ipairs(flags) do
      assert.matches(flag:match("^[^=]+") .. " ", result.stdout, 1, true)
    end
  end)

  it("takes one dash or two, and a value after = or on its own", function()
    for _, words in ipairs({ { "-kubeconfig=no/such" }, { "-kubeconfig", "no/such" }, { "--kubeconfig", "no/such" } }) do
      local result = run(table.unpack(words))
      assert.equal(1, result.status)
      assert.matches('level=error msg="cannot open no/such', result.stderr)
    end
  end)

  it("logs JSON when asked", function()
    assert.matches('^{"ts":"[^"]+","level":"error","msg":"no kubeconfig', run("--zap-encoder", "json").stderr)
  end)

  it("prints its version", function()
    assert.matches("^itz%-deployer %d+%.%d+%.%d+\n$", run("-version=T").stdout)
  end)

  for culprit, words in pairs({
    ["--nonsense"] = { "--nonsense" },
    ["needs a value"] = { "--namespace" },
    ['"true"'] = { "--leader-elect", "true" },
    ['"yes"'] = { "--leader-elect=yes" },
    ['"0"'] = { "--max-concurrent-reconciles=0" },
    ['"5x"'] = { "--max-concurrent-reconciles=5x" },
    ['"" is no value'] = { "--watch-namespaces=" },
    ["no value for --policy-dir"] = { "--policy-dir=" },
    ['"a,,b"'] = { "--watch-namespaces=a,,b" },
    ['"team-.*"'] = { "--watch-namespaces=team-.*" },
    ['"-a"'] = { "--watch-namespaces=-a" },
    ['"xml"'] = { "--zap-encoder=xml" },
    ['"loud"'] = { "--zap-log-level=loud" },
  }) do
    it("refuses " .. table.concat(words, " "), function()
      local result = run(table.unpack(words))
      assert.equal(2, result.status)
      assert.matches(culprit, result.stderr, 1, true)
    end)
  end
end)
