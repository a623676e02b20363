-- A Deployment's repository at the one commit that its release stands for. Its files are those of a full checkout:
-- submodules and files in LFS are fetched when they are read.
local Repository = require("services.git_repository")
local Submodules = require("services.git_submodules")
local failures = require("lib.failures")
local git_access = require("services.git_access")
local git_lfs = require("services.git_lfs")
local git_url = require("lib.git_url")
local paths = require("lib.paths")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local need, fail = step.need, step.fail

local MOST_ENTRIES, DEEPEST = 20000, 20

---A repository at one commit. Submodules and files in LFS are fetched when they are read.
---@class Release
---@field remote GitRemote
---@field commit string
---@field credential? Credential the site's, where it is sent
---@field pod_credential? PodCredential nil if a run's pod gets none
---@field own_roots? string the ca.crt of spec.gitSecret, which `remote.ca` includes
---@field private rt Runtime
---@field private repository Repository
---@field private submodules Submodules
local Release = {}
Release.__index = Release

---Fetches the commit. Unlike the functions below, it ends the step at a failure.
---@param rt Runtime
---@param current Settings
---@param access GitAccess
---@param wanted { revision: string, title: string, anew: boolean? }
---@return Release
function Release.open(rt, current, access, wanted)
  local repository = Repository.new(rt, current, access, wanted.title)
  repository:resolve(wanted.revision, wanted.anew)
  return setmetatable({
    rt = rt,
    repository = repository,
    submodules = Submodules.new(repository),
    remote = repository.remote,
    commit = repository.commit,
    credential = repository.credential,
    pod_credential = access.pod_credential,
    own_roots = access.roots,
  }, Release)
end

---A repository that the site names.
---@param rt Runtime
---@param current Settings
---@param source { url: string, revision: string, title: string, anonymous: boolean?, advice: string?, anew: boolean? } `anonymous` sends no token, and `advice` is the hint if the host refuses
---@return Release? release
---@return Failure? failure
function Release.at(rt, current, source)
  local access = { url = source.url, site_token = not source.anonymous, advice = source.advice }
  return step.try(Release.open, rt, current, access, source)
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
  options = options or {}
  local title = ("%s at %s"):format(repository, revision)
  local wanted = { revision = options.commit or revision, title = title, anew = options.anew }
  return step.try(function()
    return Release.open(rt, current, git_access.of(rt, current, deployment), wanted)
  end)
end

---For an engine whose pod clones the repository: why it could not. The operator may have read with a token that the
---pod does not get.
---@return Failure?
function Release:check_clone()
  if self.pod_credential or not self.remote.password then
    return nil
  end
  -- Tests whether Git answers without the token. No ref has an empty name, so this only lists the refs and fetches
  -- nothing.
  local _, failure = self.rt.git.resolve({ url = self.remote.url, ca = self.remote.ca }, "")
  if not failure or failure.kind == "NoSuchRef" then
    return nil
  elseif Repository.is_refusal(failure) or failure.status == 404 then
    local message = "the pod cannot clone %s: it is private, and the site's token is copied only to pipelineNamespaces"
    local hint = ("Either %s, or ask the cluster's administrator to add this namespace to pipelineNamespaces."):format(
      git_access.NAME_A_SECRET
    )
    return tables.merge(failures.config(message:format(self.repository.title), hint), { category = "CredentialError" })
  end
  return self.repository:explain(failure)
end

---@class Checkout
---@field path string from the top of the release, which is ""
---@field url string
---@field commit string
---@field lfs_url? string
---@field lfs_refusal? string why there is no `lfs_url`

---For an engine whose pod clones the repository: what to check out, with each submodule after its parent. All of them
---are fetched for this, except those that are marked `update = none`.
---@return Checkout[]? checkouts
---@return Failure? failure
function Release:checkouts()
  return step.try(function()
    local checkouts = {}
    for index, part in ipairs(self.submodules:all()) do
      local lfs, refusal = step.try(git_lfs.access, part.repository, self.repository.access)
      if refusal and refusal.category ~= "ConfigError" then
        fail(refusal)
      end
      checkouts[index] = {
        path = part.path,
        url = part.repository.remote.url,
        commit = part.repository.commit,
        lfs_url = lfs and lfs.url,
        lfs_refusal = refusal and refusal.message,
      }
    end
    return checkouts
  end)
end

---Asks whichever repository has the path.
---@private
---@param path string
---@param field string
---@param ask fun(repository: Repository, path: string): any
---@return any
---@return Failure?
function Release:ask(path, field, ask)
  return step.try(function()
    return self.submodules:follow(need(paths.clean(path, field)), ask)
  end)
end

---A file of up to 16 MiB, by its path from the top of the repository.
---@param path string
---@param field string the field of the Deployment that the path is from
---@return string? content
---@return Failure? failure
function Release:read(path, field)
  return self:ask(path, field, function(repository, inner_path)
    local content = repository:read(inner_path, field)
    return git_lfs.is_pointer(content) and git_lfs.fetch(repository, self.repository.access, inner_path, content)
      or content
  end)
end

---A submodule is listed as a folder.
---@param path string
---@param field string
---@return table<string, GitEntryType>? entries
---@return Failure? failure
function Release:list(path, field)
  return self:ask(path, field, function(repository, inner_path)
    local entries = repository:list(inner_path, field)
    for name, entry_type in pairs(entries) do
      entries[name] = entry_type == "submodule" and "folder" or entry_type
    end
    return entries
  end)
end

---@class ReleaseEntry
---@field path string
---@field name string
---@field type GitEntryType as its folder lists it
---@field skipped? boolean `skip` chose it
---@field failure? Failure why it cannot be listed, as with a broken link or a submodule that cannot be fetched

---Every entry below a folder, at any depth and in order of names, except the folders that the walk enters. Links to
---folders are followed. It fails past 20,000 entries or 20 levels, and with NotAFolder if `folder` is a file.
---@param folder string
---@param field string
---@param skip? fun(entry: ReleaseEntry): boolean? whether to leave an entry unopened
---@return ReleaseEntry[]? entries
---@return Failure? failure
function Release:walk(folder, field, skip)
  local found, seen = {}, 0

  ---@param parent string
  ---@param types table<string, GitEntryType>
  ---@param depth integer
  local function visit(parent, types, depth)
    if depth > DEEPEST then
      fail(failures.config(("%s is more than %d folders deep, or a link leads in a circle"):format(parent, DEEPEST)))
    end
    for _, name in ipairs(tables.sorted_keys(types)) do
      self.rt.yield()
      seen = seen + 1
      if seen > MOST_ENTRIES then
        fail(
          failures.config(("%s has more than %d files and folders"):format(text.given(folder) or field, MOST_ENTRIES))
        )
      end
      local entry = { path = parent == "" and name or parent .. "/" .. name, name = name, type = types[name] }
      entry.skipped = skip and skip(entry) or nil
      local inner, failure
      if entry.type ~= "file" and not entry.skipped then
        inner, failure = self:list(entry.path, field)
      end
      if inner then
        visit(entry.path, inner, depth + 1)
      elseif failure and (failure.retryable or failure.kind == "InProgress") then
        fail(failure)
      else
        entry.failure = failure and failure.kind ~= "NotAFolder" and failure or nil
        table.insert(found, entry)
      end
    end
  end

  return step.try(function()
    visit(folder, need(self:list(folder, field)), 0)
    return found
  end)
end

---The one document of a YAML or JSON file, with every scalar as it was typed. An empty file gives an empty map.
---@param path string
---@param field string
---@return table? document
---@return Failure? failure
function Release:document(path, field)
  return step.try(function()
    local documents, failure = self.rt.yaml.decode(need(self:read(path, field)), { as_typed = true })
    documents = need(documents, failure and failures.explain(failure, path, "ConfigError", failures.FIX_THE_FILE))
    if #documents > 1 then
      fail(failures.config(("%s has %d documents, and must have one"):format(path, #documents)))
    elseif documents[1] ~= nil and type(documents[1]) ~= "table" then
      fail(failures.config(path .. " must hold `name: value` lines, and holds plain text"))
    end
    return documents[1] or {}
  end)
end

return Release
