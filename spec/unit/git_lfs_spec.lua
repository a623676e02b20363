-- What an LFS server may do by the batch API's specification. spec/runtime/git_lfs_spec.lua has a real one.
local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")
local tables = require("scripts.lib.tables")

local HOST, STORE, TOKEN = "https://git.example.test", "https://store.example.test", "site-t0ken"
local LFS = HOST .. "/org/app.git/info/lfs"
local CONTENT = manifests.document("ConfigMap", "db")

local world

local function pointer_to(content)
  local form = "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n"
  return form:format(world.rt.hash.sha256(content), #content)
end

local function offer(download, server)
  world:route((server or LFS) .. "/objects/batch", { json = { objects = { { actions = { download = download } } } } })
end

---The release has k8s/db.yaml in LFS, and the server names a store that has it.
local function start(files, settings)
  settings = tables.merge({ gitBaseURL = HOST .. "/org", gitSecret = "git" }, settings)
  world = manifests.world({}, { settings = settings })
  local metadata = { namespace = world.namespace, name = "git" }
  world:apply({ apiVersion = "v1", kind = "Secret", metadata = metadata, stringData = { token = TOKEN } })
  world:repository("org/app", { v1 = tables.merge({ ["k8s/db.yaml"] = pointer_to(CONTENT) }, files) })
  offer({ href = STORE .. "/db?signature=s1gned" })
  world:route(STORE, { body = CONTENT })
end

local function deploy(spec, metadata)
  return manifests.deploy(world, spec, metadata).status
end

---For each request, its URL and what it had for a credential.
local function requests()
  local seen, basic = {}, "Basic " .. world.rt.hash.base64("x-oauth-basic:" .. TOKEN)
  for index, request in ipairs(world.requests) do
    local authorization = request.headers.authorization
    seen[index] = { request.url, authorization == basic and "token" or authorization }
  end
  return seen
end

describe("a file in LFS", function()
  it("is fetched once, with the token for the Git server alone", function()
    start()
    assert.equal("Succeeded", deploy().phase)
    assert.same({ true }, manifests.exist(world, "db"))
    assert.same({ { LFS .. "/objects/batch", "token" }, { STORE .. "/db?signature=s1gned" } }, requests())
  end)

  it("gives its values as the parameters, also from a pointer with CRLF and a byte order mark", function()
    start()
    local files = { ["p.yaml"] = "\239\187\191" .. pointer_to("name: filled"):gsub("\n", "\r\n") }
    files["k8s/a.yaml"] = manifests.document("ConfigMap", '"${name}"')
    world:repository("org/app", { v1 = files })
    world:route(STORE, { body = "name: filled" })
    deploy({ parameters = "p.yaml" })
    assert.same({ true }, manifests.exist(world, "filled"))
  end)

  it("is asked for with the server's headers, which a redirect to another server does not get", function()
    start()
    offer({ href = LFS .. "/objects/db", header = { authorization = "Bearer short-lived" } })
    world:route(LFS .. "/objects/db", { status = 302, headers = { Location = "/moved" } })
    world:route(HOST .. "/moved", { status = 307, headers = { Location = STORE .. "/db" } })
    assert.equal("Succeeded", deploy().phase)
    assert.same(
      { { LFS .. "/objects/db", "Bearer short-lived" }, { HOST .. "/moved", "Bearer short-lived" }, { STORE .. "/db" } },
      { table.unpack(requests(), 2) }
    )
  end)

  it("comes from the server in .lfsconfig, which gets the token only as a submodule would", function()
    for server, credential in pairs({
      [HOST .. "/org/big"] = "token",
      [HOST .. "/finance/big"] = false,
      [STORE .. "/big"] = false,
    }) do
      start(
        { [".lfsconfig"] = "[lfs]\r\nurl = " .. server },
        { gitHosts = "*.example.test", credentialNamespaces = "team" }
      )
      offer({ href = STORE .. "/db" }, server)
      world:allow("team", "pipeline")
      assert.equal("Succeeded", deploy(nil, { namespace = "team" }).phase)
      assert.same({ server .. "/objects/batch", credential or nil }, requests()[1])
    end
  end)

  local function storing(reply)
    return function()
      start()
      world:route(STORE, reply)
    end
  end
  local function with_files(files)
    return function()
      start(files)
    end
  end
  for name, case in pairs({
    ["other bytes"] = { "size and SHA-256", storing({ body = CONTENT:gsub("db", "xx") }) },
    ["far more bytes"] = { "size and SHA-256", storing({ body = CONTENT:rep(10000) }) },
    ["a refusal"] = { "HTTP 403", storing({ status = 403 }) },
    ["a redirect to HTTP"] = {
      "no plain HTTPS URL",
      storing({ status = 302, headers = { Location = "http://store.example.test/db" } }),
    },
    ["endless redirects"] = { "redirects too often", storing({ status = 302, headers = { Location = "/db" } }) },
    ["a server outside gitHosts"] = {
      "not among the hosts",
      with_files({ [".lfsconfig"] = "[lfs]\nurl = " .. STORE .. "/lfs" }),
    },
    ["half a pointer"] = {
      "pointer is damaged",
      with_files({ ["k8s/db.yaml"] = "version https://git-lfs.github.com/spec/v1\n" }),
    },
  }) do
    it("fails by name for " .. name, function()
      case[2]()
      local status = deploy()
      assert.equal("Failed", status.phase)
      assert.matches("8s/db.yaml, in the Git LFS of app at v1", status.message, 1, true)
      assert.matches(case[1], status.message, 1, true)
      assert.not_matches("s1gned", world.rt.json.encode(status))
      assert.same({ false, false }, manifests.exist(world, "db", "xx"))
    end)
  end

  for name, reply in pairs({
    ["an outage"] = { status = 503 },
    ["a rate limit"] = { status = 403, headers = { ["Retry-After"] = 5 } },
    ["a web page"] = { body = "<html>" },
    ["a reply of another shape"] = { json = { objects = { { actions = { download = { href = 1 } } } } } },
  }) do
    it("is asked for again after " .. name, function()
      start()
      world:route(LFS, reply)
      assert.equal("Pending", deploy().phase)
      offer({ href = STORE .. "/db" })
      world:advance(60)
      assert.equal("Succeeded", helpers.status(world).phase)
    end)
  end
end)
