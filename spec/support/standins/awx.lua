---AWX, or the controller of Ansible Automation Platform behind its gateway.
local StandIn = require("spec.support.standins.base")
local merge = require("scripts.lib.tables").merge

---@class spec.Awx: spec.StandIn
local Awx = StandIn.subclass()

Awx.TOKEN = "awx-token-7Hq2mVx9"
Awx.PASSWORD = "awx-password-3Zk8" -- of the user admin

---@class spec.AwxOptions: spec.StandInOptions
---@field settings? table as for `set`

---@param options? spec.AwxOptions
---@return spec.Awx
function Awx.start(options)
  options = options or {}
  local self = Awx:launch({ "awx", "--token=" .. Awx.TOKEN, "--password=" .. Awx.PASSWORD }, options)
  if options.settings then
    self:set(options.settings)
  end
  return self
end

---A request of the administrator's that is not logged and meets no fault. Raises if AWX refuses it.
---@param method string
---@param path string below the prefix, such as "teams/7/"
---@param body? table
---@return table reply
function Awx:call(method, path, body)
  return self:control("POST", "call", { method = method, path = path, body = body })
end

---@param endpoint string
---@param fields table
---@return table object
function Awx:create(endpoint, fields)
  return self:call("POST", endpoint .. "/", fields)
end

---@return { objects: table<string, table[]>, grants: string[], settings: table, license: table }
function Awx:dump()
  return self:control("POST", "dump")
end

---@param endpoint string
---@param name string or a username, or a node's identifier
---@return table? object as `dump` has it
function Awx:find(endpoint, name)
  for _, object in ipairs(self:dump().objects[endpoint]) do
    if (object.name or object.username or object.identifier) == name then
      return object
    end
  end
end

---@return table[] requests those logged that are not a GET
function Awx:writes()
  return self:requests(function(request)
    return request.method ~= "GET"
  end)
end

---@param project integer
---@param status? string default "successful"
function Awx:end_sync(project, status)
  self:control("POST", "end-sync", { project = project, status = status })
end

---@param id integer of any kind of job
---@param changes table `status`, `stdout`, and fields such as `artifacts` or `event_processing_finished`
function Awx:set_job(id, changes)
  self:control("POST", "set-job", merge({ id = id }, changes))
end

---@param workflow_job integer
---@param identifier string the node's, or a slice's number
---@param changes table as for `set_job`
---@return integer id of the node's job, which is started if need be
function Awx:set_node(workflow_job, identifier, changes)
  return self:control("POST", "set-node", merge({ workflow_job = workflow_job, identifier = identifier }, changes))
end

---@param license_info table
function Awx:set_license(license_info)
  self:control("POST", "set-license", license_info)
end

return Awx
