-- What a run hands back, made fit for status and for a child's values.
local tables = require("lib.tables")

local results = {}

local LARGEST = 16384 -- bytes of JSON

---@param rt Runtime
---@param output Output
---@param value any
---@return string
local function as_text(rt, output, value)
  return output:scrub(type(value) == "string" and value or rt.json.encode(value))
end

---Each becomes text, or a list or map of text, which is all that a Tekton param can hold. Secrets are removed.
---@param rt Runtime
---@param attempt Attempt
---@param output Output
---@param values table<string, any>
---@return table<string, any>?
function results.presentable(rt, attempt, output, values)
  if output.unreadable then -- words in their place would reach a child as values
    local message = ("The results are left out: %s, so its values cannot be removed."):format(output.unreadable)
    rt.kube.event(attempt.deployment, { reason = "ResultsWithheld", message = message, warning = true })
    return nil
  end
  local kept, size = {}, 0
  for _, given_name in ipairs(tables.sorted_keys(values)) do
    local name, value = output:scrub(given_name), values[given_name]
    ---@type any
    local shown = type(value) ~= "table" and as_text(rt, output, value) or tables.copy(rt, value)
    for key, member in pairs(type(value) == "table" and value or {}) do
      shown[key] = nil
      shown[type(key) == "string" and output:scrub(key) or key] = as_text(rt, output, member)
    end
    local cost = #name + #rt.json.encode(shown)
    if size + cost <= LARGEST then
      kept[name], size = shown, size + cost
    else
      local message = ("The result %s is left out: all of them may take %d bytes."):format(name, LARGEST)
      rt.kube.event(attempt.deployment, { reason = "ResultsTooLarge", message = message, warning = true })
    end
  end
  return next(kept) and kept
end

return results
