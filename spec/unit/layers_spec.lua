-- Which folders of the policy may require which.
local shell = require("spec.support.shell")

local FORBIDDEN = {
  engines = "reconcile|commands",
  credentials = "reconcile|commands|engines",
  services = "reconcile|commands",
  lib = "reconcile|commands|engines|services|credentials",
  reconcile = "commands",
}

for folder, above in pairs(FORBIDDEN) do
  it(folder .. " requires nothing from a layer above it", function()
    local lines = shell.run({ "grep", "-rn", "--include=*.lua", "require(", "scripts/" .. folder })
    assert.matches("require", lines)
    for line in lines:gmatch("[^\n]+") do
      local required = line:match('require%("(%a+)')
      assert.is_falsy(required and ("|" .. above .. "|"):find("|" .. required .. "|", 1, true), line)
    end
  end)
end
