---The throwaway cluster that the specs run in: its address, and ways to sign in to it.
local files = require("spec.support.files")
local json = require("spec.support.json")
local shell = require("spec.support.shell")

local M = { RUNNER_IMAGE = "localhost/ansible-runner:test" }

---Raises outside a throwaway cluster, so that no spec can reach the user's own.
local function state_file(name)
  return assert(os.getenv("DEPLOYER_CLUSTER"), "no cluster: run under tools/with-cluster") .. "/" .. name
end

---@return string path
function M.admin_kubeconfig()
  return state_file("kubeconfig")
end

---@return string url
function M.server()
  return assert(files.read(M.admin_kubeconfig())):match('server: "(.-)"')
end

---@return string path
function M.ca_file()
  return state_file("tls.crt")
end

---@return string
function M.admin_token()
  return assert(files.read(state_file("tokens.csv"))):match("^[^,]+")
end

---Every request of the users in the group `audited`, oldest first.
---@return { verb: string, requestURI: string, user: table }[]
function M.audit_log()
  local events = {}
  for line in (files.read(state_file("audit.log")) or ""):gmatch("[^\n]+") do
    events[#events + 1] = json.decode(line)
  end
  return events
end

---@param user string
---@param group? string such as "system:masters"
---@return string certificate_file
---@return string key_file
function M.client_certificate(user, group)
  local dir = files.temp_dir()
  local certificate, key = dir .. "/client.crt", dir .. "/client.key"
  shell.run(
    shell.words(
      { "openssl", "req", "-x509", "-config", "/dev/null", "-days", "1", "-out", certificate, "-keyout", key },
      { "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-addext", "extendedKeyUsage=clientAuth" },
      { "-subj", "/CN=" .. user .. (group and "/O=" .. group or "") },
      { "-CA", state_file("client-ca.crt"), "-CAkey", state_file("client-ca.key") }
    )
  )
  return certificate, key
end

---Writes a kubeconfig. `user` and `cluster` replace those entries; the defaults are the administrator and this cluster.
---@param options? { user?: table, cluster?: table, namespace?: string }
---@return string path
function M.kubeconfig(options)
  options = options or {}
  local cluster = options.cluster or { server = M.server(), ["certificate-authority"] = M.ca_file() }
  local config = {
    apiVersion = "v1",
    kind = "Config",
    clusters = { { name = "spec", cluster = cluster } },
    users = { { name = "spec", user = json.object(options.user or { token = M.admin_token() }) } },
    contexts = { { name = "spec", context = { cluster = "spec", user = "spec", namespace = options.namespace } } },
    ["current-context"] = "spec",
  }
  return files.temp_file(json.encode(config), "kubeconfig")
end

return M
