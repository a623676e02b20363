-- Where an AWX is, as a tenant's Secret says, and which paths may be asked of it.

---@class AwxAddress
---@field origin string scheme, host and port
---@field base string the origin and the root, which tell one AWX from another
---@field name string the host alone, in lower case
---@field port integer
---@field root string the path that AWX is served under, or ""

local address = {}

local DEFAULT_PORTS = { http = 80, https = 443 }

---@param path string
---@return boolean
local function is_plain(path)
  return not (path:find("[^%w/._~+%%-]") or path:find("//", 1, true) or (path .. "/"):find("/%.%.?/"))
end

---It accepts fewer forms than libcurl does, so that the two cannot disagree about the host.
---@param host string
---@return AwxAddress?
function address.parse(host)
  local url = host:find("://", 1, true) and host or "https://" .. host
  local scheme, authority, path = url:match("^(%a+)://([^/]+)(.*)$")
  if not (scheme and DEFAULT_PORTS[scheme:lower()]) or #url > 1024 then
    return nil
  end
  scheme, authority, path = scheme:lower(), authority:lower(), path:match("^.*[^/]") or ""
  local name, port = authority:match("^(.*):(%d%d?%d?%d?%d?)$")
  name = name or authority
  if not (name:find("^%w[%w._-]*$") or name:find("^%[[%x:.]+%]$")) or not is_plain(path) then
    return nil
  end
  local origin = scheme .. "://" .. authority
  return {
    origin = origin,
    base = origin .. path,
    name = name,
    port = port and tonumber(port) or DEFAULT_PORTS[scheme],
    root = path,
  }
end

---One spelling for all the ways to write a base, such as with or without the default port.
---@param base string
---@return string
function address.canonical(base)
  local server = address.parse(base)
  return server and ("%s:%d%s"):format(server.name:gsub("%.$", ""), server.port, server.root) or base
end

---@param a string? a base
---@param b string?
---@return boolean
function address.is_same(a, b)
  return type(a) == "string" and type(b) == "string" and (a == b or address.canonical(a) == address.canonical(b))
end

---The URL of an absolute path, such as one in a reply from AWX. No path can lead to another host.
---@param server AwxAddress
---@param path any
---@return string?
function address.url(server, path)
  if type(path) ~= "string" or path:sub(1, 1) ~= "/" or not is_plain(path) then
    return nil
  end
  -- AWX behind a proxy may not know the proxy's path prefix, and then its replies leave that out.
  local has_root = path:sub(1, #server.root + 5) == server.root .. "/api/"
  return (has_root and server.origin or server.base) .. path
end

return address
