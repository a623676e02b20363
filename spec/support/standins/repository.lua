---A repository that the Git stand-in serves. A change is visible at once.
local files = require("spec.support.files")
local shell = require("spec.support.shell")

---@alias spec.Changes table<string, string|false|{ symlink: string }|{ executable: string }> by path; false deletes

---@class spec.Repository
---@field dir string the work tree
---@field url string
local Repository = {}
Repository.__index = Repository

local ENVIRONMENT = {
  GIT_CONFIG_GLOBAL = "/dev/null",
  GIT_CONFIG_NOSYSTEM = "1",
  GIT_AUTHOR_NAME = "Spec",
  GIT_AUTHOR_EMAIL = "spec@example.test",
  GIT_COMMITTER_NAME = "Spec",
  GIT_COMMITTER_EMAIL = "spec@example.test",
  -- Git sets these for a hook, and they would point our commands at the project's own repository.
  GIT_DIR = false,
  GIT_INDEX_FILE = false,
  GIT_WORK_TREE = false,
}

---@param dir string
---@param url string
---@return spec.Repository
function Repository.create(dir, url)
  local self = setmetatable({ dir = dir, url = url }, Repository)
  shell.run({ "mkdir", "-p", dir })
  self:git("init", "--initial-branch=main")
  return self
end

---@param ... string
---@return string output
function Repository:git(...)
  return shell.run({ "git", ... }, { cwd = self.dir, env = ENVIRONMENT })
end

local function change(path, content)
  os.remove(path)
  if type(content) == "string" then
    files.write(path, content)
  elseif content and content.symlink then
    shell.run({ "ln", "-sf", "--", content.symlink, files.write(path, "") })
  elseif content then
    shell.run({ "chmod", "+x", files.write(path, content.executable) })
  end
end

---Commits on the current branch.
---@param changes spec.Changes
---@param message? string
---@return string commit
function Repository:commit(changes, message)
  for path, content in pairs(changes) do
    change(self.dir .. "/" .. path, content)
  end
  self:git("add", "--all", "--force")
  self:git("commit", "--allow-empty", "--message", message or "Change files")
  return self:head()
end

---@return string commit
function Repository:head()
  return self:git("rev-parse", "HEAD")
end

---Makes or moves a lightweight tag.
---@param name string
---@param target? string default HEAD
function Repository:tag(name, target)
  self:git("tag", "--force", name, target or "HEAD")
end

---@param name string
---@param target? string default HEAD
function Repository:annotated_tag(name, target)
  self:git("tag", "--force", "--annotate", "--message", name, name, target or "HEAD")
end

---Commits `changes` on a branch, which starts at HEAD if it is new. The default branch stays as it was.
---@param name string
---@param changes? spec.Changes
---@return string commit the branch's tip
function Repository:branch(name, changes)
  local default = self:git("branch", "--show-current")
  if self:git("branch", "--list", name) == "" then
    self:git("branch", name)
  end
  self:git("switch", name)
  local tip = changes and self:commit(changes) or self:head()
  self:git("switch", default)
  return tip
end

return Repository
