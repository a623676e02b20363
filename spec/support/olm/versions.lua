---Enough of version ranges for the stand-in, and apart from the policy's own code.
local versions = {}

---A number that orders plain versions.
function versions.rank(text)
  local major, minor, patch = text:match("^(%d+)%.?(%d*)%.?(%d*)")
  return major * 1000000 + (tonumber(minor) or 0) * 1000 + (tonumber(patch) or 0)
end

---The versions of a channel that have an edge from the installed one, the lowest first.
function versions.successors(package, channel, installed)
  local found = {}
  for index, version in ipairs(channel) do
    local skips = package.skips and index == #channel and versions.rank(version) > versions.rank(installed)
    found[#found + 1] = (skips or channel[index - 1] == installed) and version or nil
  end
  return found
end

local function holds(comparison, version)
  local operator, bound = comparison:match("^([<>=^]*)(%d[%w.-]*)$")
  assert(operator, "the stand-in cannot read " .. comparison)
  local rank, limit = versions.rank(version), versions.rank(bound)
  if operator == "" and not bound:find("x$") then -- build metadata does not count, and a pre-release does
    return version:gsub("%+.*", "") == bound
  end
  local stem = bound:match("^(.-%.)x")
  return ({
    [""] = stem and version:sub(1, #stem) == stem,
    ["^"] = rank >= limit and version:match("^%d+") == bound:match("^[1-9]%d*"),
    [">"] = rank > limit,
    [">="] = rank >= limit,
    ["<"] = rank < limit,
    ["<="] = rank <= limit,
  })[operator]
end

function versions.matches(range, version)
  for alternative in (range or ">=0"):gmatch("[^|]+") do
    local all = true
    for comparison in alternative:gmatch("[^%s,]+") do
      all = all and holds(comparison, version)
    end
    if all then
      return true
    end
  end
  return false
end

return versions
