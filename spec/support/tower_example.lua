---The resources in examples/tower, and the Secrets that they name.
local Dice = require("spec.support.dice")
local files = require("spec.support.files")
local rt = require("deployer.native").rt

local example = {
  PASSWORDS = {
    deployer = "deployer-pass-71",
    machine = "machine-pass-52",
    vault = "vault-pass-33",
    chat = "chat-pass-94",
  },
  MANIFEST = "PK\3\4a subscription",
}

---@param seed integer
---@return table[] resources shuffled
function example.resources(seed)
  local resources, dice = {}, Dice.new(seed, "order")
  for _, name in ipairs({ "access", "inventories", "jobs", "system" }) do
    for _, resource in ipairs(assert(rt.yaml.objects(files.read("examples/tower/" .. name .. ".yaml")))) do
      table.insert(resources, dice:index(#resources + 1), resource)
    end
  end
  return resources
end

---@param dump table the stand-in's
---@return string[] objects such as "teams Ops", sorted, without the records of jobs
function example.contents(dump)
  local names = {}
  for endpoint, objects in pairs(dump.objects) do
    for _, object in ipairs(endpoint:find("_updates$") and {} or objects) do
      local name = object.name or object.username or object.identifier or object.input_field_name
      table.insert(names, endpoint .. " " .. name)
    end
  end
  table.sort(names)
  return names
end

return example
