-- How much of the cluster is requested. A survey reads the nodes and then the pods, one page in each reconcile, so
-- that no size of cluster meets the limits on a reconcile. Nothing is watched or cached but the sums.
local amounts = require("reconcile.capacity.amounts")
local peak = require("reconcile.capacity.peak")

local PERIOD = 300
local AFTER_FAILURE = 30 -- a survey starts again from its first page, so not in a hurry

local NODES = { apiVersion = "v1", kind = "Node", keep = amounts.NODE_FIELDS }
local PODS = { apiVersion = "v1", kind = "Pod", fieldSelector = "status.phase=Running", keep = amounts.POD_FIELDS }

local HELP = {
  current = "The %s requests of running pods over what the nodes that take workloads can allocate.",
  peak = "The highest ratio of requested to allocatable %s so far.",
}

---@class Survey
---@field query Query the list that is being read
---@field token? string of its next page
---@field allocatable Amounts
---@field requested Amounts

---The one under way. A reload or a restart loses it, and starts another.
---@type Survey?
local under_way

---@param rt Runtime
---@param which "current"|"peak"
---@param ratios Amounts
local function publish(rt, which, ratios)
  for resource, ratio in pairs(ratios) do
    local name = ("itz_cluster_%s_requested_%s_ratio"):format(which, resource)
    rt.metrics.set({ name = name, help = HELP[which]:format(resource) }, ratio)
  end
end

---@param rt Runtime
---@param survey Survey
---@return Failure?
local function add_page(rt, survey)
  local objects, failure, token = rt.kube.page(survey.query, survey.token)
  local sums, amount_of = survey.requested, amounts.requested
  if survey.query == NODES then
    sums, amount_of = survey.allocatable, amounts.allocatable
  end
  for _, object in ipairs(objects or {}) do
    for _, resource in ipairs(amounts.RESOURCES) do
      sums[resource] = sums[resource] + amount_of(object, resource)
    end
  end
  survey.token = token
  return failure
end

---@param rt Runtime
---@param survey Survey
---@return Failure?
local function conclude(rt, survey)
  local current = {}
  for _, resource in ipairs(amounts.RESOURCES) do -- rounded, so that the order of a sum cannot make a new peak
    current[resource] = math.floor(survey.requested[resource] / survey.allocatable[resource] * 1e6 + 0.5) / 1e6
  end
  publish(rt, "current", current)
  local highest, failure = peak.raise(rt, current)
  publish(rt, "peak", highest or {})
  return failure
end

---@param rt Runtime
---@param survey Survey
---@return boolean more
---@return Failure? failure
local function advance(rt, survey)
  local failure = add_page(rt, survey)
  if failure or survey.token then
    return not failure, failure
  elseif survey.query == PODS then
    return false, conclude(rt, survey)
  elseif survey.allocatable.cpu <= 0 or survey.allocatable.memory <= 0 then
    rt.log.debug("no node takes workloads, so there is no ratio")
    return false
  end
  survey.query = PODS
  return true
end

---@param rt Runtime
---@return Requeue? requeue
---@return Failure? failure
local function reconcile(rt)
  local survey = under_way
    or { query = NODES, allocatable = { cpu = 0, memory = 0 }, requested = { cpu = 0, memory = 0 } }
  under_way = nil -- an error must not leave a page half counted
  local more, failure = advance(rt, survey)
  if failure then
    failure.after = math.max(failure.after or 0, AFTER_FAILURE)
    return nil, failure
  end
  under_way = more and survey or nil
  return { after = more and 0 or PERIOD }
end

---@type Controller
return {
  name = "capacity",
  cluster_wide = true,
  watch = require("lib.singleton"),
  reconcile = reconcile,
}
