-- itz-deployer pack: loads a folder as the operator would, and prints its ConfigMap.
local failures = require("lib.failures")
local step = require("lib.step")
local tables = require("lib.tables")
local verb = require("commands.verb")

local LARGEST = 1024 * 1024 -- the API server's limit for a ConfigMap's values

return verb(function(rt, console)
  local metadata = { name = "itz-deployer-policies", namespace = console.namespace }
  local config_map, size, files =
    { apiVersion = "v1", kind = "ConfigMap", metadata = metadata },
    0,
    step.need(console.load_policy(assert(console.argument))).files
  for path in pairs(files) do
    files[path] = not path:find("~$") and files[path] or nil -- an editor's backup
  end
  for _, path in ipairs(tables.sorted_keys(files)) do
    local key, content = path:gsub("/", "."), files[path]
    if key:find("[^%w._-]") or #key > 253 then
      step.fail(failures.config(key .. " cannot be a ConfigMap's key: use only letters, digits, -, _ and ."))
    end
    local is_text = utf8.len(content) and not content:find("\0", 1, true)
    tables.ensure(config_map, is_text and "data" or "binaryData")[key] = is_text and content or rt.hash.base64(content)
    size = size + #content
  end
  if size > LARGEST then
    step.fail(failures.config(("%s has %d bytes, and a ConfigMap holds 1 MiB"):format(console.argument, size)))
  end
  local keys = tables.concat(tables.sorted_keys(config_map.data or {}), tables.sorted_keys(config_map.binaryData or {}))
  console.report("Packed " .. table.concat(keys, ", ")) -- a stray file would otherwise go to the cluster unseen
  console.print(rt.yaml.encode(config_map))
  return true
end)
