-- A Deployment's repository at the one commit that its release stands for.
local credentials = require("credentials")
local failures = require("lib.failures")
local paths = require("lib.paths")
local settings = require("services.settings")
local tables = require("lib.tables")
local text = require("lib.text")

---@class Release
---@field remote GitRemote
---@field commit string
---@field credential Credential
---@field private rt Runtime
---@field private settings? Settings that say where the token is; nil if none is sent
---@field private title string
local Release = {}
Release.__index = Release

local ABOUT_THE_FILE = tables.set("NoSuchFile NotAFile NotAFolder BadPath TooLarge")

---@param rt Runtime
---@param current Settings
---@param spec DeploymentSpec
---@return string? url
---@return Failure? failure
local function url_of(rt, current, spec)
  local name = text.given(spec.repoName)
  if not (name and text.given(spec.release)) then
    return nil, failures.config("spec.repoName and spec.release are both required")
  end
  local wrapped = "/" .. name .. "/"
  if name:find("[^%w._/-]") or wrapped:find("//") or wrapped:find("/%.%.?/") then
    return nil, failures.config(("spec.repoName must be a name or owner/name, not %q"):format(name))
  end
  if spec.release:find("[%c%s]") then
    return nil, failures.config(("spec.release must be a tag, branch or commit, not %q"):format(spec.release))
  end
  if not current.gitBaseURL then
    return nil, settings.fault(rt, "gitBaseURL is not set")
  end
  return ("%s/%s.git"):format(current.gitBaseURL, name:gsub("%.git$", ""))
end

---@param failure Failure?
---@return boolean
local function is_refusal(failure)
  return failure ~= nil and (failure.status == 401 or failure.status == 403)
end

---@param failure Failure
---@param title string
---@return Failure
local function explain(failure, title)
  local hint = "Check that the repository and the release exist, and that the Git token may read them."
  if is_refusal(failure) then
    hint = "Check that the Git token is valid and may read the repository, and that the repository exists."
    return failures.explain(failure, "Git refused access to " .. title, "CredentialError", hint)
  elseif failure.kind == "TooLarge" then
    hint = "A fetch takes the release's whole history: deploy from a smaller repository, or from a branch with less."
  elseif failure.kind == "Certificate" then
    hint = "Put the Git host's certificate authority into the setting caBundle."
  end
  return failures.explain(failure, "cannot fetch " .. title, "CloneError", hint)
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

---Any call can reach the Git host, and a token that it refuses may have been rotated.
---@private
---@param verb "resolve"|"read"|"list"
---@param revision string
---@param detail table|string the options, or the path
---@param field? string the field of the Deployment that the path is from
---@return any
---@return Failure?
function Release:call(verb, revision, detail, field)
  local answer, failure = self.rt.git[verb](self.remote, revision, detail)
  if is_refusal(failure) and self.settings then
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
  return answer, failure and explain(failure, self.title)
end

---@param rt Runtime
---@param current Settings
---@param source { url: string, revision: string, title: string, anonymous: boolean?, anew: boolean? } `anonymous` sends no token
---@return Release? release
---@return Failure? failure
function Release.at(rt, current, source)
  local roots, failure = settings.roots(rt, current)
  if not roots then
    return nil, failure
  end
  local remote = { url = source.url, ca = text.given(roots) }
  local release = setmetatable({ rt = rt, remote = remote, credential = {}, title = source.title }, Release)
  if not source.anonymous then
    release.settings = current
    failure = release:take_token()
  end
  if failure then
    return nil, failure
  end
  local found
  found, failure = release:call("resolve", source.revision, { fresh = source.anew })
  if not found then
    return nil, failure
  end
  release.commit = found.commit
  return release, nil
end

---@param rt Runtime
---@param current Settings
---@param spec DeploymentSpec
---@param anew? boolean even a tag is looked up again: it may have been moved to mend the last attempt
---@return Release? release
---@return Failure? failure
function Release.open(rt, current, spec, anew)
  local url, failure = url_of(rt, current, spec)
  if not url then
    return nil, failure
  end
  local title = ("%s at %s"):format(spec.repoName, spec.release)
  return Release.at(rt, current, { url = url, revision = spec.release, title = title, anew = anew })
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

---@param path string
---@param field string the field of the Deployment that the path is from
---@return string? content
---@return Failure? failure
function Release:read(path, field)
  local key = ("%s %s %s"):format(self.remote.url, self.commit, path)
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
