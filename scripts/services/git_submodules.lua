-- The submodules of a release. Each is fetched when a path first leads into it, at the commit that its parent pins.
local Repository = require("services.git_repository")
local failures = require("lib.failures")
local git_access = require("services.git_access")
local git_config = require("lib.git_config")
local git_url = require("lib.git_url")
local tables = require("lib.tables")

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
---@return table<string, DeclaredSubmodule>? by_path
---@return Failure? failure
local function declared_in(part)
  local entries, failure = part.repository:config(".gitmodules")
  part.declared = part.declared or (entries and git_config.submodules(entries))
  return part.declared, failure
end

---@private
---@param parent ReleasePart
---@param declared? DeclaredSubmodule
---@return string? url
---@return Failure? failure
function Submodules:url_of(parent, declared)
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
  else
    return url, git_access.host_barred(parent.repository.settings, assert(git_url.split(url)))
  end
  return nil, failures.config(problem, failures.MEND_THE_FILE)
end

---@private
---@param parent ReleasePart
---@param pinned GitSubmodule
---@return ReleasePart? part
---@return Failure? failure
function Submodules:open(parent, pinned)
  local path, top = parent.depth > 0 and parent.path .. "/" .. pinned.path or pinned.path, self.top.repository
  if self.opened[path] then
    return self.opened[path]
  end
  local title = ("submodule %s of %s"):format(path, top.title)
  local url, access, repository
  local declared, failure = declared_in(parent)
  if declared then
    url, failure = self:url_of(parent, declared[pinned.path])
  end
  if failure or not url then
    return nil, failures.explain(failure, title, "ConfigError")
  end
  access, failure = git_access.named_in(top.rt, top.settings, top.access, url)
  if access then
    repository, failure = Repository.new(top.rt, top.settings, access, ("%s (%s)"):format(title, url))
  end
  failure = failure or assert(repository):resolve(pinned.commit)
  if failure or not repository then
    local hint = assert(failure).kind == "NoSuchRef"
      and "Push the commit that the release pins to the submodule's repository."
    return nil, tables.merge(failure, { hint = hint or nil })
  end
  self.opened[path], self.count = { repository = repository, path = path, depth = parent.depth + 1 }, self.count + 1
  return self.opened[path]
end

---Asks the release's repository about a path, and then each submodule that the path turns out to be in.
---@param path string
---@param ask fun(repository: Repository, path: string): any, Failure?
---@return any
---@return Failure?
function Submodules:follow(path, ask)
  local part = self.top ---@type ReleasePart?
  local answer, failure
  while part do
    answer, failure = ask(part.repository, path)
    local pinned = failure and failure.submodule
    if not pinned then
      break
    end
    path = pinned.rest
    part, failure = self:open(part, pinned)
  end
  return answer, failure
end

---@private
---@param parent ReleasePart
---@param parts ReleasePart[]
---@return Failure?
function Submodules:add_with_children(parent, parts)
  parts[#parts + 1] = parent
  local declared, failure = declared_in(parent)
  for _, path in ipairs(tables.sorted_keys(declared or {})) do
    local _, found = parent.repository:list(path, ".gitmodules")
    local pinned = found and found.submodule
    if pinned and pinned.path == path and assert(declared)[path].update ~= "none" then
      local part
      part, failure = self:open(parent, pinned)
      failure = failure or self:add_with_children(assert(part), parts)
    elseif found and found.category ~= "ConfigError" then -- like Git, it ignores an entry whose submodule has gone
      failure = found
    end
    if failure then
      break
    end
  end
  return failure
end

---The release's own repository and each submodule that a recursive clone would fetch, parents first.
---@return ReleasePart[]? parts
---@return Failure? failure
function Submodules:all()
  local parts = {}
  local failure = self:add_with_children(self.top, parts)
  return not failure and parts or nil, failure
end

return Submodules
