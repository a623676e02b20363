-- What a run hands back, made fit for status and for a child's values.
local tables = require("lib.tables")
local text = require("lib.text")

local results = {}

local LARGEST = 16384 -- bytes of JSON
local MOST = LARGEST / 4 -- more results than could ever fit
local MOST_SCRUBBED = 32 * LARGEST

---@param rt Runtime
---@param output Output
---@param value any
---@return string
local function as_text(rt, output, value)
  return output:scrub(type(value) == "string" and value or rt.json.encode(value))
end

---@param rt Runtime
---@param output Output
---@param value any
---@return string|table
local function flattened(rt, output, value)
  if type(value) ~= "table" then
    return as_text(rt, output, value)
  end
  local shown = rt.json.is_array(value) and rt.json.array() or {}
  for key, member in pairs(value) do
    shown[type(key) == "string" and output:scrub(key) or key] = as_text(rt, output, member)
  end
  return shown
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
    attempt:warn("ResultsWithheld", message)
    return nil
  end
  local kept, size, left_out, redacted = {}, 0, {}, {}
  local scrubbed = 0
  for index, given_name in ipairs(tables.sorted_keys(values)) do
    local value = values[given_name]
    local name, shown, cost = given_name, nil, math.huge
    local given_size = index <= MOST and #rt.json.encode(value) or math.huge
    if given_size <= 8 * LARGEST and scrubbed < MOST_SCRUBBED then -- no time is spent on scrubbing what cannot fit
      scrubbed = scrubbed + given_size
      name, shown = output:scrub(given_name), flattened(rt, output, value)
      cost = #name + #rt.json.encode(shown)
    end
    if size + cost <= LARGEST then
      kept[name], size = shown, size + cost
      redacted[#redacted + 1] = rt.json.encode(shown):find("<redacted>", 1, true) and name or nil
    else
      table.insert(left_out, given_name)
    end
  end
  if left_out[1] then
    local names = text.head(output:scrub(table.concat(left_out, ", ")), 300)
    local message = ("Results may take %d bytes in all, so these are left out: %s"):format(LARGEST, names)
    attempt:warn("ResultsTooLarge", message)
  end
  if redacted[1] then
    local names = text.head(table.concat(redacted, ", "), 300)
    attempt:warn(
      "ResultsRedacted",
      "A secret was removed from these results, so they are of no use as values: " .. names
    )
  end
  return next(kept) and kept
end

return results
