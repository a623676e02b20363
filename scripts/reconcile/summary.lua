-- With the setting `banners: summary`, one banner that counts the Deployments in each phase.
local KIND = require("reconcile.deployment.kind")
local banner = require("reconcile.deployment.banner")
local failures = require("lib.failures")
local phases = require("reconcile.deployment.phases")
local settings = require("services.settings")
local singleton = require("lib.singleton")
local tables = require("lib.tables")

local NAME = "itz-deployer-summary"
local REF = tables.merge(banner.KIND, { name = NAME })
local MOST_TELLING_FIRST = { "Failed", "Running", "Pending", "Succeeded" }
local PAUSE = 1 -- between two counts, however many Deployments change

local counted_at = -math.huge
local is_wanted = false -- without a summary, no Deployment's change is worth a reconcile

---@return ObjectKey[]?
local function wake_if_wanted()
  return is_wanted and { singleton } or nil
end

---@param _ Runtime
---@param object Object
---@return ObjectKey[]?
local function wake_if_ours(_, object)
  return object.metadata.name == NAME and { singleton } or nil
end

---@param rt Runtime
---@param current Settings
---@param deployments Object[]
---@return table? spec none if there is nothing to show
---@return number? after seconds until a success has been shown for long enough
local function summarise(rt, current, deployments)
  local counts, after = {}, nil
  for _, deployment in ipairs(deployments) do
    local phase, left = phases.of(deployment.status), banner.seconds_left(rt, deployment, current)
    if not left or left > 0 then
      counts[phase], after = (counts[phase] or 0) + 1, left and math.min(left, after or left) or after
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
  is_wanted = current ~= nil and current.banners == "summary"
  if not current or (absence and absence.kind ~= "NotFound") then
    return nil, failure or failures.unless_absent(absence)
  end
  local spec, after
  if is_wanted then
    local early_by = counted_at + PAUSE - rt.time.now()
    if early_by > 0 and early_by <= PAUSE then
      return { after = early_by }
    end
    local deployments
    deployments, failure = rt.kube.cached_list(tables.merge(KIND, { keep = { "status.phase", "status.completedAt" } }))
    if not deployments then
      return nil, failure
    end
    counted_at, spec, after = rt.time.now(), summarise(rt, current, deployments)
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
    tables.merge(KIND, { wake = wake_if_wanted }),
    tables.merge(banner.KIND, { wake = wake_if_ours }),
  },
  reconcile = reconcile,
}
