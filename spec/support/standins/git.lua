---The Git host.
local Repository = require("spec.support.standins.repository")
local StandIn = require("spec.support.standins.base")
local files = require("spec.support.files")

---@class spec.GitHost: spec.StandIn
---@field root string
local GitHost = StandIn.subclass()

---@class spec.GitHostOptions: spec.StandInOptions
---@field token? string without it every repository is public

---@param options? spec.GitHostOptions
---@return spec.GitHost
function GitHost.start(options)
  options = options or {}
  local root = files.temp_dir()
  local self = GitHost:launch({ "git", "--root", root, options.token and "--token=" .. options.token }, options)
  self.root = root
  return self
end

---@param name string such as "org/repo"
---@param contents? spec.Changes the first commit on `main`; without it the repository is empty
---@return spec.Repository
function GitHost:repository(name, contents)
  local repository = Repository.create(self.root .. "/" .. name, self.url .. "/" .. name .. ".git")
  if contents then
    repository:commit(contents)
  end
  return repository
end

return GitHost
