---All that the soak runs against: a site behind the relay, AWX, the witness, and the secrets that are in use.
local Awx = require("spec.support.standins.awx")
local Git = require("spec.support.standins.git")
local Operators = require("spec.soak.operators")
local Slots = require("spec.soak.slots")
local Site = require("spec.support.site")
local Witness = require("spec.soak.witness")
local api = require("spec.support.api")
local awx_survey = require("spec.support.awx_survey")
local content = require("spec.soak.content")
local files = require("spec.support.files")
local kubectl = require("spec.support.kubectl")
local lanes = require("spec.soak.lanes")
local releases = require("spec.soak.releases")
local rights = require("spec.support.rights")

-- The Git token is hardly cached, so that IAM and Secrets Manager are needed all the time.
local World = { CREDENTIAL_REFRESH = "1s" }
World.__index = World

local LONGEST_WAIT = { long = 600, short = 180 }

local function start_awx(site)
  local awx = Awx.start()
  local organization = awx:create("organizations", { name = "Ops" }).id
  local template = awx:create("job_templates", {
    name = "install",
    project = awx:create("projects", { name = "app", organization = organization }).id,
    inventory = awx:create("inventories", { name = "lab", organization = organization }).id,
    playbook = "site.yml",
    ask_variables_on_launch = true,
  })
  awx_survey.ask_for_password(awx, template.id, "password", "url") -- a parent's result has the password too
  site:configure({ awxHosts = awx.url:match("//(.*)") })
  local data = { host = awx.url, token = Awx.TOKEN, ["ca.crt"] = files.read(awx.ca_file) }
  api.create("Secret", "awx", { stringData = data }, site.namespace)
  return awx
end

---A pod that Git fails would fail its attempt, so pods clone from a host that has no faults.
local function publish_releases(self)
  self.repositories = { faulty = releases.publish(self.site.git) }
  if self.has_node then
    self.git_for_pods = Git.start()
    self.repositories.for_pods = releases.publish(self.git_for_pods)
    self.site:configure({
      gitHosts = self.site.git.url:match("//(.*)") .. ", " .. self.git_for_pods.url:match("//(.*)"),
    })
  end
end

---@param is_long boolean there is time to sit out the operator's own time-outs
function World.start(is_long)
  local settings = {
    credentialRefresh = World.CREDENTIAL_REFRESH,
    driftInterval = "3s",
    retryPeriod = "1000h", -- one fault after another can refuse a Deployment for any length of time
    maxRunning = is_long and tostring(Slots.LIMIT),
  }
  local site = Site.start({ relay = true, operator = false, settings = settings })
  local self = setmetatable({ site = site, is_long = is_long, awx = start_awx(site), serial = 0 }, World)
  self.secrets = { Site.API_KEY, Site.GIT_TOKEN, Awx.TOKEN, content.PASSWORD }
  self.has_node, self.pod_logs = os.getenv("DEPLOYER_NODE") == "1", {}
  site.app:commit(content.FILES)
  publish_releases(self)
  api.create("Secret", "db", { stringData = { password = content.PASSWORD } }, site.namespace)
  api.create("RoleBinding", "pipeline-admin", {
    roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = "cluster-admin" },
    subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = site.namespace } },
  }, site.namespace)
  api.create("ConfigMap", "itz-deployer-policies", {}, site.operator_namespace)

  self.token_file = files.temp_file(rights.token(site.operator_namespace))
  self:issue_token()
  self.witness = Witness.start(site.namespace)
  self.operators = Operators.new(site, site.relay:kubeconfig({ tokenFile = self.token_file }))
  return self
end

---A word that is new.
function World:unique(prefix)
  self.serial = self.serial + 1
  return ("%s-%04d"):format(prefix, self.serial)
end

---Gives the operator's account a new token, as the kubelet does. It is valid while the Secret `anchor` exists.
function World:issue_token()
  local namespace, anchor = self.site.operator_namespace, self:unique("token")
  api.create("Secret", anchor, {}, namespace)
  local token = kubectl.run({
    "create",
    "token",
    "itz-deployer-" .. namespace,
    "--namespace=" .. namespace,
    "--duration=48h",
    "--bound-object-kind=Secret",
    "--bound-object-name=" .. anchor,
  })
  assert(os.rename(files.write(self.token_file .. ".new", token), self.token_file))
  table.insert(self.secrets, token)
  self.token = { value = token, anchor = anchor }
  return true
end

---Empties the stand-ins' logs, which would fill the memory, and keeps the IAM tokens that show in them.
function World:clear_logs()
  local seen = {}
  for _, request in ipairs(self.site.ibm:requests()) do
    local token = request.credentials and request.credentials.token
    if token and not seen[token] then
      seen[token] = true
      table.insert(self.secrets, token)
    end
  end
  for _, standin in ipairs({ self.site.ibm, self.site.relay, self.awx, self.git_for_pods }) do
    standin:clear_requests()
  end
end

---The time-out only bounds a failure. In a long run the other lanes can keep a wait from ending for minutes.
---@param grace? number more seconds
function World:await(what, check, grace)
  return lanes.await(what, check, LONGEST_WAIT[self.is_long and "long" or "short"] + (grace or 0))
end

function World:await_lease()
  self:await("the operator to win the Lease", function()
    return self.operators.current:log():find("won the lease", 1, true)
  end)
end

function World:await_run()
  local earlier = self.flow.runs.count
  self:await("a run to start", function()
    return self.flow.runs.count > earlier
  end)
end

---@param changes table<string, string|false> to the settings
function World:configure(changes)
  self:await("the settings to be stored", function()
    self.site:configure(changes)
    return true
  end)
end

function World:stop()
  api.delete("Secret", "awx", self.site.namespace) -- or a deletion would wait for a launch that was lost
  self.witness:stop()
  self.site:stop()
  self.awx:stop()
  if self.git_for_pods then
    self.git_for_pods:stop()
  end
end

return World
