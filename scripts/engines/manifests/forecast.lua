-- Which objects another Deployment will apply once it starts. It may be held for hours, so a giver does not wait for
-- that: it reads the release as that Deployment will, with its credentials and values, and stores nothing.
local Attempt = require("reconcile.deployment.attempt")
local Draft = require("engines.manifests.draft")
local entries = require("engines.manifests.entries")
local site_hooks = require("services.hooks")

local forecast = {}

local GOOD_FOR = 60 -- seconds, since a branch may move

---By the Deployment's uid and generation. What a restart forgets is only read again.
---@type table<string, { expires_at: number, draft: Draft?, listing: Listing? }>
local readings = {}

---@param rt Runtime
---@param attempt Attempt
---@param reading table edited in place
---@param budget Budget
---@return Failure?
local function read_on(rt, attempt, reading, budget)
  local draft, release, failure = reading.draft, attempt:release()
  reading.draft = nil
  if release and not draft then
    draft, failure = Draft.open(rt, attempt, release)
  end
  if not (release and draft) then
    return failure
  end
  local is_complete
  is_complete, failure = draft:read_on(rt, attempt, release, function(entry)
    budget:spend(entry.size)
  end)
  failure = failure or (is_complete and draft:arrange(rt, attempt)) or nil
  if is_complete and not failure then
    reading.listing = { keys = entries.keys(draft.entries), account = attempt:account() }
  elseif not failure then
    reading.draft = draft
  end
  return failure
end

---@param rt Runtime
---@param current Settings
---@param sibling Deployment
---@param budget Budget shared by all that one reconcile reads
---@return Listing? listing nil while it is being read; it has no keys if the release cannot be
function forecast.of(rt, current, sibling, budget)
  local now, key = rt.time.now(), sibling.metadata.uid .. " " .. sibling.metadata.generation
  local reading = readings[key]
  if not reading or reading.expires_at < now then
    for other, old in pairs(readings) do
      readings[other] = old.expires_at >= now and old or nil
    end
    reading = { expires_at = now + GOOD_FOR }
    readings[key] = reading
  end
  if not (reading.listing or budget:is_spent()) then
    budget:spend()
    local _, failure = site_hooks.guard(rt, function()
      return nil, read_on(rt, Attempt.new(rt, sibling, current), reading, budget)
    end)
    reading.listing = reading.listing
      or (failure and failure.kind ~= "InProgress" and not failure.retryable and {})
      or nil
    reading.expires_at = now + GOOD_FOR
  end
  return reading.listing
end

return forecast
