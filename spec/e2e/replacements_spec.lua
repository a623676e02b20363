local Site = require("spec.support.site")
local files = require("spec.support.files")
local needs = require("spec.support.needs")

needs.describe("cluster", "the operator's log", function()
  local site
  lazy_teardown(function()
    site:stop()
  end)

  it("lists a policy's replacements, and refuses a file that replaces nothing", function()
    local folder = files.temp_dir({
      ["engines.tekton.lua"] = 'return require("bundled.engines.tekton")',
      ["lib.text.lua"] = 'return require("bundled.lib.text")',
    })
    site = Site.start({ operator = false })
    local operator = site:start_operator({ flags = { "--policy-dir=" .. folder } })
    operator:wait_for_log("replaces a public file[^\n]*file=engines%.tekton%.lua")
    operator:wait_for_log("replaces an internal file[^\n]*file=lib%.text%.lua")
    files.write(folder .. "/lib.gone.lua", "return {}")
    operator:wait_for_log("policy rejected[^\n]*lib%.gone%.lua:1: it replaces no bundled file")
  end)
end)
