-- Which repository a Deployment may read, and with whose token.
--
-- With spec.gitSecret it reads with that Secret and with nothing of the site's. Without one it reads with the site's
-- token where `site_token_barred` finds no objection, and otherwise with no token. A refusal ends the step.
local credentials = require("credentials")
local failures = require("lib.failures")
local git_secret = require("services.git_secret")
local git_url = require("lib.git_url")
local hosts = require("lib.hosts")
local run_access = require("services.run_access")
local secrets = require("services.secrets")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local need, fail = step.need, step.fail

---How a run's pod authenticates its clone.
---@class PodCredential
---@field secret string in the Deployment's namespace
---@field token_key "token"|"password"
---@field username_key? "username"
---@field server string the only one that may get the token, as scheme://host[:port]

---@class GitAccess
---@field url string
---@field namespace? string the Deployment's, which decides whether the site's token may be sent
---@field site_token? boolean the site's token is sent
---@field credential? Credential the Deployment's own
---@field roots? string the Deployment's own, in PEM
---@field pod_credential? PodCredential
---@field advice? string what to do if the host refuses, or knows no such repository

local git_access = {}

git_access.NAME_A_SECRET = "name a Secret with a token in spec.gitSecret"

---@param current Settings
---@return string[] globs the setting gitHosts, or its default
function git_access.allowed_hosts(current)
  local base = current.gitBaseURL and git_url.split(current.gitBaseURL)
  return current.gitHosts or { base and ("%s:%d"):format(base.host, base.port) or nil }
end

---Fails if `gitHosts` bars a server.
---@param current Settings
---@param url GitURL
function git_access.check_host(current, url)
  if not hosts.allow(git_access.allowed_hosts(current), url.host, url.port) then
    local hint = ("Ask the cluster's administrator to add %s to gitHosts."):format(url.server:match("//(.*)"))
    fail(failures.config(("%s is not among the hosts in the setting gitHosts"):format(url.server), hint))
  end
end

---@param rt Runtime
---@param current Settings
---@param name string
---@return string url
local function url_of_name(rt, current, name)
  local wrapped = "/" .. name .. "/"
  if name:find("[^%w._/-]") or wrapped:find("//") or wrapped:find("/%.%.?/") then
    fail(failures.config(("spec.repoName must be a name or owner/name, not %q"):format(name)))
  elseif not current.gitBaseURL then
    fail(settings.fault(rt, "gitBaseURL is not set"))
  end
  local url = ("%s/%s"):format(current.gitBaseURL, name)
  if url:find("/_git/[^/]+$") then -- Azure Repos takes .git for a part of the name
    return url
  end
  return url:gsub("%.git$", "") .. ".git"
end

---@param rt Runtime
---@param current Settings
---@param spec DeploymentSpec
---@return string url
local function url_of(rt, current, spec)
  local url = text.given(spec.repoURL)
  if not url then
    return url_of_name(rt, current, spec.repoName or "")
  elseif text.given(spec.repoName) then
    -- A spec may not have both. A site's `admit` might check only repoName, while repoURL is what would run.
    fail(failures.config("spec may have only one of repoName and repoURL"))
  end
  local parsed = git_url.parse(url)
  if not parsed then -- it is not quoted, since it may have a password in it
    fail(failures.config("spec.repoURL " .. git_url.EXPECTED))
  end
  local failure = step.failure_of(git_access.check_host, current, parsed)
  if failure then
    fail(failures.explain(failure, "spec.repoURL", "ConfigError"))
  end
  return url
end

---@param name string of the Secret
---@param stored StoredCredential
---@param url GitURL
---@return PodCredential?
local function pod_credential(name, stored, url)
  return stored.token_key
    and { secret = name, token_key = stored.token_key, username_key = stored.username_key, server = url.server }
end

---Reads `spec.gitSecret` as the spec's account. A PipelineRun file may name another account, but that file cannot be
---read without the Secret.
---@param rt Runtime
---@param deployment Deployment
---@param url GitURL
---@return table access
local function own_access(rt, deployment, url)
  local namespace, name = deployment.metadata.namespace, assert(deployment.spec.gitSecret)
  local account, about = text.given(deployment.spec.serviceAccountName) or run_access.ACCOUNT, "spec.gitSecret " .. name
  local secret, failure = rt.kube.as(namespace, account).get(secrets.ref(namespace, name))
  local hint = ("The Secret must exist, and service account %s needs the right to get it."):format(account)
  secret = need(secret, failure and failures.explain(failures.allow_late(failure), about, "CredentialError", hint))
  if not git_secret.is_for(secret, url.server) then
    local message = ("%s: its tekton.dev/git-* annotations name other servers than %s"):format(about, url.server)
    hint = "Name a Secret with a token for this server, or add the server to the annotations."
    fail(tables.merge(failures.config(message, hint), { category = "CredentialError" }))
  end
  local stored = git_secret.credential(rt, secret)
  local access = {
    pod_credential = pod_credential(name, stored, url),
    advice = ("Check that the repository exists, and that Secret %s has a valid token that may read it."):format(name),
  }
  failure = step.failure_of(function()
    access.credential, access.roots = git_secret.check(rt, stored), git_secret.roots(rt, secret)
    if not (stored.token or access.roots) then
      fail({ kind = "Invalid", retryable = false, message = "it has no key token or password" })
    end
  end)
  return need(access, failure and failures.explain(failure, about, "CredentialError", failures.FIX_AND_RERUN))
end

---Why the site's token is not sent, if it is not. It may open repositories outside gitBaseURL that the site does not
---mean to offer, so it reads those only for a namespace whose pods get a copy of it anyway.
---@param current Settings
---@param namespace string
---@param url GitURL
---@param base? GitURL
---@return string? why
local function site_token_barred(current, namespace, url, base)
  if not (base and base.server == url.server) then
    return "the site's token is only for the server of gitBaseURL"
  elseif not run_access.may_use_token(current, namespace) then
    return ("namespace %s is not in the setting credentialNamespaces"):format(namespace)
  elseif url.path:sub(1, #base.path + 1) ~= base.path .. "/" and not run_access.gets_token(current, namespace) then
    return "the repository is not under gitBaseURL"
  end
end

---Pods clone from the server of gitBaseURL with the namespace's github-ibm-pat: somebody's own, or the site's copy.
---@param rt Runtime
---@param namespace string
---@param url GitURL
---@param gets_copy boolean
---@return PodCredential?
local function namespace_credential(rt, namespace, url, gets_copy)
  local own = run_access.own_token(rt, namespace, gets_copy)
  if own then
    return git_secret.is_for(own, url.server)
        and pod_credential(run_access.GIT_SECRET, git_secret.credential(rt, own), url)
      or nil
  end
  local keys = { token_key = "password", username_key = "username" }
  return gets_copy and pod_credential(run_access.GIT_SECRET, keys, url) or nil
end

---@param rt Runtime
---@param current Settings
---@param namespace string
---@param url GitURL
---@return table access
local function site_access(rt, current, namespace, url)
  local base = current.gitBaseURL and git_url.split(current.gitBaseURL)
  local barred, has_token = site_token_barred(current, namespace, url, base), false
  if not barred then
    has_token = need(credentials.get(rt, current)).token ~= nil
    barred = not has_token and "the site has none" or nil
  end
  local gets_copy = has_token and run_access.gets_token(current, namespace)
  return {
    namespace = namespace,
    site_token = has_token,
    pod_credential = base and base.server == url.server and namespace_credential(rt, namespace, url, gets_copy) or nil,
    advice = barred
      and ("No token was sent, since %s. If the repository is private, %s."):format(barred, git_access.NAME_A_SECRET),
  }
end

---@param rt Runtime
---@param current Settings
---@param deployment Deployment
---@return GitAccess
function git_access.of(rt, current, deployment)
  local url = url_of(rt, current, deployment.spec)
  local parsed = git_url.split(url) or fail(settings.fault(rt, "gitBaseURL has no valid host name"))
  ---@cast parsed GitURL
  local access = text.given(deployment.spec.gitSecret) and own_access(rt, deployment, parsed)
    or site_access(rt, current, deployment.metadata.namespace, parsed)
  return tables.merge(access, { url = url })
end

---For a repository that the site's policy names. The site's token goes only to the server of gitBaseURL.
---@param rt Runtime
---@param current Settings
---@param repository string a name under gitBaseURL, or a whole URL
---@return GitAccess
function git_access.of_site(rt, current, repository)
  local url = repository:find("://") and repository or url_of_name(rt, current, repository)
  local parsed = git_url.parse(url) or fail(failures.config("a repository's URL " .. git_url.EXPECTED))
  ---@cast parsed GitURL
  local base = current.gitBaseURL and git_url.split(current.gitBaseURL)
  if base and base.server == parsed.server then
    return { url = url, site_token = true }
  end
  return { url = url, advice = "No token was sent, since the site's token is only for the server of gitBaseURL." }
end

---For a URL that a file in the release names: a submodule or an LFS server. The site's token goes only where it would if
---the Deployment had named that URL itself. Any other token stays on the server of the release.
---@param rt Runtime
---@param current Settings
---@param release GitAccess
---@param url string from `git_url.resolve`
---@return GitAccess
function git_access.named_in(rt, current, release, url)
  local parsed, home = assert(git_url.split(url)), assert(git_url.split(release.url))
  local access = release ---@type table
  if release.namespace then
    access = site_access(rt, current, release.namespace, parsed)
  elseif parsed.server ~= home.server then
    local advice =
      "No token was sent, since the release's is only for %s. Move the repository there, or make it public."
    access = { roots = release.roots, advice = advice:format(home.server) }
  end
  return tables.merge(access, { url = url })
end

return git_access
