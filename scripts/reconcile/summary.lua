-- With the setting `banners: summary`, one banner that counts the Deployments in each phase.
local Census = require("reconcile.deployment.census")
local banner = require("reconcile.deployment.banner")
local failures = require("lib.failures")
local phases = require("lib.phases")
local settings = require("services.settings")
local singleton = require("lib.singleton")
local tables = require("lib.tables")

local NAME = "itz-deployer-summary"
local REF = tables.merge(banner.KIND, { name = NAME })
local MOST_TELLING_FIRST = { "Failed", "Running", "Pending", "Succeeded" }
local PAUSE = 1 -- between two counts, however many Deployments change

local counted_at = -math.huge

-- An entry is a phase, or the time of a success.
local census = Census.new({ "status.phase", "status.completedAt" }, function(deployment, rt)
  return banner.succeeded_at(rt, deployment) or phases.of(deployment.status)
end)

---@param rt Runtime
---@param current Settings
---@param entries Entries
---@return table? spec none if there is nothing to show
---@return number? after seconds until a success has been shown for long enough
local function summarise(rt, current, entries)
  local counts, after, now = {}, nil, rt.time.now()
  for _, by_name in pairs(entries) do
    for _, entry in pairs(by_name) do
      local phase = type(entry) == "number" and "Succeeded" or entry
      local left = phase == "Succeeded" and current.bannerTTL and entry + current.bannerTTL - now
      if not left or left > 0 then
        counts[phase], after = (counts[phase] or 0) + 1, left and math.min(left, after or left) or after
      end
    end
  end
  local clauses, worst = {}, nil
  for _, phase in ipairs(MOST_TELLING_FIRST) do
    clauses[#clauses + 1] = counts[phase] and ("%d %s"):format(counts[phase], phase:lower())
    worst = worst or (counts[phase] and phase)
  end
  return worst and banner.spec(worst, "Deployments: " .. table.concat(clauses, ", ")), after
end

---@param rt Runtime
---@return Requeue? requeue
---@return Failure? failure
local function reconcile(rt)
  local current, failure = settings.read(rt)
  local existing, absence = rt.kube.cached(REF)
  if not current or (absence and absence.kind ~= "NotFound") then
    census:close()
    return nil, failure or failures.unless_absent(absence)
  end
  local spec, after
  if current.banners == "summary" then
    local early_by = counted_at + PAUSE - rt.time.now()
    if early_by > 0 and early_by <= PAUSE then
      return { after = early_by }
    end
    local entries
    entries, failure = census:read(rt)
    if not entries then
      return nil, failure
    end
    counted_at, spec, after = rt.time.now(), summarise(rt, current, entries)
  else
    census:close()
  end
  if spec and not (existing and tables.equal(existing.spec, spec)) then
    failure =
      select(2, rt.kube.apply(tables.merge(banner.KIND, { metadata = { name = NAME }, spec = spec }), { force = true }))
  elseif existing and not spec then
    failure = banner.delete(rt, existing)
  end
  return not failure and { after = after } or nil, failure
end

---@type Controller
return {
  name = "summary-banner",
  cluster_wide = true,
  watch = singleton,
  watches = {
    settings.watch,
    settings.defaults_watch,
    census.watch,
    tables.merge(REF, { wake = "all" }),
  },
  reconcile = reconcile,
}
