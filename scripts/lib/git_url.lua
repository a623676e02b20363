-- The URL of a Git repository. Only a form that every client and server reads alike is taken, since its host and path
-- decide who gets a token.
local text = require("lib.text")

---@class GitURL
---@field host string in lower case
---@field port integer
---@field server string scheme://host, with the port unless it is the scheme's own
---@field path string with no slash at its end

local git_url = {}

git_url.EXPECTED = "must be an https:// or http:// URL with a path, and with no user, query, space or .. step"

local LONGEST = 1024
local SSH_SCHEMES = { ssh = true, ["git+ssh"] = true, ["ssh+git"] = true }
local DEFAULT_PORTS = { http = 80, https = 443 }
-- A server may decode these before it follows the path: control characters, %, dot, slash and backslash.
local REFUSED_ESCAPES = { "%%[01]", "%%2[5ef]", "%%5c", "%%7f" }

---The server of any HTTP(S) URL, and the rest as it is written.
---@param url string
---@return GitURL?
function git_url.split(url)
  local scheme, authority, path = url:match("^(https?)://([^/]+)(.*)$")
  if not scheme then
    return nil
  end
  local host, digits = authority:lower():match("^(.*):(%d%d?%d?%d?%d?)$")
  host = host or authority:lower()
  if not (host:find("^[%w._-]+$") or host:find("^%[[%x:.]+%]$")) then
    return nil
  end
  local port = tonumber(digits) or DEFAULT_PORTS[scheme]
  local server = ("%s://%s%s"):format(scheme, host, port == DEFAULT_PORTS[scheme] and "" or ":" .. port)
  return { host = host, port = port, server = server, path = (path:gsub("/$", "")) }
end

---A URL that a Deployment may name. The CRD has the same rule.
---@param url string
---@return GitURL?
function git_url.parse(url)
  local parsed = #url <= LONGEST and git_url.split(url)
  if not parsed or parsed.path == "" then
    return nil
  end
  local steps = parsed.path:lower() .. "/"
  for _, escape in ipairs(REFUSED_ESCAPES) do
    if steps:find(escape) then
      return nil
    end
  end
  local is_plain = not (steps:find("/%.?%.?/") or steps:gsub("%%%x%x", ""):find("[^%w._~+@/-]"))
  return is_plain and parsed or nil
end

---The URL that one in .gitmodules or .lfsconfig stands for, if a Deployment could name it. A relative one starts at the
---parent's and never leaves its server. The operator has no SSH key, so an SSH URL is read as the web address of the
---same repository. A user name in the URL is dropped: the token comes with its own.
---@param written string
---@param parent string the URL of the repository that has the file
---@return string?
function git_url.resolve(written, parent)
  if #written > LONGEST then
    return nil
  end
  local base, url = assert(git_url.split(parent)), written:gsub(" ", "%%20")
  local scheme, authority, path = url:match("^(%a[%w+]*)://([^/]*)(.*)$")
  if url:find("^%.%.?/") then
    path = base.path
    while url:find("^%.%.?/") do
      path, url = url:find("^%.%./") and (path:match("^(.*)/") or "") or path, url:match("^%.+/(.*)$")
    end
    url = ("%s%s/%s"):format(base.server, path, url)
  elseif scheme and not SSH_SCHEMES[scheme:lower()] then
    url = ("%s://%s%s"):format(scheme:lower(), authority:match("^.*@(.*)$") or authority, path)
  else
    if not scheme then
      authority, path = url:match("^([^/:]+):([^:]+)$")
    end
    local host = authority and (authority:match("^.*@(.*)$") or authority):gsub(":%d*$", ""):lower()
    url = host and ("%s/%s"):format(host == base.host and base.server or "https://" .. host, path:match("^/?(.*)$"))
      or ""
  end
  local parsed = git_url.parse(url)
  return parsed and parsed.server .. parsed.path or nil
end

---The repository of a spec, as it is written there.
---@param spec DeploymentSpec
---@return string?
function git_url.named_by(spec)
  return text.given(spec.repoURL) or text.given(spec.repoName)
end

return git_url
