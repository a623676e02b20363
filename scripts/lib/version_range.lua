-- Version ranges in the grammar of OLM v1, kept as ordered spans so that two ranges can be intersected.
local semver = require("lib.semver")

local version_range = {}

---A point between versions: just before one, or just after it.
---@class VersionCut
---@field version Version
---@field after? boolean
---@field text? string none at either end of all versions

---@alias VersionRange { from: VersionCut, to: VersionCut }[]

local FIRST = { version = { numbers = { -1 }, prerelease = {} } }
local LAST = { version = { numbers = { math.huge }, prerelease = {} } }
local SYNONYMS = { [""] = "=", ["=>"] = ">=", ["=<"] = "<=", ["~>"] = "~" }

---@type VersionRange
version_range.ANY = { { from = FIRST, to = LAST } }

---@param a VersionCut
---@param b VersionCut
---@return boolean
local function is_before(a, b)
  if semver.is_lower(b.version, a.version) then
    return false
  end
  return semver.is_lower(a.version, b.version) or (b.after == true and not a.after)
end

---The cut just before a version. It lies before that version's pre-releases too, because catalogs give real releases
---numbers such as 2.5.0-0.
---@param numbers integer[] one to three
---@param raised? integer the position to raise by one, after which all are 0
---@return VersionCut
local function before(numbers, raised)
  local full = {}
  for position = 1, 3 do
    full[position] = position <= (raised or 3) and (numbers[position] or 0) + (position == raised and 1 or 0) or 0
  end
  return { version = { numbers = full, prerelease = { "0" } }, text = table.concat(full, ".") }
end

---@param text string such as 1.2.3-rc.1, 1.2 or 1.x
---@return integer[]? numbers those in front of any wildcard
---@return VersionCut from
---@return VersionCut to
local function read_version(text)
  local bare = text:gsub("^v", ""):gsub("%+[%w.-]+$", "")
  local core, prerelease = bare:match("^([%dxX*.]+)(.*)$")
  local numbers, count = {}, 0
  for part in ((core or "") .. "."):gmatch("([^.]*)%.") do
    count = count + 1
    if part:find("^%d+$") and #part <= 18 and #numbers == count - 1 then
      numbers[count] = tonumber(part)
    elseif not part:find("^[xX*]$") then
      return nil, FIRST, LAST
    end
  end
  local version = #numbers == 3 and semver.parse(bare)
  if count > 3 or (prerelease ~= "" and not version) then
    return nil, FIRST, LAST
  elseif version then
    local from = prerelease == "" and before(numbers) or { version = version, text = bare }
    return numbers, from, { version = version, after = true, text = bare }
  end
  return numbers, numbers[1] and before(numbers) or FIRST, numbers[1] and before(numbers, #numbers) or LAST
end

---@param operator string
---@param text string
---@return VersionRange?
local function read_comparison(operator, text)
  local numbers, from, to = read_version(text)
  if not numbers then
    return nil
  end
  local first_not_zero = 1
  while numbers[first_not_zero] == 0 and first_not_zero < #numbers do
    first_not_zero = first_not_zero + 1
  end
  local spans_by_operator = {
    ["="] = { { from = from, to = to } },
    ["!="] = { { from = FIRST, to = from }, { from = to, to = LAST } },
    [">"] = { { from = to, to = LAST } },
    [">="] = { { from = from, to = LAST } },
    ["<"] = { { from = FIRST, to = from } },
    ["<="] = { { from = FIRST, to = to } },
    ["~"] = { { from = from, to = numbers[1] and before(numbers, math.min(#numbers, 2)) or LAST } },
    ["^"] = { { from = from, to = numbers[1] and before(numbers, first_not_zero) or LAST } },
  }
  return spans_by_operator[SYNONYMS[operator] or operator]
end

---@param spans VersionRange in any order; they may overlap or be empty
---@return VersionRange
local function tidy(spans)
  table.sort(spans, function(a, b)
    return is_before(a.from, b.from)
  end)
  local range = {}
  for _, span in ipairs(spans) do
    local last = range[#range]
    if last and not is_before(last.to, span.from) then
      last.to = is_before(last.to, span.to) and span.to or last.to
    elseif is_before(span.from, span.to) then
      range[#range + 1] = { from = span.from, to = span.to }
    end
  end
  return range
end

---@param a VersionRange
---@param b VersionRange
---@return VersionRange range an empty list if they have no version in common
function version_range.intersect(a, b)
  local spans = {}
  for _, one in ipairs(a) do
    for _, other in ipairs(b) do
      spans[#spans + 1] = {
        from = is_before(one.from, other.from) and other.from or one.from,
        to = is_before(other.to, one.to) and other.to or one.to,
      }
    end
  end
  return tidy(spans)
end

---@param text string comparisons that must all hold
---@return VersionRange?
local function read_alternative(text)
  local range, position = version_range.ANY, 1
  repeat
    local operator, version, after = text:match("^%s*([=!<>~^]*)%s*([^%s,]+)%s*,?()", position)
    local comparison = operator and read_comparison(operator, version)
    if not comparison then
      return nil
    end
    range, position = version_range.intersect(range, comparison), after
  until position > #text
  return not text:find(",$") and range or nil
end

---@param text string such as `>=1.2 <2 || 3.x`
---@return VersionRange?
function version_range.parse(text)
  local spans = {}
  for alternative in (text .. "||"):gmatch("(.-)||") do
    local range = read_alternative(alternative)
    if not range then
      return nil
    end
    table.move(range, 1, #range, #spans + 1, spans)
  end
  return tidy(spans)
end

---@param range VersionRange
---@param text string?
---@return boolean
function version_range.contains(range, text)
  local version = text and semver.parse(text)
  for _, span in ipairs(version and range or {}) do
    local point = { version = version }
    if not is_before(point, span.from) and is_before(point, span.to) then
      return true
    end
  end
  return false
end

---@param from VersionCut
---@param to VersionCut
---@return string
local function format_span(from, to)
  if from.text and from.text == to.text then
    return from.text
  end
  local words = { from.text and (from.after and ">" or ">=") .. from.text }
  -- OLM v1 lets a comparison match a pre-release only if it names one.
  local suffix = to.text and not to.after and not to.text:find("-") and (from.text or ""):find("-") and "-0" or ""
  words[#words + 1] = to.text and (to.after and "<=" or "<") .. to.text .. suffix
  return words[1] and table.concat(words, " ") or ">=0.0.0"
end

---The same text for the same versions, however the range was written.
---@param range VersionRange
---@return string
function version_range.format(range)
  local alternatives = {}
  for index, span in ipairs(range) do
    alternatives[index] = format_span(span.from, span.to)
  end
  return table.concat(alternatives, " || ")
end

return version_range
