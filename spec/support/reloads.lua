---Ways to change a site's policy under a running operator.
local cluster = require("spec.support.cluster")
local files = require("spec.support.files")
local shell = require("spec.support.shell")

local M = {}

local generation = 0

---Lays a folder out, or updates it, in the steps that the kubelet takes for a mounted ConfigMap.
---@param folder string
---@param contents table<string, string>
function M.mount(folder, contents)
  generation = generation + 1
  local version = "..2026_01_01_00_00_00." .. generation
  for name, text in pairs(contents) do
    files.write(("%s/%s/%s"):format(folder, version, name), text)
  end
  local script = [[
    old=$(readlink ..data || true)
    ln -s "$1" ..data_tmp && mv -T ..data_tmp ..data
    for name in $(ls ..data/); do [ -L "$name" ] || ln -s "..data/$name" "$name"; done
    for name in *; do [ -e "$name" ] || rm "$name"; done
    [ -z "$old" ] || rm -r "$old"
  ]]
  shell.run({ "sh", "-ec", script, "sh", version }, { cwd = folder })
end

-- It counts loads, not edits, since the operator skips a version that is already old.
local EDITOR = [[
import http.client, json, os, ssl, sys, uuid
server, ca, path, log_file, times = sys.argv[1:]
api = http.client.HTTPSConnection(server, context=ssl.create_default_context(cafile=ca))
headers = {"Authorization": "Bearer " + os.environ["TOKEN"], "Content-Type": "application/merge-patch+json"}
log = open(log_file)
log.seek(0, os.SEEK_END)
left = int(times)
while left > 0:
    source = "return { admit = function() return { warn = '%s' } end }" % uuid.uuid4()
    api.request("PATCH", path, json.dumps({"data": {"site.lua": source}}), headers)
    reply = api.getresponse()
    assert reply.read() and reply.status == 200, reply.status
    left -= log.read().count("policy loaded")
]]

---Edits the ConfigMap of policies until the operator has reloaded so many times.
---@param site spec.Site
---@param times integer
function M.repeatedly(site, times)
  local path = ("/api/v1/namespaces/%s/configmaps/itz-deployer-policies"):format(site.operator_namespace)
  local server, log_file = cluster.server():match("//(.*)"), site.operator.process.log_file
  shell.run(
    { "python3", "-c", EDITOR, server, cluster.ca_file(), path, log_file, times },
    { env = { TOKEN = cluster.admin_token() }, timeout = 120 + times }
  )
end

return M
