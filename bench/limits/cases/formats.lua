-- YAML and JSON, each in the shape that costs the most: every key and every value differs.
local files = require("spec.support.files")
local inputs = require("bench.limits.inputs")

local numbered = inputs.numbered

---@param format "yaml"|"json"
---@param text_of fun(amount: integer): string
local function decoding(format, text_of)
  return function(trial, amount)
    return trial:call(function(host, name, path)
      local text = io.open(path):read("a")
      return host.run(function(rt)
        return rt[name].decode(text)
      end)
    end, format, files.temp_file(text_of(amount)))
  end
end

local function nested(levels)
  return ("["):rep(levels) .. ("]"):rep(levels)
end

local function maps(count)
  return "[" .. numbered(count - 1, '{"k@":0}', ",") .. "]"
end

local function lists(count)
  return "[" .. numbered(count - 1, "[@]", ",") .. "]"
end

local function pairs_of(values)
  return "{" .. numbered(math.floor(values / 2), '"key-@":"value-@"', ",") .. "}"
end

local function aliases(size)
  return ("- &a %s\n%s- %s")
    :format(("x"):rep(inputs.MIB), ("- *a\n"):rep(math.floor(size / inputs.MIB) - 1), ("y"):rep(size % inputs.MIB))
    :gsub("%- $", "")
end

local function documents(count)
  return numbered(count, "---\nkind: ConfigMap\nmetadata: {name: a@}\ndata: {a: b}\n")
end

local function text(size)
  return "a: |\n" .. (" " .. ("x"):rep(62) .. "\n"):rep(math.floor((size - 5) / 64)) .. (" "):rep((size - 5) % 64)
end

-- stylua: ignore
return {
  { "A YAML file", "16 MiB", refusal = "16777216 bytes", try = decoding("yaml", text) },
  { "A YAML file", "250,000 values", refusal = "250000 values", margin = 0.001, try = decoding("yaml", function(count)
    return numbered(math.floor(count / 2), "key-@: value-@\n")
  end) },
  { "A YAML file", "250,000 values", shape = "as JSON", refusal = "250000 values", margin = 0.001,
    try = decoding("yaml", pairs_of) },
  { "A YAML file", "100,000 maps and lists", refusal = "100000 maps and lists", try = decoding("yaml", lists) },
  { "A YAML file", "10,000 documents", refusal = "10000 documents", try = decoding("yaml", documents) },
  { "A YAML file", "200 levels", refusal = "200 levels", try = decoding("yaml", nested) },
  { "A YAML file", "32 MiB with aliases expanded", refusal = "32 MiB", try = decoding("yaml", aliases) },
  { "JSON that policy decodes", "200 levels", refusal = "200 levels", try = decoding("json", nested) },
  { "JSON that policy decodes", "about 1,000,000 values", refusal = "1000000 values", margin = 0.001,
    try = decoding("json", pairs_of) },
  { "JSON that policy decodes", "about 1,000,000 values", shape = "in 99,900 maps", margin = 0.001,
    try = decoding("json", function(values)
      return "[" .. numbered(math.floor(values / 10), '{"a@":"a-@","b@":"b-@","c@":"c-@","d@":"d-@"}', ",") .. "]"
    end) },
  { "JSON that policy decodes", "100,000 maps and lists", refusal = "100000 maps and lists",
    try = decoding("json", maps) },
}
