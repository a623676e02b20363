local files = require("spec.support.files")
local json = require("spec.support.json")
local shell = require("spec.support.shell")

local FOLDER = "deploy/components/monitoring/"

describe("monitoring", function()
  local rules, cases = files.read(FOLDER .. "rules.yaml"):match("\nspec:\n(.*)"), files.read("spec/e2e/alerts.yaml")

  local function promtool(verb, contents, file)
    local result = shell.try({ "promtool", verb, "rules", file }, { cwd = files.temp_dir(contents) })
    assert(result.ok, result.stdout .. result.stderr)
  end

  it("has rules that Prometheus accepts", function()
    promtool("check", { ["rules.yaml"] = rules }, "rules.yaml")
  end)

  it("raises each alert when it should, and not before", function()
    for alert in rules:gmatch("alert: (%w+)") do
      assert.matches("alertname: " .. alert, cases)
    end
    promtool("test", { ["rules.yaml"] = rules, ["cases.yaml"] = cases }, "cases.yaml")
  end)

  it("has a dashboard whose queries parse", function()
    local queries = {}
    for _, panel in ipairs(json.decode(files.read(FOLDER .. "itz-deployer.json")).panels) do
      for _, target in ipairs(panel.targets) do
        table.insert(queries, { record = "query" .. #queries, expr = target.expr:gsub("%$__[%w_]+", "5m") })
      end
    end
    assert.is_true(#queries > 10)
    promtool("check", { ["rules.yaml"] = json.encode({ groups = { { name = "a", rules = queries } } }) }, "rules.yaml")
  end)
end)
