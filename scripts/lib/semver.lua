-- Semantic versions, and which steps between them are safe.
local semver = {}

---@class Version
---@field numbers number[] major, minor and patch
---@field prerelease string[]

---Reads 1.2.3, also with `v` or `refs/tags/` in front, a pre-release, build metadata, or no patch number.
---@param text string
---@return Version?
function semver.parse(text)
  local bare = text:gsub("^refs/tags/", ""):gsub("^[vV]", ""):gsub("%+[%w.-]+$", "")
  local core, rest = bare:match("^([%d.]+)(.*)$")
  local major, minor, patch = (core or ""):match("^(%d+)%.(%d+)%.?(%d*)$")
  if not major or core:find("%.$") or not (rest == "" or rest:find("^%-[%w.-]+$")) then
    return nil
  end
  local prerelease = {}
  for identifier in rest:sub(2):gmatch("[^.]+") do
    prerelease[#prerelease + 1] = identifier
  end
  return { numbers = { tonumber(major), tonumber(minor), tonumber(patch) or 0 }, prerelease = prerelease }
end

---@param a string
---@param b string
---@return boolean
local function identifier_is_lower(a, b)
  local a_number, b_number = a:find("^%d+$") and tonumber(a), b:find("^%d+$") and tonumber(b)
  if a_number and b_number then
    return a_number < b_number
  elseif a_number or b_number then
    return a_number ~= nil
  end
  return a < b
end

---@param a Version
---@param b Version
---@return boolean
function semver.is_lower(a, b)
  for index, number in ipairs(a.numbers) do
    if number ~= b.numbers[index] then
      return number < b.numbers[index]
    end
  end
  if #a.prerelease == 0 or #b.prerelease == 0 then -- a pre-release comes before its version
    return #a.prerelease > #b.prerelease
  end
  for index, identifier in ipairs(b.prerelease) do
    if a.prerelease[index] ~= identifier then
      return a.prerelease[index] == nil or identifier_is_lower(a.prerelease[index], identifier)
    end
  end
  return false
end

---Why going from one version to another may break what is installed; nothing if it is a safe step.
---@param from_text string
---@param to_text string
---@return string? reason CamelCase
---@return string? words
function semver.unsafe_step(from_text, to_text)
  local from, to = semver.parse(from_text), semver.parse(to_text)
  if not (from and to) then
    return "NotSemver", (from and to_text or from_text) .. " is not a semantic version"
  elseif semver.is_lower(to, from) then
    return "Downgrade", "it is a downgrade"
  elseif to.numbers[1] ~= from.numbers[1] then
    return "BreakingVersion", "it is a new major version"
  elseif from.numbers[1] == 0 and to.numbers[2] ~= from.numbers[2] then
    return "BreakingVersion", "below 1.0 a new minor version may break things"
  elseif from.numbers[1] == 0 and from.numbers[2] == 0 and to.numbers[3] ~= from.numbers[3] then
    return "BreakingVersion", "below 0.1 a new patch version may break things"
  end
end

return semver
