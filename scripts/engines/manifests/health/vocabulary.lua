-- What the words in a status mean. Controllers share few names, but they build them from the same few words.
local tables = require("lib.tables")

---@alias Sense "good"|"unmet"|"busy"|"broken" "unmet" is the negation of something good, such as NotReady

local vocabulary = {}

local GOOD = tables.set([[
  accepted active admitted applied available bound complete completed compliant configured created deployed
  established exists green healthy initialized installed ok operational programmed provisioned ready reconciled
  resolved running succeeded success successful synced synchronized valid
]])
local BUSY = tables.set([[
  creating deploying initializing inprogress installing pending progressing provisioning reconciling starting updating
  upgrading
]])
local BROKEN = tables.set([[
  aborted degraded error errored errors exceeded exception failed failing failure invalid red rejected stalled unhealthy
]])
local NEGATIONS = tables.set("no non not partially")

---The words of NotReady, not-ready or NOT_READY, in lower case. A name is short, so a long text is cut.
---@param name string
---@return string[]
function vocabulary.split(name)
  local spaced = name:sub(1, 200):gsub("(%l)(%u)", "%1 %2"):gsub("(%u)(%u%l)", "%1 %2")
  local words = {}
  for word in spaced:lower():gsub("%f[%a]in[ _-]progress", "inprogress"):gmatch("%a+") do
    words[#words + 1] = word
  end
  return words
end

---A word of failure counts wherever it stands, as in FailedToCreate. Otherwise the last word decides, as in
---ClusterRunning.
---@param name any a condition's type or reason, or the value of a field such as `phase`
---@return Sense? sense nothing if it has no word that is known
function vocabulary.sense(name)
  local words = type(name) == "string" and vocabulary.split(name) or {}
  for index, word in ipairs(words) do
    local before = words[index - 1]
    if BROKEN[word] and not (NEGATIONS[before] or before == "on" or before == "without") then
      return "broken"
    end
  end
  local last = words[#words] or ""
  if GOOD[last] then
    return NEGATIONS[words[#words - 1]] and "unmet" or "good"
  end
  return GOOD[last:match("^un(.+)")] and "unmet" or BUSY[last] and "busy" or nil
end

return vocabulary
