---services.release on the real primitives, for a Deployment whose gitSecret needs no cluster.
local files = require("spec.support.files")
local host = require("host")
local support = require("spec.runtime.support")

local function require_policy(...)
  local path, loaded = package.path, {}
  package.path = "scripts/?.lua;scripts/?/init.lua;" .. path
  rawset(_G, "modules", function()
    return {}
  end)
  for index, name in ipairs({ ... }) do
    loaded[index] = require(name)
  end
  package.path = path
  rawset(_G, "modules", nil)
  return table.unpack(loaded)
end

local Release, settings, tables = require_policy("services.release", "services.settings", "lib.tables")

local M = {}

---Opens a release, and calls one of its methods.
---@param reader { url: string, token: string, ca_file: string, release: string? }
---@param method "read"|"list"|"checkouts"
---@param path? string
function M.ask(reader, method, path)
  local data = {}
  for key, value in pairs({ token = reader.token, ["ca.crt"] = files.read(reader.ca_file) }) do
    data[key] = support.rt.hash.base64(value)
  end
  local function get()
    return { metadata = { name = "git" }, data = data }
  end
  local kube = {
    as = function()
      return { get = get }
    end,
  }
  local spec = { repoURL = reader.url, release = reader.release or "main", gitSecret = "git" }
  return host.run(function(rt)
    local current = settings.parse({ gitHosts = "127.0.0.1" }, "1")
    local release, failure =
      Release.of(tables.merge(rt, { kube = kube }), current, { metadata = { namespace = "team" }, spec = spec })
    if not release then
      return nil, failure
    end
    return release[method](release, path, "the path")
  end)
end

return M
