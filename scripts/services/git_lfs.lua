-- Files in Git LFS. Git holds only a pointer, with the file's size and SHA-256. The batch API tells where the file is.
local Repository = require("services.git_repository")
local failures = require("lib.failures")
local git_access = require("services.git_access")
local git_url = require("lib.git_url")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local need, fail = step.need, step.fail

---@alias LfsPointer { oid: string, size: integer }

local git_lfs = {}

local MEDIA_TYPE = "application/vnd.git-lfs+json"
local VERSIONS = tables.set([[
  https://git-lfs.github.com/spec/v1 https://hawser.github.com/spec/v1 http://git-media.io/v/2
]])
local REDIRECTS = { [301] = true, [302] = true, [303] = true, [307] = true, [308] = true }
local LONGEST_POINTER, LARGEST_FILE, LARGEST_REPLY = 1024, 16 * 1024 * 1024, 256 * 1024
local MOST_REDIRECTS, DOWNLOAD_SECONDS = 5, 120
local PUSH_IT = "Check that the file was uploaded: `git lfs push --all origin` sends every one."

-- A large manifest is read over many reconciles, and is downloaded once for them.
---@type FileCache
local DOWNLOADS = { key = "git_lfs files", bytes = LARGEST_FILE + LONGEST_POINTER, seconds = 60 }

---A damaged pointer counts too, so that it is never taken for the file's content.
---@param content string
---@return boolean
function git_lfs.is_pointer(content)
  return #content <= LONGEST_POINTER and VERSIONS[content:match("^[%s\239\187\191]*version (%S+)") or ""] == true
end

---@param content string
---@return LfsPointer?
local function parse_pointer(content)
  local oid, digits = content:match("\noid sha256:(%x+)\r?\n"), (content .. "\n"):match("\nsize (%d+)\r?\n")
  local size = digits and math.tointeger(tonumber(digits))
  -- A pointer with an LFS extension is refused, since its file must pass through a program that only the author has.
  return oid and #oid == 64 and size and not content:find("\next%-") and { oid = oid:lower(), size = size } or nil
end

---The LFS server of a repository, and what it is asked with. A URL in .lfsconfig follows a submodule's rules.
---@param repository Repository
---@param release GitAccess that of the release's own repository
---@return GitAccess
function git_lfs.access(repository, release)
  local values, own_url = {}, repository.remote.url
  for _, entry in ipairs(repository:config(".lfsconfig")) do
    values[("%s.%s.%s"):format(entry.section, entry.name, entry.key)] = text.given(entry.value)
  end
  local written = values["lfs..url"] or values["remote.origin.lfsurl"]
  if not written then
    return tables.merge(repository.access, { url = own_url:gsub("/$", ""):gsub("%.git$", "") .. ".git/info/lfs" })
  end
  local url = git_url.resolve(written, own_url)
  local parsed, problem = url and git_url.split(url), nil
  if not parsed then
    problem = failures.config("it must be an HTTP(S) one, with no query and no .. step", failures.FIX_THE_FILE)
  elseif parsed.server ~= assert(git_url.split(own_url)).server then
    problem = step.failure_of(git_access.check_host, repository.settings, parsed)
  end
  if problem then
    fail(failures.explain(problem, "the URL in .lfsconfig", "ConfigError"))
  end
  return git_access.named_in(repository.rt, repository.settings, release, assert(url))
end

---Requests a URL that the reply from `from` has named. As with Git's own redirects, HTTPS never leads to HTTP.
---@param rt Runtime
---@param request HttpRequest
---@param from string
---@param credentials table<string, string|Secret> headers for the server of the request, and none that it redirects to
---@return HttpResponse? response
---@return Failure? failure
local function send(rt, request, from, credentials)
  local url, home = tostring(request.url), nil
  for _ = 0, MOST_REDIRECTS do
    local target = not url:find("[%c%s]") and git_url.split(url)
    if not target or (from:find("^https:") and not url:find("^https:")) then
      return nil, { kind = "Invalid", retryable = false, message = "the LFS server leads to no plain HTTPS URL" }
    end
    home = home or target.server
    local headers = tables.merge(request.headers, target.server == home and credentials or nil)
    local response, failure = rt.http.request(tables.merge(request, { url = url, headers = headers }))
    local location = failure and REDIRECTS[failure.status] and tables.dig(failure, "response", "headers", "location")
    if not location then
      if failure then -- a 403 with Retry-After is how GitHub signals a rate limit
        failure.retryable, failure.response = failure.retryable or (failure.status == 403 and failure.after ~= nil), nil
      end
      return response, failure
    end
    from, url = url, location:find("^/[^/]") and target.server .. location or location
  end
  return nil, { kind = "Invalid", retryable = false, message = "the LFS server redirects too often" }
end

---@param rt Runtime
---@param remote GitRemote
---@return table<string, string|Secret> headers
local function basic_auth(rt, remote)
  local pair = remote.password and (remote.username or "git") .. ":" .. remote.password
  return { Authorization = pair and "Basic " .. rt.hash.base64(pair) }
end

---@param rt Runtime
---@param remote GitRemote of the LFS server
---@param pointer LfsPointer
---@return { href: string, header: table<string, string> } action
local function locate(rt, remote, pointer)
  local response = need(send(rt, {
    url = remote.url .. "/objects/batch",
    headers = { Accept = MEDIA_TYPE, ["Content-Type"] = MEDIA_TYPE },
    json = { operation = "download", transfers = { "basic" }, objects = { pointer }, hash_algo = "sha256" },
    ca = remote.ca,
    size_limit = LARGEST_REPLY,
  }, remote.url, basic_auth(rt, remote)))
  local object = tables.dig(rt.json.decode(response.body), "objects", 1)
  local code, href = tables.dig(object, "error", "code"), text.given(tables.dig(object, "actions", "download", "href"))
  if math.type(code) == "integer" then
    local said = rt.secret.scrub(text.given(object.error.message) or "no reason", { remote.password })
    local message = ("the LFS server answered %d: %s"):format(code, text.head(said, 200))
    fail({ kind = "NotServed", retryable = code == 429 or code >= 500, message = message, hint = PUSH_IT })
  elseif not href then
    fail({ kind = "BadReply", retryable = true, message = "the LFS server's reply has no address for the file" })
  end
  local header, given = {}, tables.dig(object, "actions", "download", "header")
  for _, name in ipairs(type(given) == "table" and tables.sorted_keys(given) or {}) do
    local value = given[name]
    if type(value) ~= "string" or (name .. value):find("%c") or type(name) ~= "string" then
      fail({ kind = "BadReply", retryable = true, message = "the LFS server's reply has a malformed header" })
    end
    header[name:lower() == "authorization" and "Authorization" or name] = value
  end
  -- An address that is signed already may refuse a second credential.
  local wants_token = object.authenticated ~= true and assert(href):sub(1, #remote.url + 1) == remote.url .. "/"
  return { href = href, header = tables.merge(wants_token and basic_auth(rt, remote) or nil, header) }
end

---@param rt Runtime
---@param remote GitRemote
---@param pointer LfsPointer
---@return string content
local function download(rt, remote, pointer)
  local action = locate(rt, remote, pointer)
  local request =
    { url = action.href, ca = remote.ca, timeout = DOWNLOAD_SECONDS, size_limit = pointer.size + LARGEST_REPLY }
  local response, failure = send(rt, request, remote.url, action.header)
  if failure and failure.kind ~= "TooLarge" then
    fail(failure)
  elseif not (response and #response.body == pointer.size and rt.hash.sha256(response.body) == pointer.oid) then
    local message = "what the LFS server sent does not have the size and SHA-256 that the pointer states"
    fail({ kind = "Mismatch", retryable = false, message = message, hint = PUSH_IT })
  end
  return assert(response).body
end

---The file that a pointer stands for.
---@param repository Repository which has the pointer
---@param release GitAccess that of the release's own repository
---@param path string
---@param content string the pointer
---@return string content
function git_lfs.fetch(repository, release, path, content)
  local rt, title = repository.rt, ("%s, in the Git LFS of %s"):format(path, repository.title)
  local pointer = parse_pointer(content)
  local server, failure = step.try(function()
    if not pointer then
      fail(failures.config("its pointer is damaged, or needs an LFS extension", failures.FIX_THE_FILE))
    elseif pointer.size > LARGEST_FILE then
      local too_large = failures.config(("it is larger than %d bytes"):format(LARGEST_FILE), failures.FIX_THE_FILE)
      fail(tables.merge(too_large, { kind = "TooLarge" }))
    end
    return Repository.new(rt, repository.settings, git_lfs.access(repository, release), title)
  end)
  server = need(server, failure and failures.explain(failure, title, "ConfigError"))
  ---@cast pointer LfsPointer
  return server:call_cached(DOWNLOADS, ("%s %d"):format(pointer.oid, pointer.size), function(remote)
    return step.try(download, rt, remote, pointer)
  end)
end

return git_lfs
