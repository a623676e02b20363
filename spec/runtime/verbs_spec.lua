-- The verbs that need no cluster, their help, and completion.
local files = require("spec.support.files")
local rt = require("deployer.native").rt
local shell = require("spec.support.shell")

local BINARY = arg[-1]:gsub("spec%-host$", "itz-deployer")
local OFFLINE = { env = { KUBECONFIG = "/nonexistent" } }

local function run(...)
  return shell.try({ BINARY, ... }, OFFLINE)
end

describe("help", function()
  it("has an example for each verb, and each verb has its module", function()
    local count = 0
    for verb in run("--help").stdout:match("Verbs:\n(.-)\n\n"):gmatch("%f[^\n\0]  (%l+)") do
      assert.matches("Example:\n  itz%-deployer " .. verb, run("help", verb).stdout)
      assert.is_string(files.read("scripts/commands/" .. verb .. ".lua"))
      count = count + 1
    end
    assert.is_true(count >= 12, count)
  end)

  for culprit, words in pairs({
    ['there is no verb "folow"'] = { "folow", "shop" },
    ["logs needs a NAME"] = { "logs", "-f" },
    ["--all-namespaces is not for rerun"] = { "rerun", "shop", "-A" },
    ["--repo is not for the operator"] = { "--repo", "." },
    ['unexpected argument "b"'] = { "history", "a", "b" },
    ["check needs --policy-dir"] = { "check" },
  }) do
    it("is offered for " .. table.concat(words, " "), function()
      local result = run(table.unpack(words))
      assert.equal(2, result.status)
      assert.matches(culprit, result.stderr, 1, true)
    end)
  end
end)

describe("completion in bash", function()
  local function offered(...)
    local script =
      [[source <("$0" completion bash); COMP_WORDS=("$0" "$@") COMP_CWORD=$#; _itz_deployer; echo "${COMPREPLY[*]}"]]
    return shell.run({ "bash", "-c", script, BINARY, ... }, OFFLINE)
  end

  it("offers verbs, their flags and shells, and no name without a cluster", function()
    assert.equal("list logs", offered("l"))
    assert.equal("--follow", offered("logs", "shop", "--f"))
    assert.equal("--field-selector", offered("list", "--f"))
    assert.equal("zsh", offered("completion", "z"))
    assert.equal("", offered("follow", ""))
    assert.equal("", offered("-n", "l"))
  end)
end)

describe("itz-deployer new", function()
  it("starts a policy that loads and whose spec passes, and never overwrites", function()
    local folder = files.temp_dir() .. "/our policy/v1"
    assert.equal(0, run("new", folder).status)
    assert.matches("site.lua: +admit", run("check", "--policy-dir", folder).stdout)
    assert.matches("2 successes / 0 failures", shell.run({ "build/itz-deployer-test", folder }))
    local libraries = rt.json.decode(files.read(folder .. "/.luarc.json"))["workspace.library"]
    assert.is_string(files.read(libraries[1] .. "/types/policy.lua"))

    files.write(folder .. "/site.lua", "return {}")
    local again = run("new", folder)
    assert.same({ 1, "return {}" }, { again.status, files.read(folder .. "/site.lua") })
    assert.matches("already", again.stderr)
  end)
end)

describe("itz-deployer pack", function()
  it("takes subfolders and any bytes exactly, and leaves specs and hidden files out", function()
    local policy = {
      ["site.lua"] = 'return require("site.rules")\r\n',
      ["site/rules.lua"] = "return {}",
      ["site/notes.txt"] = "\239\187\191 yes: \t\n\n",
      ["site/logo.bin"] = "\255\0",
      ["site_spec.lua"] = "describe()",
      [".luarc.json"] = "{}",
      ["site.lua~"] = "return {}",
    }
    local result = run("pack", files.temp_dir(policy), "-n", "ops")
    assert.same({
      apiVersion = "v1",
      kind = "ConfigMap",
      metadata = { name = "itz-deployer-policies", namespace = "ops" },
      data = {
        ["site.lua"] = policy["site.lua"],
        ["site.rules.lua"] = "return {}",
        ["site.notes.txt"] = policy["site/notes.txt"],
      },
      binaryData = { ["site.logo.bin"] = "/wA=" },
    }, rt.yaml.objects(result.stdout)[1])
    assert.equal("Packed site.lua, site.notes.txt, site.rules.lua, site.logo.bin\n", result.stderr)
  end)

  it("packs the Vault example's provider, and not its spec", function()
    local data = rt.yaml.objects(run("pack", "examples/policies/vault").stdout)[1].data
    assert.same({ ["credentials.vault.lua"] = files.read("examples/policies/vault/credentials/vault.lua") }, data)
  end)

  for words, policy in pairs({
    ["site.lua:1"] = { ["site.lua"] = "return { admitt = print }" },
    ["has no policy"] = { ["site_spec.lua"] = "" },
    ["cannot be a ConfigMap's key"] = { ["read me.txt"] = "a" },
    ["holds 1 MiB"] = { ["a.txt"] = ("a"):rep(600000), ["b.txt"] = ("b"):rep(600000) },
  }) do
    it("prints nothing where it says: " .. words, function()
      local result = run("pack", files.temp_dir(policy))
      assert.same({ 1, "" }, { result.status, result.stdout })
      assert.matches(words, result.stderr, 1, true)
    end)
  end
end)

it("tools/fit-cluster leaves selectableFields out only for a cluster that would refuse them", function()
  local crd = files.read("deploy/crds/techzone.techzone.ibm.com_deployments.yaml")
  for minor, expected in pairs({ ["29+"] = false, ["34"] = true }) do
    local bin = files.temp_dir({ kubectl = ('#!/bin/sh\necho \'  "minor": "%s",\'\n'):format(minor) })
    shell.run({ "chmod", "+x", bin .. "/kubectl" })
    local fitted = shell.run({ "tools/fit-cluster" }, { stdin = crd, env = { PATH = bin .. ":" .. os.getenv("PATH") } })
    local version = rt.yaml.objects(fitted)[1].spec.versions[1]
    assert.same({ expected, "Phase" }, { version.selectableFields ~= nil, version.additionalPrinterColumns[1].name })
  end
end)
