-- Finds the credentials in a hook's HTTP request and in its reply. Nothing marks them there, so they are told by the
-- name that they have, and by their look.
local credentials = {}

local HIDDEN = "<redacted>"
local NAMES = "auth cookie credential jwt key pass private pwd secret session signature token"
local NAMED_VALUES = { "(=[\"']?)([^%s&\"'<;?]+)", '("?: +["\']?)([^\n"\'<]+)', '(":")([^"<]+)', "(>)([^<\n]+)" }
local UUID = ("%x"):rep(8) .. ("%-%x%x%x%x"):rep(4)

---@param name any
---@return boolean
local function is_named_so(name)
  local words = tostring(name):lower():gsub("authors?%f[%A]", ""):gsub("passed", "")
  for word in NAMES:gmatch("%S+") do
    if words:find(word, 1, true) then
      return true
    end
  end
  return words == "sig"
end

---Whether a machine has made it up. A commit is no secret.
---@param word string
---@return boolean
local function is_random(word)
  for run in word:gmatch("%w+") do
    if #run >= 16 and run:find("%d") and run:find("%a") and not (#run == 40 and not run:find("[^%da-f]")) then
      return true
    end
  end
  return word:find(UUID) ~= nil
end

---@param found string[]
---@param secret string
---@return string
local function hide(found, secret)
  found[#found + 1] = secret ~= HIDDEN and secret or nil
  found[#found + 1] = secret:match("^%a+ (%S+)$") -- as in "Bearer TOKEN"
  return HIDDEN
end

---@param text string such as a URL, a form or a page
---@param found string[] gets what is taken out
---@return string
function credentials.out_of_text(text, found)
  text = text:gsub("(://[^/@:%s]*:)([^/@%s]+)@", function(before, password)
    return before .. hide(found, password) .. "@"
  end)
  for _, pattern in ipairs(NAMED_VALUES) do
    text = text:gsub("%f[%w_-]([%w_-]+)" .. pattern, function(name, sign, value)
      return is_named_so(name) and name .. sign .. hide(found, value) or nil
    end)
  end
  return (
    text:gsub(text:find("://", 1, true) and "[%w_+-]+" or "[%w_+/.-]+=*", function(word)
      return is_random(word) and hide(found, word) or nil
    end)
  )
end

---@param node any edited in place
---@param found string[] gets what is taken out
---@param is_hidden? boolean a field above it is named like a credential
---@return any
function credentials.out_of_value(node, found, is_hidden)
  for key, member in pairs(type(node) == "table" and node or {}) do
    node[key] = credentials.out_of_value(member, found, is_hidden or is_named_so(key))
  end
  if type(node) == "string" and node ~= "" then
    return is_hidden and hide(found, node) or credentials.out_of_text(node, found)
  end
  return node
end

---All the text goes if a hook's address is named like a credential, as /oauth/token and /v1/secret/db are.
---@param rt Runtime
---@param request StageRequest
---@param response HttpResponse
---@param found string[] gets what is taken out
---@return HttpResponse
function credentials.out_of_reply(rt, request, response, found)
  local is_hidden = request.by_site
    and is_named_so(rt.secret.reveal(request.arguments[1].url):match("://[^/]*([^?#]*)"))
  local decoded = rt.json.decode(response.body)
  local body = type(decoded) == "table" and rt.json.encode(credentials.out_of_value(decoded, found, is_hidden))
    or credentials.out_of_value(response.body, found, is_hidden)
  return { status = response.status, headers = { ["content-type"] = response.headers["content-type"] }, body = body }
end

return credentials
