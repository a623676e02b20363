-- The submodules of a release. Each is fetched when a path first leads into it, at the commit that its parent pins.
local Repository = require("services.git_repository")
local failures = require("lib.failures")
local git_access = require("services.git_access")
local git_config = require("lib.git_config")
local git_url = require("lib.git_url")
local step = require("lib.step")
local tables = require("lib.tables")
local need, fail = step.need, step.fail

---The release's own repository, or a submodule.
---@class ReleasePart
---@field repository Repository
---@field path string from the top of the release
---@field depth integer
---@field declared? table<string, DeclaredSubmodule> its .gitmodules, once that is read

---@class Submodules
---@field private top ReleasePart
---@field private opened table<string, ReleasePart> by path
---@field private count integer
local Submodules = {}
Submodules.__index = Submodules

local DEEPEST, MOST = 8, 64

---@param repository Repository the release's own
---@return Submodules
function Submodules.new(repository)
  return setmetatable({ top = { repository = repository, path = "", depth = 0 }, opened = {}, count = 0 }, Submodules)
end

---@param part ReleasePart
---@return table<string, DeclaredSubmodule> by_path
local function declared_in(part)
  part.declared = part.declared or git_config.submodules(part.repository:config(".gitmodules"))
  return part.declared
end

---@private
---@param parent ReleasePart
---@param path string of a submodule, inside its parent
---@return string url
function Submodules:url_of(parent, path)
  local declared = declared_in(parent)[path]
  local written = declared and declared.url
  local url = written and git_url.resolve(written, parent.repository.remote.url)
  local problem
  if not (declared and written) then
    problem = ".gitmodules has no URL for it"
  elseif declared.update == "none" then
    problem = ".gitmodules marks it `update = none`, so it is not fetched"
  elseif not url then -- it is not quoted, since it may have a password in it
    problem = "its URL in .gitmodules must be a relative, HTTP(S) or SSH one, with no query and no .. step inside it"
  elseif parent.depth >= DEEPEST then
    problem = ("submodules are nested more than %d deep"):format(DEEPEST)
  elseif self.count >= MOST then
    problem = ("more than %d submodules would be read"):format(MOST)
  end
  step.check(problem and failures.config(problem, failures.FIX_THE_FILE))
  git_access.check_host(parent.repository.settings, assert(git_url.split(assert(url))))
  return assert(url)
end

---@private
---@param parent ReleasePart
---@param pinned GitSubmodule
---@return ReleasePart
function Submodules:open(parent, pinned)
  local path, top = parent.depth > 0 and parent.path .. "/" .. pinned.path or pinned.path, self.top.repository
  if self.opened[path] then
    return self.opened[path]
  end
  local title = ("submodule %s of %s"):format(path, top.title)
  local url, failure = step.try(self.url_of, self, parent, pinned.path)
  url = need(url, failure and failures.explain(failure, title, "ConfigError"))
  local access = git_access.named_in(top.rt, top.settings, top.access, url)
  local repository = Repository.new(top.rt, top.settings, access, ("%s (%s)"):format(title, url))
  failure = step.failure_of(repository.resolve, repository, pinned.commit)
  if failure and failure.kind == "NoSuchRef" then
    failure.hint = "Push the commit that the release pins to the submodule's repository."
  end
  step.check(failure)
  self.opened[path], self.count = { repository = repository, path = path, depth = parent.depth + 1 }, self.count + 1
  return self.opened[path]
end

---Asks the release's repository about a path, and then each submodule that the path turns out to be in.
---@generic T
---@param path string
---@param ask fun(repository: Repository, path: string): T
---@return T
function Submodules:follow(path, ask)
  local part = self.top
  while true do
    local answer, failure = step.try(ask, part.repository, path)
    local pinned = failure and failure.submodule
    if not pinned then
      return need(answer, failure)
    end
    part, path = self:open(part, pinned), pinned.rest
  end
end

---The release's own repository and each submodule that a recursive clone would fetch, parents first.
---@param parent? ReleasePart where to start
---@return ReleasePart[]
function Submodules:all(parent)
  parent = parent or self.top
  local parts, declared = { parent }, declared_in(parent)
  for _, path in ipairs(tables.sorted_keys(declared)) do
    local failure = step.failure_of(parent.repository.list, parent.repository, path, ".gitmodules")
    local pinned = failure and failure.submodule
    if pinned and pinned.path == path and declared[path].update ~= "none" then
      parts = tables.concat(parts, self:all(self:open(parent, pinned)))
    elseif failure and failure.category ~= "ConfigError" then -- like Git, it ignores an entry whose submodule has gone
      fail(failure)
    end
  end
  return parts
end

return Submodules
