-- The version range that a ClusterExtension is given. OLM v1 upgrades by itself to anything in it and applies no semver
-- rule, so the range must express that rule, and what every sharer wants.
local blockers = require("services.olm.blockers")
local semver = require("lib.semver")
local sharing = require("services.olm.sharing")
local tables = require("lib.tables")
local version_range = require("lib.version_range")
local wanted = require("services.olm.wanted")

local versions = {}

local LONGEST = 64

---The range with one more bound. If the range has an equal bound already, the new one's spelling is used. The spelling
---matters, because to OLM >=2.5.0 leaves out 2.5.0-0.
---@param range VersionRange
---@param operator string
---@param version string
---@return VersionRange
local function narrowed(range, operator, version)
  return version_range.intersect(version_range.parse(operator .. version) or version_range.ANY, range)
end

---The range as text: as the entry spells it if it is the same, and without its last alternatives if it is too long.
---@param operator WantedOperator
---@param range VersionRange not empty
---@return string? text none for any version
local function written(operator, range)
  local formatted = version_range.format(range)
  if formatted == version_range.format(operator.range) then
    return operator.version and (operator.version:gsub("%*", "x")) or (operator.desiredCSV and formatted) -- the CRD refuses 1.*
  end
  return (#formatted <= LONGEST or not range[2]) and formatted
    or written(operator, table.move(range, 1, #range - 1, 1, {}))
end

---Widens the goal down to the installed version. OLM upgrades one version at a time, and only within the range.
---@param goal VersionRange
---@param installed Bundle
---@param others Sharer[] one that accepts the installed version must accept each step too
---@return VersionRange
local function with_upgrade_path(goal, installed, others)
  local way = narrowed({ { from = version_range.ANY[1].from, to = goal[1].to } }, ">=", assert(installed.version))
  for _, other in ipairs(others) do
    way = wanted.accepts(other.operator, installed) and version_range.intersect(way, other.operator.range) or way
  end
  return tables.concat(way, table.move(goal, 2, #goal, 1, {}))
end

---The range for an extension that is new, or whose version the entry does not accept.
---@param install Install
---@param others Sharer[]
---@return { version: string?, policy: string }
function versions.to_reach(install, others)
  local operator, installed = install.operator, install.bundle
  local range = operator.range
  if operator.desiredCSV and not wanted.version_in(operator.desiredCSV) then
    local message = ("OLM v1 takes a version, and the name %s has none."):format(operator.desiredCSV)
    blockers.refuse("NoSuchVersion", message, "Set version in place of desiredCSV. Then rerun.")
  end
  for _, other in ipairs(others) do
    range = version_range.intersect(range, other.operator.range)
    if not range[1] then
      sharing.conflict(other, other.operator.pin or "any version", operator.pin or "any version")
    end
  end
  if not installed or operator.force then
    return { version = written(operator, range), policy = installed and "SelfCertified" or "CatalogProvided" }
  end
  local version = assert(installed.version)
  local safe = narrowed(range, "^", version)
  if not safe[1] then
    local higher = narrowed(range, ">", version)[1]
    local words = higher and select(2, semver.unsafe_step(version, higher.from.text or "")) or "it is a downgrade"
    blockers.unsafe_upgrade(installed, assert(operator.pin), words)
  end
  return { version = written(operator, with_upgrade_path(safe, installed, others)), policy = "CatalogProvided" }
end

---The range for an extension whose version the entry accepts: where it may go from there by itself.
---@param install Install
---@param others Sharer[]
---@param current string? its range
---@return { version: string?, policy: string }? request none while a sharer is taking it to another version
function versions.to_hold(install, others, current)
  local installed = assert(install.bundle)
  local version, range, is_forced = assert(installed.version), install.operator.range, install.operator.force
  for _, other in ipairs(others) do
    if wanted.accepts(other.operator, installed) then
      range, is_forced = version_range.intersect(range, other.operator.range), is_forced and other.operator.force
    elseif other.is_pending then
      return nil
    end
  end
  range = narrowed(range, is_forced and ">=" or "^", version)
  local reach = narrowed(current and version_range.parse(current) or version_range.ANY, ">=", version)
  if version_range.format(reach) == version_range.format(range) then
    return { version = current, policy = "CatalogProvided" }
  end
  return range[1] and { version = written(install.operator, range), policy = "CatalogProvided" }
end

return versions
