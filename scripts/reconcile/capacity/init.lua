-- Publishes how much of the cluster's CPU and memory is requested, now and at its peak.
--
-- A scan lists the nodes, then the pods, then publishes and sleeps. It reads one page in each reconcile, so that no
-- cluster is too large for a reconcile's limits. Only the sums are kept, in a memo: if that is lost, the scan restarts.
--
--   amounts.lua  what one pod requests and one node can allocate
--   peak.lua     the stored peak
local amounts = require("reconcile.capacity.amounts")
local peak = require("reconcile.capacity.peak")
local step = require("lib.step")
local tables = require("lib.tables")

local MEMO = "capacity scan"
local PERIOD = 300
local AFTER_FAILURE = 30 -- a failed scan restarts from its first page, which is costly

local NODES = { apiVersion = "v1", kind = "Node", keep = amounts.NODE_FIELDS }
local PODS = { apiVersion = "v1", kind = "Pod", fieldSelector = "status.phase=Running", keep = amounts.POD_FIELDS }

local HELP = {
  current = "The %s requests of running pods over what the nodes that take workloads can allocate.",
  peak = "The highest ratio of requested to allocatable %s so far.",
}

---@class Scan
---@field query Query the list that is being read
---@field token? string of its next page
---@field allocatable Amounts
---@field requested Amounts

---@param rt Runtime
---@param which "current"|"peak"
---@param ratios Amounts
local function publish(rt, which, ratios)
  for _, resource in ipairs(amounts.RESOURCES) do
    local name = ("itz_cluster_%s_requested_%s_ratio"):format(which, resource)
    rt.metrics.set({ name = name, help = HELP[which]:format(resource) }, ratios[resource])
  end
end

---@param rt Runtime
---@param scan Scan
local function add_page(rt, scan)
  local objects, failure, token = rt.kube.page(scan.query, scan.token)
  local sums, amount_of = scan.requested, amounts.requested
  if scan.query == NODES then
    sums, amount_of = scan.allocatable, amounts.allocatable
  end
  for _, object in ipairs(step.need(objects, failure)) do
    for _, resource in ipairs(amounts.RESOURCES) do
      sums[resource] = sums[resource] + amount_of(object, resource)
    end
  end
  scan.token = token
end

---@param rt Runtime
---@param scan Scan
---@return boolean has_more
local function advance(rt, scan)
  add_page(rt, scan)
  if scan.token then
    return true
  elseif scan.allocatable.cpu <= 0 or scan.allocatable.memory <= 0 then
    rt.log.debug("no node takes workloads, so there is no ratio")
    return false
  elseif scan.query == NODES then
    scan.query = PODS
    return true
  end
  local current = {}
  for _, resource in ipairs(amounts.RESOURCES) do -- rounded, so that the order of a sum cannot make a new peak
    current[resource] = math.floor(scan.requested[resource] / scan.allocatable[resource] * 1e6 + 0.5) / 1e6
  end
  publish(rt, "current", current)
  publish(rt, "peak", peak.raise(rt, current))
  return false
end

---@param rt Runtime
---@return Requeue? requeue
---@return Failure? failure
local function reconcile(rt)
  local scan = rt.memo.get(MEMO)
    or { query = NODES, allocatable = { cpu = 0, memory = 0 }, requested = { cpu = 0, memory = 0 } }
  rt.memo.set(MEMO, nil, 0) -- an error must not leave a page half counted
  local has_more, failure = step.try(advance, rt, scan)
  if failure then
    return nil, tables.merge(failure, { after = math.max(failure.after or 0, AFTER_FAILURE) })
  end
  rt.memo.set(MEMO, has_more and scan or nil, PERIOD)
  return { after = has_more and 0 or PERIOD }
end

---@type Controller
return {
  name = "capacity",
  cluster_wide = true,
  watch = require("lib.singleton"),
  reconcile = reconcile,
}
