---Enough of version ranges for the stand-in, and apart from the policy's own code.
local versions = {}

---A number that orders plain versions.
function versions.rank(text)
  local major, minor, patch = text:match("^(%d+)%.?(%d*)%.?(%d*)")
  return major * 1000000 + (tonumber(minor) or 0) * 1000 + (tonumber(patch) or 0)
end

local function holds(comparison, version)
  local operator, bound = comparison:match("^([<>=^]*)(%d[%w.-]*)$")
  assert(operator, "the stand-in cannot read " .. comparison)
  local rank, limit = versions.rank(version), versions.rank(bound)
  local stem = bound:match("^(.-%.)x")
  return ({
    [""] = stem and version:sub(1, #stem) == stem or (not stem and rank == limit),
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
