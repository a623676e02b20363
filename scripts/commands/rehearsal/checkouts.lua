-- Answers requests to Git from the folders that --repo names. The commit that is checked out is read from the folder,
-- with what is not committed yet, and a submodule is the folder at its path. Any other commit is read with `git`.
local failures = require("lib.failures")
local git_config = require("lib.git_config")
local git_lfs = require("services.git_lfs")
local git_url = require("lib.git_url")
local requests = require("commands.rehearsal.requests")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

---@class Checkouts
---@field as_they_are? boolean a folder stands for any release, and one with no name for any repository
---@field private console Console
---@field private rt Runtime
---@field private note fun(message: string)
---@field private named { name: string?, folder: string, is_used: boolean? }[]
---@field private submodules table<string, string> folders, by the commit that stands for each
---@field private heads table<string, string> the commit that is checked out, by folder
---@field private declared table<string, table> the submodules of each folder
local Checkouts = {}
Checkouts.__index = Checkouts

local NO_COMMIT = ("0"):rep(40)
local TYPE_BY_MODE = { ["040000"] = "folder", ["120000"] = "link", ["160000"] = "submodule" }

---@param kind string
---@param message string
---@param hint? string
---@return Failure
local function refusal(kind, message, hint)
  return { kind = kind, retryable = false, message = message, hint = hint }
end

---@param url string
---@param name string
---@return boolean
local function ends_with(url, name)
  local ending = "/" .. name:gsub("%.git$", "")
  return ("/" .. url:gsub("%.git$", "")):sub(-#ending) == ending
end

---@param console Console
---@param rt Runtime
---@param note fun(message: string)
---@return Checkouts
function Checkouts.new(console, rt, note)
  local named = {}
  for index, option in ipairs(console.options.repo or {}) do
    local name, folder = option:match("^([^=]+)=(.+)$")
    named[index] = console.list(option) and { folder = option } or { name = name, folder = folder or option }
    if not console.list(named[index].folder) then
      step.fail(failures.config(("--repo %s is not a folder"):format(option)))
    end
  end
  local self = { console = console, rt = rt, note = note, named = named, submodules = {}, heads = {}, declared = {} }
  return setmetatable(self, Checkouts)
end

---A folder with no name is the one repository of these Deployments. If they have several, it must be given a name.
---@param deployments Deployment[]
function Checkouts:belong_to(deployments)
  local repositories = {}
  for _, deployment in ipairs(deployments) do
    repositories[git_url.named_by(deployment.spec or {}) or ""] = true
  end
  repositories[""] = nil
  local first, second = table.unpack(tables.sorted_keys(repositories), 1, 2)
  for _, checkout in ipairs(self.named) do
    if second and not checkout.name then
      step.fail(failures.config(("there are several repositories, so give --repo NAME=%s"):format(checkout.folder)))
    end
    checkout.name = checkout.name or first
    for repository in pairs(repositories) do
      checkout.is_used = checkout.is_used
        or ends_with(repository, checkout.name)
        or ends_with(checkout.name, repository)
    end
  end
end

---After a misspelt name, the Git host has answered in place of the checkout. Only at the end is it known which
---repositories the hooks read.
function Checkouts:check_names()
  for _, checkout in ipairs(self.named) do
    if checkout.name and not checkout.is_used then
      step.fail(
        failures.config(("--repo %s: no Deployment or hook has a repository of that name"):format(checkout.name))
      )
    end
  end
end

---@private
---@param remote { url: string }
---@param revision? string
---@return string? folder
function Checkouts:folder_of(remote, revision)
  local fallback
  for _, checkout in ipairs(self.named) do
    if checkout.name and ends_with(remote.url, checkout.name) and not self.submodules[revision] then
      checkout.is_used = true
      return checkout.folder
    end
    fallback = not checkout.name and self.as_they_are and checkout.folder or fallback
  end
  return self.submodules[revision] or fallback
end

---@param request StageRequest
---@return boolean
function Checkouts:has(request)
  return (request.service == "git" or request.service == "kustomize")
    and self:folder_of(table.unpack(request.arguments, 1, 2)) ~= nil
end

---@private
---@param folder string
---@param ... string
---@return string? output nothing if it failed
function Checkouts:git(folder, ...)
  local result = self.console.run("git", "--git-dir", folder .. "/.git", "--literal-pathspecs", ...)
  return result and result.succeeded and result.output or nil
end

---@private
---@param folder string
---@param revision string
---@return string? commit
function Checkouts:commit_of(folder, revision)
  local output = self:git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", revision .. "^{commit}")
  return output and text.trim(output)
end

---@private
---@param folder string
---@return string commit
function Checkouts:head(folder)
  self.heads[folder] = self.heads[folder] or not self.as_they_are and self:commit_of(folder, "HEAD") or NO_COMMIT
  return self.heads[folder]
end

---@private
---@param request StageRequest
---@param folder string
---@return table? found
---@return Failure? failure
function Checkouts:resolve(request, folder)
  local revision = request.arguments[2]
  if self.submodules[revision] then
    return { commit = revision }
  elseif self:head(folder) == NO_COMMIT then
    if not self.as_they_are then
      self.note(("git finds no commit in %s, so it stands for every release, with a commit of zeros"):format(folder))
    end
    return { commit = NO_COMMIT }
  elseif revision == "" then -- this only asks whether the host answers
    return nil, refusal("NoSuchRef", "no ref has an empty name")
  end
  local commit = self:commit_of(folder, revision) or self:commit_of(folder, "origin/" .. revision)
  return commit and { commit = commit },
    not commit and requests.unknown(request.title, ("%s has no %s; fetch it"):format(folder, revision)) or nil
end

---Why a path is not in the folder itself.
---@private
---@param folder string
---@param commit string
---@param path string
---@return Failure?
function Checkouts:outside_folder(folder, commit, path)
  local console = self.console
  if ("/%s/"):format(path):find("/%.git/") then -- it is no part of a commit, and may hold credentials
    return refusal("NoSuchFile", path .. " does not exist")
  elseif self.submodules[commit] and not next(console.list("", folder) or {}) then
    return refusal("NoSuchFile", "its folder is empty", "Run `git submodule update --init --recursive`.")
  end
  self.declared[folder] = self.declared[folder]
    or git_config.submodules(git_config.parse(console.read(".gitmodules", folder) or "", "") or {})
  for after in path:gmatch("[^/]+()") do
    local start = path:sub(1, after - 1)
    if self.declared[folder][start] and console.list(start, folder) then
      local inner, failure = folder .. "/" .. start, refusal("InSubmodule", path .. " is in a submodule")
      failure.submodule = { path = start, commit = self.rt.hash.sha256(inner):sub(1, 40), rest = path:sub(after + 1) }
      self.submodules[failure.submodule.commit] = inner
      return failure
    end
  end
end

---@private
---@param folder string
---@param commit string
---@param path string
---@return table<string, GitEntryType>?
function Checkouts:tree(folder, commit, path)
  local output, entries = self:git(folder, "ls-tree", "-z", "--end-of-options", commit .. ":" .. path), {}
  for mode, name in (output or ""):gmatch("(%d+) %l+ %x+\t([^\0]+)") do
    entries[name] = TYPE_BY_MODE[mode] or "file"
  end
  return output and entries
end

---Reads or lists a path of a commit that is not checked out.
---@private
---@param request StageRequest
---@param folder string
---@return any result
---@return Failure? failure
function Checkouts:from_history(request, folder)
  local _, commit, path = table.unpack(request.arguments)
  local found = "folder" ---@type GitEntryType?
  for from, name in path:gmatch("()([^/]+)") do
    found = found == "folder" and (self:tree(folder, commit, path:sub(1, from - 1)) or {})[name] or nil
    if found == "link" or found == "submodule" then
      return nil, requests.unknown(request.title, ("%s is behind a %s; check out %s"):format(path, found, commit))
    end
  end
  if not found then
    return nil, refusal("NoSuchFile", path .. " does not exist")
  elseif request.verb == "list" and found == "file" then
    return nil, refusal("NotAFolder", path .. " is not a folder")
  elseif request.verb == "read" and found == "folder" then
    return nil, refusal("NotAFile", path .. " is a folder, not a file")
  end
  local result = found == "folder" and self:tree(folder, commit, path)
    or self:git(folder, "cat-file", "--end-of-options", "blob", commit .. ":" .. path)
  return result, not result and requests.unknown(request.title, "git cannot read " .. path) or nil
end

---@private
---@param request StageRequest
---@param folder string
---@return string? output
---@return Failure? failure
function Checkouts:build(request, folder)
  local entries, outside = self.console.list(request.arguments[3], folder)
  if not entries then
    return nil, outside
  end
  local path = (folder .. "/" .. request.arguments[3]):gsub("^[^/]", "./%0") -- or github.com/a/b would be a URL to it
  local result, failure = self.console.run("kustomize", "build", path)
  if failure and failure.kind == "NoSuchProgram" then
    result, failure = self.console.run("kubectl", "kustomize", path)
  end
  if failure and failure.kind == "NoSuchProgram" then
    local missing = failures.config("a kustomization needs kustomize or kubectl on PATH", "Install one.")
    return nil, tables.merge(requests.unknown(request.title, "it needs kustomize or kubectl on PATH"), missing)
  elseif result and not result.succeeded then
    return nil, failures.config("the build failed: " .. text.trim(result.errors), failures.FIX_THE_FILE)
  end
  return result and result.output, failure
end

---@param url string
---@param commit string
---@return string? folder if it has that commit checked out
function Checkouts:at(url, commit)
  local folder = self:folder_of({ url = url })
  return folder and self:head(folder) == commit and folder or nil
end

---@param request StageRequest one that it `has`
---@return any result
---@return Failure? failure
function Checkouts:ask(request)
  local folder, verb, _, commit, path =
    assert(self:folder_of(table.unpack(request.arguments, 1, 2))), request.verb, table.unpack(request.arguments)
  local is_checked_out = self.submodules[commit] or commit == self:head(folder)
  if verb == "resolve" then
    return self:resolve(request, folder)
  elseif verb == "build" and is_checked_out then
    return self:build(request, folder)
  elseif verb == "build" then
    return nil, requests.unknown(request.title, ("%s must have %s checked out"):format(folder, commit))
  elseif verb == "tags" or verb == "branches" then
    return nil, requests.unknown(request.title, "only the Git host knows all of its " .. verb)
  end
  local result, failure = nil, is_checked_out and self:outside_folder(folder, commit, path) or nil
  if not is_checked_out then
    result, failure = self:from_history(request, folder)
  elseif not failure then
    result, failure = self.console[verb](path, folder)
  end
  if verb == "read" and result and git_lfs.is_pointer(result) then
    local pointer = refusal("InLFS", path .. " is a pointer into Git LFS", "Run `git lfs pull`.")
    return nil, tables.merge(requests.unknown(request.title, pointer.message), pointer)
  end
  return result, failure
end

return Checkouts
