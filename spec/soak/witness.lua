---What the API server says has happened in a namespace, from watches that go around the operator and the relay.
local cluster = require("spec.support.cluster")
local process = require("spec.support.process")
local rt = require("deployer.native").rt

local Witness = {}
Witness.__index = Witness

local PATHS = {
  "/apis/techzone.techzone.ibm.com/v1alpha1/namespaces/%s/deployments",
  "/apis/tekton.dev/v1/namespaces/%s/pipelineruns",
  "/apis/batch/v1/namespaces/%s/jobs",
  "/api/v1/namespaces/%s/pods",
  -- These are only searched for secrets.
  "/api/v1/namespaces/%s/configmaps",
  "/api/v1/namespaces/%s/events",
  "/apis/console.openshift.io/v1/consolenotifications",
}

function Witness.start(namespace)
  local argv = { "python3", "spec/soak/witness.py" }
  for _, path in ipairs(PATHS) do
    table.insert(argv, path:format(namespace))
  end
  local env = { SERVER = cluster.server(), CA_FILE = cluster.ca_file(), TOKEN = cluster.admin_token() }
  local watcher = process.start(argv, { env = env })
  local journal = assert(io.open(watcher.log_file, "a+"))
  return setmetatable({ process = watcher, file = watcher.log_file, journal = journal, rest = "" }, Witness)
end

---Calls `listeners[resource](object, change)` for all that is new. `change` is a watch event's type, or "LISTED".
function Witness:read(listeners)
  local text, start = self.rest .. self.journal:read("a"), 1
  for stop in text:gmatch("\n()") do
    local line = text:sub(start, stop - 1)
    local resource, event = line:match("^(%l+) ({.*)")
    assert(resource, "the witness failed: " .. line)
    if listeners[resource] then
      event = rt.json.decode(event)
      listeners[resource](event.object, event.type)
    end
    start = stop
  end
  self.rest = text:sub(start)
end

function Witness:stop()
  self.process:stop()
  self.journal:close()
end

return Witness
