-- One repository as one credential reads it: the calls of rt.git, with their failures in the user's words.
-- A failure ends the step.
local credentials = require("credentials")
local failures = require("lib.failures")
local git_config = require("lib.git_config")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local need, fail = step.need, step.fail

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

---A bounded set of files in `rt.memo`. It is emptied when it is full, and when its time is up.
---@alias FileCache { key: string, bytes: integer, seconds: number }

-- A burst of Deployments reads the same few files again and again, and a file at a commit never changes.
---@type FileCache
local SMALL_FILES = { key = "git_repository files", bytes = 512 * 1024, seconds = 600 }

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
function Repository:take_token(fresh)
  local credential = need(credentials.get(self.rt, self.settings, fresh))
  self.credential, self.remote.username, self.remote.password = credential, credential.username, credential.token
  self.reader_digest = nil
end

---The runtime scrubs a secret that it sends from every tenant's status and results. A tenant's own password may be a
---common word, so it is passed as text, and `explain` scrubs it from this tenant's messages.
---@private
---@return GitRemote
function Repository:remote_to_ask()
  local own = self.access.credential
  return own and own.token and tables.merge(self.remote, { password = self.rt.secret.reveal(own.token) }) or self.remote
end

---Makes no request. The first one comes with `resolve` or a read.
---@param rt Runtime
---@param current Settings
---@param access GitAccess
---@param title string
---@return Repository
function Repository.new(rt, current, access, title)
  local roots = need(settings.roots(rt, current))
  local own = access.credential or {}
  local ca = access.roots and roots .. "\n" .. access.roots or text.given(roots)
  local remote = { url = access.url, ca = ca, username = own.username, password = own.token }
  local repository = setmetatable(
    { rt = rt, settings = current, access = access, remote = remote, title = title, configs = {} },
    Repository
  )
  if access.site_token then
    repository:take_token()
  end
  return repository
end

---Any call can reach the Git host, and a token that it refuses may have been rotated.
---@generic T
---@param ask fun(remote: GitRemote): T?, Failure?
---@param field? string the field of the Deployment that names what is asked for
---@return T
function Repository:call(ask, field)
  local answer, failure = ask(self:remote_to_ask())
  if Repository.is_refusal(failure) and self.access.site_token then
    self:take_token(true)
    answer, failure = ask(self.remote)
  end
  if failure and field and ABOUT_THE_FILE[failure.kind] then
    local hint = ("Fix %s, or the file in the repository. Paths start at the top of the repository."):format(field)
    fail(failures.explain(failure, "in " .. self.title, "ConfigError", hint))
  end
  return need(answer, failure and self:explain(failure))
end

---Sets `commit`.
---@param revision string
---@param fresh? boolean even a tag is looked up again
function Repository:resolve(revision, fresh)
  self.commit = self:call(function(remote)
    return self.rt.git.resolve(remote, revision, { fresh = fresh })
  end).commit
end

---Stands for the URL and the credential in a cache's keys: what one credential has read is not given to another.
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

---Like `call`, for content that never changes.
---@param cache FileCache
---@param id string names the content
---@param ask fun(remote: GitRemote): string?, Failure?
---@param field? string
---@return string content
function Repository:call_cached(cache, id, ask, field)
  local memo, key = self.rt.memo, self:reader() .. " " .. id
  local known = tables.dig(memo.get(cache.key), "files", key)
  if known then
    return known
  end
  local content = self:call(ask, field) --[[@as string]]
  local kept, size = memo.get(cache.key), #key + #content
  if size <= cache.bytes then
    if not kept or kept.size + size > cache.bytes then
      kept = { files = {}, size = 0 }
      memo.set(cache.key, kept, cache.seconds)
    end
    kept.files[key], kept.size = content, kept.size + size
  end
  return content
end

---A file as Git stores it, which may be a pointer into LFS.
---@param path string
---@param field string
---@return string content
function Repository:read(path, field)
  return self:call_cached(SMALL_FILES, self.commit .. " " .. path, function(remote)
    return self.rt.git.read(remote, self.commit, path)
  end, field)
end

---@param path string
---@param field string
---@return table<string, GitEntryType> entries
function Repository:list(path, field)
  return self:call(function(remote)
    return self.rt.git.list(remote, self.commit, path)
  end, field)
end

---@param file ".gitmodules"|".lfsconfig"
---@return GitConfigEntry[] entries none if there is no such file
function Repository:config(file)
  if not self.configs[file] then
    local content, failure = step.try(self.read, self, file, file)
    if failure and failure.kind ~= "NoSuchFile" then
      -- The kind is replaced, or a caller would take NotAFile and the like to be about the path that it asked for.
      fail(ABOUT_THE_FILE[failure.kind] and failures.config(failure.message, failures.FIX_THE_FILE) or failure)
    end
    self.configs[file] = need(git_config.parse(content or "", ("%s in %s"):format(file, self.title)))
  end
  return self.configs[file]
end

return Repository
