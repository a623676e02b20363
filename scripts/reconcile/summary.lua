-- With the setting `banners: summary`, one banner that counts the Deployments in each phase.
local Index = require("reconcile.deployment.index")
local banner = require("reconcile.deployment.banner")
local phases = require("lib.phases")
local settings = require("services.settings")
local singleton = require("lib.singleton")
local step = require("lib.step")
local tables = require("lib.tables")

local need, optional = step.need, step.optional

local NAME = "itz-deployer-summary"
local REF = tables.merge(banner.KIND, { name = NAME })
local MOST_TELLING_FIRST = { "Failed", "Running", "Pending", "Succeeded" }
local PAUSE = 1 -- seconds between two counts, however many Deployments change

-- An entry is a phase, or the time of a success.
local index = Index.new("summary index", { "status.phase", "status.completedAt" }, function(deployment, rt)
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
---@return Requeue?
local function reconcile(rt)
  local current = need(settings.read(rt))
  local existing, absence = rt.kube.cached(REF)
  optional(existing, absence)
  local spec, after
  if current.banners == "summary" and tables.dig(absence, "kind") ~= "NoSuchKind" then
    local early_by = (rt.memo.get("summary pause") or 0) - rt.time.now()
    if early_by > 0 then
      return { after = math.min(early_by, PAUSE) }
    end
    spec, after = summarise(rt, current, index:read(rt))
    rt.memo.set("summary pause", rt.time.now() + PAUSE, PAUSE)
  else
    index:close(rt)
  end
  if spec and not (existing and tables.equal(existing.spec, spec)) then
    need(rt.kube.apply(tables.merge(banner.KIND, { metadata = { name = NAME }, spec = spec }), { force = true }))
  elseif existing and not spec then
    optional(rt.kube.delete(existing))
  end
  return { after = after }
end

---@type Controller
return {
  name = "summary-banner",
  cluster_wide = true,
  watch = singleton,
  watches = {
    settings.watch,
    settings.defaults_watch,
    index.watch,
    tables.merge(REF, { wake = "all" }),
  },
  reconcile = step.public(reconcile),
}
