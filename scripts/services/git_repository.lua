-- One repository as one credential reads it: the calls of rt.git, with their failures in the user's words.
local credentials = require("credentials")
local failures = require("lib.failures")
local git_config = require("lib.git_config")
local settings = require("services.settings")
local tables = require("lib.tables")
local text = require("lib.text")

---@class Repository
---@field rt Runtime
---@field settings Settings
---@field access GitAccess
---@field remote GitRemote
---@field title string
---@field commit string once it is resolved
---@field credential? Credential the site's, where it is sent
---@field private configs table<string, GitConfigEntry[]>
---@field private reader_digest? string
local Repository = {}
Repository.__index = Repository

local ABOUT_THE_FILE = tables.set("NoSuchFile NotAFile NotAFolder BadPath TooLarge InSubmodule InLFS")

---@param failure Failure?
---@return boolean
function Repository.is_refusal(failure)
  return failure ~= nil and not failure.retryable and (failure.status == 401 or failure.status == 403)
end

---@param failure Failure
---@return Failure
function Repository:explain(failure)
  local advice = self.access.advice
  failure = tables.merge(failure, { message = self.rt.secret.scrub(failure.message, { self.remote.password }) })
  local hint = "Check that the repository and the release exist, and that the Git token may read them."
  if Repository.is_refusal(failure) then
    hint = "Check that the Git token is valid and may read the repository, and that the repository exists."
    return failures.explain(failure, "Git refused access to " .. self.title, "CredentialError", advice or hint)
  elseif failure.status == 404 then -- some hosts deny that a private repository exists
    hint = advice or hint
  elseif failure.kind == "TooLarge" then
    hint = "A fetch takes the release's whole history: deploy from a smaller repository, or from a branch with less."
  elseif failure.kind == "Unsupported" then
    hint =
      "Deploy from a repository that has SHA-1 ids and its whole history: `git fetch --unshallow` completes a mirror."
  elseif failure.kind == "Certificate" then
    hint = "Put the Git host's certificate authority into the setting caBundle, or into ca.crt of spec.gitSecret."
  end
  return failures.explain(failure, "cannot fetch " .. self.title, "CloneError", hint)
end

---@private
---@param fresh? boolean
---@return Failure?
function Repository:take_token(fresh)
  local credential, failure = credentials.get(self.rt, self.settings, fresh)
  if credential then
    self.credential, self.remote.username, self.remote.password = credential, credential.username, credential.token
    self.reader_digest = nil
  end
  return failure
end

---The runtime scrubs a secret that it sends from every tenant's status and results. A tenant's own password may be a
---common word, so it is passed as text, and `explain` scrubs it from this tenant's messages.
---@private
---@return GitRemote
function Repository:remote_to_ask()
  local own = self.access.credential
  return own and own.token and tables.merge(self.remote, { password = self.rt.secret.reveal(own.token) }) or self.remote
end

---It asks the Git host nothing yet.
---@param rt Runtime
---@param current Settings
---@param access GitAccess
---@param title string
---@return Repository? repository
---@return Failure? failure
function Repository.new(rt, current, access, title)
  local roots, failure = settings.roots(rt, current)
  if not roots then
    return nil, failure
  end
  local own = access.credential or {}
  local ca = access.roots and roots .. "\n" .. access.roots or text.given(roots)
  local remote = { url = access.url, ca = ca, username = own.username, password = own.token }
  local repository = setmetatable(
    { rt = rt, settings = current, access = access, remote = remote, title = title, configs = {} },
    Repository
  )
  failure = access.site_token and repository:take_token() or nil
  return not failure and repository or nil, failure
end

---Any call can reach the Git host, and a token that it refuses may have been rotated.
---@param ask fun(remote: GitRemote): any, Failure?
---@param field? string the field of the Deployment that names what is asked for
---@return any
---@return Failure?
function Repository:call(ask, field)
  local answer, failure = ask(self:remote_to_ask())
  if Repository.is_refusal(failure) and self.access.site_token then
    local token_failure = self:take_token(true)
    if token_failure then
      return nil, token_failure
    end
    answer, failure = ask(self.remote)
  end
  if failure and field and ABOUT_THE_FILE[failure.kind] then
    local hint = ("Mend %s, or the file in the repository. Paths start at the top of the repository."):format(field)
    return nil, failures.explain(failure, "in " .. self.title, "ConfigError", hint)
  end
  return answer, failure and self:explain(failure)
end

---@param revision string
---@param anew? boolean even a tag is looked up again
---@return Failure?
function Repository:resolve(revision, anew)
  local found, failure = self:call(function(remote)
    return self.rt.git.resolve(remote, revision, { fresh = anew })
  end)
  self.commit = found and found.commit
  return failure
end

-- A burst reads the same few files again and again, and a file at a commit never changes.
local remembered, remembered_size = {}, 0
local MOST_REMEMBERED = 512 * 1024

---As in the runtime's cache, what one credential has read is not given to another.
---@return string
function Repository:reader()
  if not self.reader_digest then
    local remote, digests = self.remote, {}
    for index, field in ipairs({ "url", "username", "password", "ca" }) do
      digests[index] = self.rt.hash.sha256(remote[field] or "")
    end
    self.reader_digest = self.rt.hash.sha256(table.concat(digests))
  end
  return self.reader_digest
end

---A file as Git stores it, which may be a pointer into LFS.
---@param path string
---@param field string
---@return string? content
---@return Failure? failure
function Repository:read(path, field)
  local key = ("%s %s %s"):format(self:reader(), self.commit, path)
  if remembered[key] then
    return remembered[key]
  end
  local content, failure = self:call(function(remote)
    return self.rt.git.read(remote, self.commit, path)
  end, field)
  local size = content and #key + #content
  if size and size <= MOST_REMEMBERED then
    if remembered_size + size > MOST_REMEMBERED then
      remembered, remembered_size = {}, 0
    end
    remembered[key], remembered_size = content, remembered_size + size
  end
  return content, failure
end

---@param path string
---@param field string
---@return table<string, GitEntryType>? entries
---@return Failure? failure
function Repository:list(path, field)
  return self:call(function(remote)
    return self.rt.git.list(remote, self.commit, path)
  end, field)
end

---@param file ".gitmodules"|".lfsconfig"
---@return GitConfigEntry[]? entries none if there is no such file
---@return Failure? failure
function Repository:config(file)
  if self.configs[file] then
    return self.configs[file]
  end
  local content, failure = self:read(file, file)
  if failure and failure.kind ~= "NoSuchFile" then
    -- A caller would take NotAFile and its like to be about the path that it asked for.
    return nil, ABOUT_THE_FILE[failure.kind] and failures.config(failure.message, failures.MEND_THE_FILE) or failure
  end
  self.configs[file], failure = git_config.parse(content or "", ("%s in %s"):format(file, self.title))
  return self.configs[file], failure
end

return Repository
