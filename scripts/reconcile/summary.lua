-- With the setting `banners: summary`, one banner that counts the Deployments in each phase.
local Index = require("reconcile.deployment.index")
local banner = require("reconcile.deployment.banner")
local heap = require("lib.heap")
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

---@class Totals
---@field entries? table<string, table<string, Phase|{ at: number }>> by namespace and name; a success has its time
---@field counts? table<Phase, integer>
---@field successes? { at: number, is_counted: boolean }[] a heap, whose first is the earliest that is shown
---@field ttl? number the bannerTTL by which successes have been dropped

---@param a { at: number }
---@param b { at: number }
---@return boolean
local function is_earlier(a, b)
  return a.at < b.at
end

---@param totals Totals
---@param entry? Phase|table
---@param change integer
local function count(totals, entry, change)
  local phase = entry
  if type(entry) == "table" then -- it may have been taken out already, when its time was up
    phase, entry.is_counted = entry.is_counted ~= (change > 0) and "Succeeded" or nil, change > 0
  end
  if phase then
    local counts = tables.ensure(totals, "counts")
    counts[phase] = (counts[phase] or 0) + change
  end
end

---@type Tally
local function tally(rt, totals, key, deployment)
  local entries = tables.ensure(totals, "entries", key.namespace)
  local old, at = entries[key.name], deployment and banner.succeeded_at(rt, deployment)
  if at and at == tables.dig(old, "at") then
    return
  end
  local new = at and { at = at, is_counted = false } or (deployment and phases.of(deployment.status))
  count(totals, old, -1)
  count(totals, new, 1)
  if at then
    heap.push(tables.ensure(totals, "successes"), new, is_earlier)
  end
  entries[key.name] = new
  totals.entries[key.namespace] = next(entries) and entries or nil
end

local index = Index.new("summary index", { "status.phase", "status.completedAt" }, tally)

---@param rt Runtime
---@param current Settings
---@return table? spec none if there is nothing to show
---@return number? after seconds until a success has been shown for long enough
local function summarise(rt, current)
  local totals, ttl, now = index:read(rt), current.bannerTTL or math.huge, rt.time.now()
  if ttl ~= (totals.ttl or ttl) then -- those that were dropped may count again
    index:close(rt)
    totals = index:read(rt)
  end
  totals.ttl, totals.successes = ttl, current.bannerTTL and totals.successes
  local successes = totals.successes or {}
  while successes[1] and (not successes[1].is_counted or successes[1].at + ttl <= now) do
    count(totals, successes[1], -1)
    heap.pop(successes, is_earlier)
  end
  local counts, after = totals.counts or {}, successes[1] and successes[1].at + ttl - now
  local clauses, worst = {}, nil
  for _, phase in ipairs(MOST_TELLING_FIRST) do
    if (counts[phase] or 0) > 0 then
      clauses[#clauses + 1], worst = ("%d %s"):format(counts[phase], phase:lower()), worst or phase
    end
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
    spec, after = summarise(rt, current)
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
