-- The highest ratios so far, in the Go operator's ConfigMap and format.
local amounts = require("reconcile.capacity.amounts")
local names = require("lib.names")
local step = require("lib.step")
local tables = require("lib.tables")

local peak = {}

local NAME = "itz-cluster-capacity-peak"

---A stored value that is not a ratio is ignored, and then overwritten.
---@param rt Runtime
---@param text string?
---@return Amounts
local function decode(rt, text)
  local stored, ratios = text and rt.json.decode(text), {}
  for _, resource in ipairs(amounts.RESOURCES) do
    local ratio = tables.dig(stored, resource .. "Ratio")
    ratios[resource] = type(ratio) == "number" and ratio >= 0 and ratio < math.huge and ratio or nil
  end
  if text and not (ratios.cpu and ratios.memory) then
    rt.log.warn("the stored peak is damaged, and what cannot be read starts again", { configMap = NAME })
  end
  return ratios
end

---The resourceVersion guards a peak that someone else has raised or reset meanwhile.
---@param rt Runtime
---@param existing Object?
---@param ratios Amounts
local function store(rt, existing, ratios)
  local data = { peak = rt.json.encode({ cpuRatio = ratios.cpu, memoryRatio = ratios.memory }) }
  if existing then
    local patch = { metadata = { resourceVersion = existing.metadata.resourceVersion }, data = data }
    return step.need(rt.kube.patch(existing, patch))
  end
  local labels = { [names.MANAGED_BY] = names.OPERATOR }
  local metadata = { namespace = rt.namespace, name = NAME, labels = labels }
  step.need(rt.kube.create({ apiVersion = "v1", kind = "ConfigMap", metadata = metadata, data = data }))
end

---Writes only when a ratio has risen.
---@param rt Runtime
---@param current Amounts
---@return Amounts highest
function peak.raise(rt, current)
  local existing =
    step.optional(rt.kube.get({ apiVersion = "v1", kind = "ConfigMap", namespace = rt.namespace, name = NAME }))
  local stored, highest = decode(rt, tables.dig(existing, "data", "peak")), {}
  for _, resource in ipairs(amounts.RESOURCES) do
    highest[resource] = math.max(stored[resource] or 0, current[resource])
  end
  if not tables.equal(highest, stored) then
    store(rt, existing, highest)
  end
  return highest
end

return peak
