-- What AWX's replies mean. A tenant chooses the host, so only text in the form of AWX's errors is ever repeated.
local tables = require("lib.tables")
local text = require("lib.text")

---@class AwxFailure: Failure
---@field reply? table the JSON of a refusal
---@field lacks_secret? boolean the Secret does not exist, or may not be read
---@field unsent? boolean the request was held back, so it has had no effect

local replies = {}

local LONGEST_COMPLAINT = 600
local BUSY_PAUSE = 5
local GENERAL_KEYS = tables.set("__all__ error Error msg detail non_field_errors")
local EXPLAINED = { [400] = true, [403] = true, [404] = true, [405] = true, [409] = true }

---@param server AwxAddress
---@return AwxFailure
function replies.foreign(server)
  return { kind = "BadReply", retryable = true, message = server.name .. " does not answer as AWX does" }
end

---@param rt Runtime
---@param node any
---@param field string
---@param lines string[]
---@return string[] lines
local function complaints(rt, node, field, lines)
  if type(node) == "string" then
    table.insert(lines, field == "" and node or field .. ": " .. node)
  elseif rt.json.is_array(node) then
    for _, item in ipairs(node) do
      complaints(rt, item, field, lines)
    end
  elseif type(node) == "table" then
    for _, key in ipairs(tables.sorted_keys(node)) do
      if key ~= "active_jobs" then
        complaints(rt, node[key], GENERAL_KEYS[key] and field or (field == "" and key or field .. "." .. key), lines)
      end
    end
  end
  return lines
end

---@param rt Runtime
---@param body string?
---@return table? map
function replies.decode(rt, body)
  local reply = rt.json.decode(body or "")
  return tables.is_map(rt, reply) and reply or nil
end

---@param rt Runtime
---@param failure Failure of a request to a host that has shown itself to be an AWX
---@return AwxFailure
function replies.refusal(rt, failure)
  local status = failure.status
  local reply = EXPLAINED[status] and replies.decode(rt, failure.response.body) or nil
  local refusal = tables.merge(failure, { reply = reply })
  local said = reply and text.given(table.concat(complaints(rt, reply, "", {}), "; "))
  refusal.response = nil
  if said then
    refusal.message = ("%s: %s"):format(failure.message, text.head(rt.secret.scrub(said), LONGEST_COMPLAINT))
  end
  if status == 401 then
    refusal.message = failure.message .. ": it does not accept the credentials in the Secret"
  elseif failure.kind == "Redirected" then
    refusal.message = failure.message .. ": no redirect is followed, so the Secret must name the final address"
  elseif reply and (status == 409 or (status == 403 and (said or ""):find("still processing events", 1, true))) then
    refusal.kind, refusal.retryable, refusal.after = "Busy", true, BUSY_PAUSE
  elseif EXPLAINED[status] and not reply then -- a proxy's 404 must not pass for an object that is gone
    refusal.kind, refusal.retryable = "BadReply", true
  end
  return refusal
end

return replies
