local rt = require("deployer.native").rt
local shell = require("spec.support.shell")

local BINARY = arg[-1]:gsub("spec%-host$", "itz-deployer")
local HEAD = "apiVersion: techzone.techzone.ibm.com/v1alpha1\nkind: Deployment\nmetadata: {name: app}\nspec: "

local function render(file, spec)
  local result = shell.try({ BINARY, "render", file }, { env = { KUBECONFIG = "/nonexistent" }, stdin = spec })
  local titles = {}
  result.objects = rt.yaml.decode(result.stdout)
  for index, object in ipairs(result.objects) do
    titles[index] = object.kind .. " " .. object.metadata.name
  end
  return result, titles
end

describe("itz-deployer render, with operators,", function()
  it("prints the example's objects, with placeholders for what the catalog decides", function()
    local result, titles = render("examples/operators/deployment.yaml")
    assert.same({ 0, "" }, { result.status, result.stderr })
    assert.same({ "Namespace kafka", "OperatorGroup kafka", "Subscription strimzi-kafka-operator" }, {
      table.unpack(titles, 4),
    })
    assert.equal("<the highest of ^1.14>", result.objects[3].spec.startingCSV)
  end)

  it("prints OLM v1's, and a shared namespace once", function()
    local operators = "[{package: a, namespace: ops, catalogImage: r.test/a:1}, {package: b, namespace: ops, olm: v1}]"
    local _, titles = render("-", ("%s{operators: %s}"):format(HEAD, operators))
    assert.same({ "Namespace ops", "ClusterCatalog a", "ClusterExtension a", "ClusterExtension b" }, titles)
  end)

  it("refuses a range that cannot be read", function()
    local result = render("-", HEAD .. "{operators: [{package: a, version: latest}]}")
    assert.equal(1, result.status)
    assert.matches("spec.operators[0].version must be a version or a range", result.stderr, 1, true)
  end)
end)
