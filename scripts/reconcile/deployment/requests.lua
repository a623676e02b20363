-- The annotations that ask for a rerun or a cancellation. Status remembers the value at creation and the latest ones
-- that were handled, so a GitOps tool that puts one back asks for nothing.
local names = require("lib.names")
local tables = require("lib.tables")
local text = require("lib.text")

---@alias Request "rerun"|"cancel"

local requests = {}

---@type table<Request, string>
requests.ANNOTATIONS = { rerun = "techzone.ibm.com/rerun", cancel = "techzone.ibm.com/cancel" }

local REMEMBERED, LONGEST = 16, 63

---@param rt Runtime
---@param deployment Deployment
---@param request Request
---@return string?
local function value_of(rt, deployment, request)
  local value = text.given(tables.dig(deployment, "metadata", "annotations", requests.ANNOTATIONS[request]))
  return value and (#value <= LONGEST and value or "sha256:" .. names.digest(rt, value))
end

---Before the operator's first write no value counts: it may be the one at creation.
---@param rt Runtime
---@param deployment Deployment
---@param request Request
---@return boolean
function requests.is_open(rt, deployment, request)
  local value, status = value_of(rt, deployment, request), deployment.status or {}
  return value ~= nil
    and status.specDigest ~= nil
    and not tables.index_of(tables.dig(status, "handled", request), value)
end

---@param rt Runtime
---@param status DeploymentStatus edited in place
---@param deployment Deployment
---@param request Request
function requests.close(rt, status, deployment, request)
  local value, handled = value_of(rt, deployment, request), tables.dig(status, "handled", request) or {}
  if value and not tables.index_of(handled, value) then
    handled[#handled + 1] = value
    if #handled > REMEMBERED then
      table.remove(handled, 2) -- the first may be the one in Git
    end
    status.handled = tables.merge(status.handled, { [request] = handled })
  end
end

return requests
