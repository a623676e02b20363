-- Requests to one AWX. A path is relative to the API's prefix, as in `projects/7/`, or one that AWX gave, such as an
-- object's `url`. Every method returns its result, or `nil` and an AwxFailure.
local address = require("services.awx.address")
local breaker = require("services.awx.breaker")
local replies = require("services.awx.replies")
local tables = require("lib.tables")

---@alias AwxQuery table<string, string|number|boolean>
---@alias AwxOptions { query: AwxQuery?, json: any, accept: string?, size_limit: integer? }

---@class AwxClient
---@field rt Runtime
---@field host string as the Secret has it
---@field server AwxAddress
---@field prefix string such as /api/v2/
---@field authorization Secret
---@field trust { ca: string?, insecure: boolean }
local Client = {}
Client.__index = Client

local PAGE_SIZE, MOST_PAGES = 200, 25
local SIZE_LIMIT = 8 * 1024 * 1024
local NAME_FIELDS = { users = "username", workflow_job_template_nodes = "identifier" }

---@param rt Runtime
---@param query AwxQuery?
---@return string
local function query_text(rt, query)
  local terms = {}
  for index, key in ipairs(tables.sorted_keys(query or {})) do
    terms[index] = key .. "=" .. rt.hash.url_escape(tostring(assert(query)[key]))
  end
  return terms[1] and "?" .. table.concat(terms, "&") or ""
end

---The reply as it came, for what is not JSON.
---@param method string
---@param path string
---@param options? AwxOptions
---@return HttpResponse? response
---@return AwxFailure? failure
function Client:send(method, path, options)
  options = options or {}
  local url = type(path) == "string" and address.url(self.server, path:find("^[%l_]+/") and self.prefix .. path or path)
  if not url then
    return nil, tables.merge(replies.foreign(self.server), { unsent = true })
  end
  local response, failure = breaker.send(
    self.rt,
    self.server,
    tables.merge(self.trust, {
      method = method,
      url = url .. query_text(self.rt, options.query),
      headers = { Authorization = self.authorization, Accept = options.accept or "application/json" },
      json = options.json,
      size_limit = options.size_limit or SIZE_LIMIT,
    })
  )
  return response, failure and replies.refusal(self.rt, failure)
end

---@param method string
---@param path string
---@param options? AwxOptions
---@return table? reply empty if a write has none
---@return AwxFailure? failure
function Client:call(method, path, options)
  local response, failure = self:send(method, path, options)
  if not response then
    return nil, failure
  end
  local reply = method ~= "GET" and response.body == "" and {} or replies.decode(self.rt, response.body)
  return reply, not reply and replies.foreign(self.server) or nil
end

---@param path string
---@param query? AwxQuery
---@return table? reply
---@return AwxFailure? failure
function Client:get(path, query)
  return self:call("GET", path, { query = query })
end

---@param path string
---@param body? table
---@return table? reply
---@return AwxFailure? failure
function Client:post(path, body)
  return self:call("POST", path, { json = body or {} })
end

---@param path string
---@param body table
---@return table? reply
---@return AwxFailure? failure
function Client:patch(path, body)
  return self:call("PATCH", path, { json = body })
end

---@param path string
---@return table? reply
---@return AwxFailure? failure
function Client:delete(path)
  return self:call("DELETE", path)
end

---All pages, up to 5,000 objects. Pages are asked for by number, so no `next` link is ever followed.
---@param path string
---@param query? AwxQuery
---@param trim? fun(object: table): table what to keep of each
---@param most? integer only the first so many, at most 200
---@return table[]? objects each has an integer `id`
---@return AwxFailure? failure
---@return integer? count of all that there are
function Client:list(path, query, trim, most)
  local objects = {}
  for number = 1, MOST_PAGES do
    local page, failure = self:get(path, tables.merge(query, { page_size = most or PAGE_SIZE, page = number }))
    if not (page and self.rt.json.is_array(page.results)) then
      return nil, failure or replies.foreign(self.server)
    end
    for _, object in ipairs(page.results) do
      if math.type(tables.dig(object, "id")) ~= "integer" then
        return nil, replies.foreign(self.server)
      end
      table.insert(objects, trim and trim(object) or object)
    end
    if not tables.dig(page, "next") then
      return objects, nil, #objects
    elseif most and #objects >= most then
      return objects, nil, math.type(page.count) == "integer" and page.count or #objects
    end
  end
  local message = ("%s has more than %d objects in %s"):format(self.server.name, MOST_PAGES * (most or PAGE_SIZE), path)
  return nil, { kind = "TooLarge", retryable = false, message = message }
end

---The object that a user means by a name, an id or a named URL such as `site++Default`.
---Failures: NoSuchObject, Ambiguous.
---@param endpoint string
---@param name string|integer
---@param scope? AwxQuery more filters, such as `{ organization = 3 }`
---@return table? object
---@return AwxFailure? failure
---@return table[]? matches with the failure Ambiguous
function Client:lookup(endpoint, name, scope)
  local field, word = NAME_FIELDS[endpoint] or "name", tostring(name)
  if word:find("++", 1, true) then
    local escaped = self.rt.hash.url_escape(word):gsub("%%2[Bb]%%2[Bb]", "++")
    local object, failure = self:get(("%s/%s/"):format(endpoint, escaped))
    if object and math.type(object.id) == "integer" then
      return object
    elseif not failure or failure.status ~= 404 then
      return nil, failure or replies.foreign(self.server)
    end
  end
  local id = #word <= 9 and word:find("^%d+$") and tonumber(word)
  local objects, failure = self:list(
    endpoint .. "/",
    tables.merge(scope, id and { or__id = id, ["or__" .. field] = word } or { [field] = word })
  )
  if not objects then
    return nil, failure
  end
  local by_id = tables.find(objects, "id", id)
  if by_id or #objects == 1 then
    return by_id or objects[1]
  end
  local message = ('AWX has %s %s named "%s"'):format(objects[1] and #objects or "no", endpoint:gsub("_", " "), word)
  return nil, { kind = objects[1] and "Ambiguous" or "NoSuchObject", retryable = false, message = message }, objects
end

return Client
