-- Git for a site's own controllers, with the operator's settings, certificate authorities and credentials.
local Release = require("services.release")
local Repository = require("services.git_repository")
local failures = require("lib.failures")
local git_access = require("services.git_access")
local git_url = require("lib.git_url")
local settings = require("services.settings")
local step = require("lib.step")

---A name under `gitBaseURL` or a whole URL is read as the site, whose token goes only to the server of `gitBaseURL`. A
---Deployment stands for its repository, read with what that Deployment may use. So give the Deployment, and never a
---name that a tenant chose.
---@alias GitSource string|Deployment

local git = {}

---@param rt Runtime
---@param source GitSource
---@return Settings current
---@return GitAccess access
---@return string title
local function access_to(rt, source)
  local current = step.need(settings.read(rt))
  step.check(settings.refusal(rt, current))
  if type(source) == "string" then
    return current, git_access.of_site(rt, current, source), source
  end
  local title = git_url.named_by(source.spec)
  if not title then
    step.fail(failures.config("spec names no repoName or repoURL"))
  end
  return current, git_access.of(rt, current, source), assert(title)
end

---@param rt Runtime
---@param source GitSource
---@param verb "tags"|"branches"
---@param options? { fresh: boolean? }
---@return table<string, string>
local function list_refs(rt, source, verb, options)
  return Repository.new(rt, access_to(rt, source)):call(function(remote)
    return rt.git[verb](remote, options)
  end)
end

---The URL, the certificate authorities and the token, for `rt.git` or for the Git host's own API.
---@param rt Runtime
---@param source GitSource
---@return GitRemote? remote
---@return Failure? failure
function git.remote(rt, source)
  return step.try(function()
    return Repository.new(rt, access_to(rt, source)).remote
  end)
end

---Like `rt.git.tags`. If the host refuses the site's token, that is fetched again.
---@param rt Runtime
---@param source GitSource
---@param options? { fresh: boolean? }
---@return table<string, string>? commits by the tag's name
---@return Failure? failure
function git.tags(rt, source, options)
  return step.try(list_refs, rt, source, "tags", options)
end

---Like `tags`.
---@param rt Runtime
---@param source GitSource
---@param options? { fresh: boolean? }
---@return table<string, string>? commits by the branch's name
---@return Failure? failure
function git.branches(rt, source, options)
  return step.try(list_refs, rt, source, "branches", options)
end

---The files at a tag, branch or commit.
---@param rt Runtime
---@param source GitSource
---@param revision string
---@return Release? release
---@return Failure? failure
function git.release(rt, source, revision)
  return step.try(function()
    local current, access, title = access_to(rt, source)
    return Release.open(rt, current, access, { revision = revision, title = ("%s at %s"):format(title, revision) })
  end)
end

return git
