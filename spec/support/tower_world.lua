---A mock cluster with the tower.ansible.com kinds, whose HTTP requests reach the AWX stand-in.
local Awx = require("spec.support.standins.awx")
local helpers = require("spec.support.world")
local connect = require("spec.support.line_client")
local json = require("spec.support.json")
local mock = require("deployer.mock")

local Tower = { API_VERSION = "tower.ansible.com/v1alpha1", HOST = "https://awx.example.test" }
Tower.OTHER_HOST = "https://other.example.test" -- it reaches the same stand-in
Tower.__index = Tower

local DEFAULTS = {
  token = Awx.TOKEN,
  sync_seconds = 0,
  sync_status = "successful",
  deletion_seconds = 0,
  gateway = false,
  local_resource_management = true,
  max_page_size = 200,
  playbooks = false,
}

local shared -- starting the stand-in takes longer than most specs

local function stand_in()
  local awx = Awx.start({ tls = false })
  local send, disconnect = connect("http://127.0.0.1:" .. awx.port)
  function awx.control(_, method, name, arguments)
    local reply = send({ method = method, path = "/_control/" .. name, body = json.encode(arguments or {}) })
    assert(reply.status < 300, reply.body)
    return json.decode(reply.body)
  end
  return { awx = awx, send = send, disconnect = disconnect }
end

local function reset(awx)
  awx:clear_faults()
  awx:set(DEFAULTS)
  awx:call("DELETE", "config/")
  for _ = 1, 3 do -- some go only after others
    for endpoint, objects in pairs(awx:dump().objects) do
      for _, object in ipairs(objects) do
        if endpoint == "projects" then
          awx:end_sync(object.id)
        elseif endpoint == "jobs" then
          awx:set_job(object.id, { status = "successful", event_processing_finished = true })
        end
        pcall(awx.call, awx, "DELETE", ("%s/%d/"):format(endpoint, object.id))
      end
    end
  end
end

---With an empty AWX, in which syncs and deletions take no time.
---@param settings? table the stand-in's
function Tower.start(settings)
  shared = shared or stand_in()
  local self =
    setmetatable({ world = mock.new({ settings = { awxHosts = "*.example.test" } }), awx = shared.awx }, Tower)
  local world, send = self.world, shared.send
  reset(self.awx)
  self.awx:set(json.object(settings))
  for _, host in ipairs({ Tower.HOST, Tower.OTHER_HOST, Tower.HOST .. ":443" }) do
    world:route(host, function(sent)
      return send({ method = sent.method, path = sent.url:sub(#host + 1), headers = sent.headers, body = sent.body })
    end)
  end
  self:secret("awx", { host = Tower.HOST, token = Awx.TOKEN, verify_ssl = "false" })
  for _, entry in ipairs(world.require("reconcile.tower.kinds").all) do
    world:install({ apiVersion = Tower.API_VERSION, kind = entry.kind, plural = entry.plural, schemaless = true })
  end
  world:install({ apiVersion = "apps/v1", kind = "ControllerRevision", schemaless = true })
  local definition = world.require("reconcile.tower").watch
  world:install({ apiVersion = definition.apiVersion, kind = definition.kind, namespaced = false })
  world:apply({
    apiVersion = definition.apiVersion,
    kind = definition.kind,
    metadata = { name = definition.name, labels = { ["app.kubernetes.io/part-of"] = "itz-deployer" } },
  })
  return self
end

---Call it at the end of a spec file.
function Tower.stop()
  if shared then
    shared.disconnect()
    shared.awx:stop()
    shared = nil
  end
end

function Tower:secret(name, data, namespace)
  local metadata = { name = name, namespace = namespace }
  return self.world:apply({ apiVersion = "v1", kind = "Secret", metadata = metadata, stringData = data })
end

---Applies a resource, and settles.
---@param config table|string as a table or in YAML
---@param more? table `metadata`, `status`, and more of the `spec`
function Tower:apply(kind, name, config, more)
  more = more or {}
  local metadata, spec = more.metadata or {}, more.spec or {}
  metadata.name, spec.secret = name, spec.secret or "awx"
  spec[kind == "Module" and "parameters" or "config"] = type(config) == "string"
      and assert(self.world.rt.yaml.decode(config))[1]
    or config
  self.world:apply({
    apiVersion = Tower.API_VERSION,
    kind = kind,
    metadata = metadata,
    spec = spec,
    status = more.status,
  })
  self.world:settle()
  return self:get(kind, name, metadata.namespace)
end

function Tower:get(kind, name, namespace)
  local ref = { apiVersion = Tower.API_VERSION, kind = kind, name = name, namespace = namespace or "default" }
  return self.world.cluster:find(ref)
end

function Tower:delete(kind, name)
  self.world:delete(self:get(kind, name))
end

---@param name string after `tower.ansible.com/`
function Tower:annotate(kind, resource_name, name, value)
  local annotations = { ["tower.ansible.com/" .. name] = value or "true" }
  self.world:patch(self:get(kind, resource_name), { metadata = { annotations = annotations } })
end

---The writes that deleting a resource causes, within a minute.
function Tower:writes_of_deleting(kind, name)
  return self:writes(function()
    self:delete(kind, name)
    self.world:advance(60)
  end)
end

---The writes that applying a resource causes. The arguments are those of `apply`.
function Tower:writes_of(...)
  local arguments = { ... }
  return self:writes(function()
    self:apply(table.unpack(arguments))
  end)
end

---Starts with the organization Ops in AWX. Returns the tower, its world, its AWX and that organization's id.
function Tower.with_ops()
  local tower = Tower.start()
  return tower, tower.world, tower.awx, tower.awx:create("organizations", { name = "Ops" }).id
end

---A condition's reason and message, as one line.
function Tower:state(kind, name, condition_type)
  local condition = helpers.condition(self:get(kind, name).status, condition_type or "Ready")
  return condition and condition.reason .. ": " .. condition.message
end

---Applies a resource that must become Ready, and returns its AWX id.
function Tower:ensure(kind, name, config, more)
  self:apply(kind, name, config, more)
  self.world:advance(2)
  assert(self:state(kind, name):find("^InSync"), self:state(kind, name))
  return self:get(kind, name).status.id
end

---The writes that reach AWX during an action, such as "PATCH teams/ {...}", without ids in their paths.
---@param action? function by default, a resync
function Tower:writes(action)
  local first, writes = #self.world.requests + 1, {}
  if action then
    action()
  else
    self.world:advance(301)
  end
  for index = first, #self.world.requests do
    local sent = self.world.requests[index]
    local path = (sent.url:match("/v2/(.*)") or ""):gsub("%d+/", "")
    local is_write = sent.method ~= "GET" and sent.method ~= "OPTIONS"
    writes[#writes + 1] = is_write and table.concat({ sent.method, path, sent.body }, " ") or nil
  end
  return writes
end

return Tower
