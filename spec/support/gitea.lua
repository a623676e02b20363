---A real Gitea over HTTPS, on the address that pods reach.
local Repository = require("spec.support.standins.repository")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local process = require("spec.support.process")
local shell = require("spec.support.shell")

---@class spec.Gitea
---@field url string
---@field ca_file string
---@field private home string
---@field private tokens table<string, string> by user
---@field private process spec.Process
local Gitea = {}
Gitea.__index = Gitea

local SETTINGS = [[
RUN_USER = ${user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
PROTOCOL = https
HTTP_ADDR = ${host}
HTTP_PORT = ${port}
ROOT_URL = https://${host}:${port}/
CERT_FILE = ${home}/cert.pem
KEY_FILE = ${home}/key.pem
DISABLE_SSH = true
LFS_START_SERVER = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[repository]
ENABLE_PUSH_CREATE_USER = true
[cron.update_checker]
ENABLED = false
]]

---@param ... string
---@return string[]
function Gitea:command(...)
  -- Gitea runs `git config --global`, which would replace whatever file GIT_CONFIG_GLOBAL names.
  local environment = { "env", "--unset=GIT_CONFIG_GLOBAL", "HOME=" .. self.home }
  return shell.words(environment, { "gitea", "--work-path", self.home, "--config", self.home .. "/app.ini", ... })
end

---@return spec.Gitea
function Gitea.start()
  local self = setmetatable({ home = files.temp_dir(), tokens = {} }, Gitea)
  local host, port = os.getenv("DEPLOYER_HOST") or "127.0.0.1", process.free_address():match("%d+$")
  local values = { user = shell.run({ "id", "-un" }), home = self.home, host = host, port = port }
  self.url, self.ca_file = ("https://%s:%s"):format(host, port), self.home .. "/cert.pem"
  files.write(self.home .. "/app.ini", (SETTINGS:gsub("%${(%a+)}", values)))
  shell.run(self:command("cert", "--ca", "--ecdsa-curve=P256", "--host", host), { cwd = self.home })
  self.process = process.start(self:command("web"))
  eventually("Gitea to answer", function()
    local probe =
      { "curl", "--disable", "--fail", "--noproxy", "*", "--cacert", self.ca_file, self.url .. "/api/healthz" }
    return shell.try(probe).ok, self.process:log():sub(-2000)
  end, 60)
  return self
end

---@param name string
---@return string token the new user's
function Gitea:add_user(name)
  local output = shell.run(shell.words(self:command("admin", "user", "create", "--username", name), {
    "--email=" .. name .. "@example.test",
    "--random-password",
    "--must-change-password=false",
    "--access-token",
    "--access-token-scopes=write:repository",
  }))
  self.tokens[name] = assert(output:match("Access token was successfully created%.* (%x+)"), output)
  return self.tokens[name]
end

---Pushes a new repository with the tag v1.0.0, as its owner.
---@param name string such as "user/app"
---@param contents spec.Changes
---@param options? { public: boolean } by default only its owner may read it
---@return spec.Repository
function Gitea:repository(name, contents, options)
  local repository = Repository.create(files.temp_dir(), ("%s/%s.git"):format(self.url, name))
  repository:commit(contents)
  repository:tag("v1.0.0")
  self:push(repository, options)
  return repository
end

---Pushes `main` and the tags, as the repository's owner.
---@param repository spec.Repository
---@param options? { public: boolean }
function Gitea:push(repository, options)
  local owner = repository.url:match("([^/]+)/[^/]+$")
  local target = repository.url:gsub("//", ("//%s:%s@"):format(owner, self.tokens[owner]))
  local visibility = "--push-option=repo.private=" .. tostring(not (options and options.public))
  shell.run({ "git", "--git-dir", repository.dir .. "/.git", "push", "--tags", visibility, target, "main" }, {
    cwd = repository.dir,
    env = { GIT_CONFIG_GLOBAL = "/dev/null", GIT_SSL_CAINFO = self.ca_file, no_proxy = "*" },
  })
end

function Gitea:stop()
  self.process:stop()
end

return Gitea
