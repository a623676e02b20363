-- A Deployment's repository at the one commit that its release stands for.
local credentials = require("credentials")
local failures = require("lib.failures")
local git_access = require("services.git_access")
local git_url = require("lib.git_url")
local paths = require("lib.paths")
local settings = require("services.settings")
local tables = require("lib.tables")
local text = require("lib.text")

---@class Release
---@field remote GitRemote
---@field commit string
---@field credential? Credential the site's, where it is sent
---@field pod_credential? PodCredential nil if a run's pod gets none
---@field own_roots? string the ca.crt of spec.gitSecret, which `remote.ca` includes
---@field private rt Runtime
---@field private settings Settings
---@field private access GitAccess
---@field private title string
---@field private reader_digest? string
local Release = {}
Release.__index = Release

local ABOUT_THE_FILE = tables.set("NoSuchFile NotAFile NotAFolder BadPath TooLarge")

---@param failure Failure?
---@return boolean
local function is_refusal(failure)
  return failure ~= nil and not failure.retryable and (failure.status == 401 or failure.status == 403)
end

---@private
---@param failure Failure
---@return Failure
function Release:explain(failure)
  local advice = self.access.advice
  failure = tables.merge(failure, { message = self.rt.secret.scrub(failure.message, { self.remote.password }) })
  local hint = "Check that the repository and the release exist, and that the Git token may read them."
  if is_refusal(failure) then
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
function Release:take_token(fresh)
  local credential, failure = credentials.get(self.rt, self.settings, fresh)
  if credential then
    self.credential, self.remote.username, self.remote.password = credential, credential.username, credential.token
  end
  return failure
end

---The runtime scrubs a secret that it sends from every tenant's status and results. A tenant's own password may be a
---common word, so it is passed as text, and `explain` scrubs it from this tenant's messages.
---@private
---@return GitRemote
function Release:remote_to_ask()
  local own = self.access.credential
  return own and own.token and tables.merge(self.remote, { password = self.rt.secret.reveal(own.token) }) or self.remote
end

---Any call can reach the Git host, and a token that it refuses may have been rotated.
---@private
---@param verb "resolve"|"read"|"list"
---@param revision string
---@param detail table|string the options, or the path
---@param field? string the field of the Deployment that the path is from
---@return any
---@return Failure?
function Release:call(verb, revision, detail, field)
  local answer, failure = self.rt.git[verb](self:remote_to_ask(), revision, detail)
  if is_refusal(failure) and self.access.site_token then
    local token_failure = self:take_token(true)
    if token_failure then
      return nil, token_failure
    end
    answer, failure = self.rt.git[verb](self.remote, revision, detail)
  end
  if failure and field and ABOUT_THE_FILE[failure.kind] then
    local hint = ("Mend %s, or the file in the repository. Paths start at the top of the repository."):format(field)
    return nil, failures.explain(failure, "in " .. self.title, "ConfigError", hint)
  end
  return answer, failure and self:explain(failure)
end

---@private
---@param rt Runtime
---@param current Settings
---@param access GitAccess
---@param wanted { revision: string, title: string, anew: boolean? }
---@return Release? release
---@return Failure? failure
function Release.resolve(rt, current, access, wanted)
  local roots, failure = settings.roots(rt, current)
  if not roots then
    return nil, failure
  end
  local own = access.credential or {}
  local ca = access.roots and roots .. "\n" .. access.roots or text.given(roots)
  local release = setmetatable({
    rt = rt,
    settings = current,
    remote = { url = access.url, ca = ca, username = own.username, password = own.token },
    access = access,
    pod_credential = access.pod_credential,
    own_roots = access.roots,
    title = wanted.title,
  }, Release)
  failure = access.site_token and release:take_token() or nil
  if failure then
    return nil, failure
  end
  local found
  found, failure = release:call("resolve", wanted.revision, { fresh = wanted.anew })
  if not found then
    return nil, failure
  end
  release.commit = found.commit
  return release, nil
end

---A repository that the site names.
---@param rt Runtime
---@param current Settings
---@param source { url: string, revision: string, title: string, anonymous: boolean?, advice: string?, anew: boolean? } `anonymous` sends no token, and `advice` is the hint if the host refuses
---@return Release? release
---@return Failure? failure
function Release.at(rt, current, source)
  return Release.resolve(
    rt,
    current,
    { url = source.url, site_token = not source.anonymous, advice = source.advice },
    source
  )
end

---The repository that a Deployment names, read with what that Deployment may use.
---@param rt Runtime
---@param current Settings
---@param deployment Deployment
---@param options? { anew: boolean?, commit: string? } with `anew` even a tag is looked up again; `commit` stands in for spec.release
---@return Release? release
---@return Failure? failure
function Release.of(rt, current, deployment, options)
  local repository, revision = git_url.named_by(deployment.spec), text.given(deployment.spec.release)
  if not (repository and revision) then
    return nil, failures.config("spec.release is required, and so is spec.repoName or spec.repoURL")
  elseif revision:find("[%c%s]") then
    return nil, failures.config(("spec.release must be a tag, branch or commit, not %q"):format(revision))
  end
  local access, failure = git_access.of(rt, current, deployment)
  if not access then
    return nil, failure
  end
  options = options or {}
  local title = ("%s at %s"):format(repository, revision)
  return Release.resolve(
    rt,
    current,
    access,
    { revision = options.commit or revision, title = title, anew = options.anew }
  )
end

---For an engine whose pod clones the repository: why it could not. The operator may have read with a token that the
---pod does not get.
---@return Failure?
function Release:check_clone()
  if self.pod_credential or not self.remote.password then
    return nil
  end
  -- No ref has an empty name, so this takes a listing and no second fetch.
  local _, failure = self.rt.git.resolve({ url = self.remote.url, ca = self.remote.ca }, "")
  if not failure or failure.kind == "NoSuchRef" then
    return nil
  elseif is_refusal(failure) or failure.status == 404 then
    local message = "the pod cannot clone %s: it is private, and the site's token is copied only to pipelineNamespaces"
    local hint = ("Either %s, or ask the cluster's administrator to add this namespace to pipelineNamespaces."):format(
      git_access.NAME_A_SECRET
    )
    return tables.merge(failures.config(message:format(self.title), hint), { category = "CredentialError" })
  end
  return self:explain(failure)
end

---@private
---@param verb "read"|"list"
---@param path string
---@param field string
---@return any
---@return Failure?
function Release:ask(verb, path, field)
  local clean, failure = paths.clean(path, field)
  if not clean then
    return nil, failure
  end
  return self:call(verb, self.commit, clean, field)
end

-- A burst reads the same few files again and again, and a file at a commit never changes.
local remembered, remembered_size = {}, 0
local MOST_REMEMBERED = 512 * 1024

---As in the runtime's cache, what one credential has read is not given to another.
---@private
---@return string
function Release:reader()
  if not self.reader_digest then
    local remote, digests = self.remote, {}
    for index, field in ipairs({ "url", "username", "password", "ca" }) do
      digests[index] = self.rt.hash.sha256(remote[field] or "")
    end
    self.reader_digest = self.rt.hash.sha256(table.concat(digests))
  end
  return self.reader_digest
end

---@param path string
---@param field string the field of the Deployment that the path is from
---@return string? content
---@return Failure? failure
function Release:read(path, field)
  local key = ("%s %s %s"):format(self:reader(), self.commit, path)
  if remembered[key] then
    return remembered[key]
  end
  local content, failure = self:ask("read", path, field)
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
function Release:list(path, field)
  return self:ask("list", path, field)
end

---The one document of a YAML or JSON file, with every scalar as it was typed. An empty file gives an empty map.
---@param path string
---@param field string
---@return table? document
---@return Failure? failure
function Release:document(path, field)
  local content, failure = self:read(path, field)
  if not content then
    return nil, failure
  end
  local documents, yaml_failure = self.rt.yaml.decode(content, { as_typed = true })
  if not documents then
    return nil, failures.explain(yaml_failure, path, "ConfigError", failures.MEND_THE_FILE)
  elseif #documents > 1 then
    return nil, failures.config(("%s has %d documents, and must have one"):format(path, #documents))
  elseif documents[1] ~= nil and type(documents[1]) ~= "table" then
    return nil, failures.config(path .. " must hold `name: value` lines, and holds plain text")
  end
  return documents[1] or {}
end

return Release
