-- Which live list items stand in for the release's. What the API server then does is in e2e/like_kubectl_spec.lua.
local mock = require("deployer.mock")

describe("a list item that the release does not have", function()
  local world = mock.new()
  local rekeyed = world.require("engines.manifests.rekeyed")

  ---Whether it goes, where the release has `wanted`, and had `before`. Of the live items, the first is the manager's.
  local function goes(case)
    local key = {}
    for _, field in ipairs(case.keys) do
      key[field] = case.live[1][field]
    end
    local set = { ["f:spec"] = { ["f:items"] = { ["k:" .. world.rt.json.encode(key)] = { ["."] = {} } } } }
    local managers = { { manager = case.by or "kubectl-edit", operation = "Update", fieldsV1 = set } }
    local live = { metadata = { managedFields = managers }, spec = { items = case.live } }
    return rekeyed.find(world.rt, { spec = { items = case.wanted } }, live, function()
      return { spec = { items = case.before or case.wanted } }
    end)[1] ~= nil
  end

  local NAME, PATH, PORT = { "name" }, { "mountPath" }, { "port", "protocol" }
  local A, B = { name = "A", value = "on" }, { name = "B", value = "on" }
  local HERE, THERE = { name = "data", mountPath = "/here" }, { name = "data", mountPath = "/there" }
  local WEB, MOVED = { name = "web", port = 80 }, { name = "web", port = 81, protocol = "TCP" }
  local MAIN = { name = "main", image = "a", ports = { { containerPort = 80 } } }
  local RENAMED = { name = "other", image = "a", ports = { { containerPort = 80, protocol = "TCP" } } }

  for what, case in pairs({
    ["a mount whose path was edited"] = { keys = PATH, wanted = { HERE }, live = { THERE } },
    ["a container that was renamed"] = { keys = NAME, wanted = { MAIN }, live = { RENAMED } },
    ["one that a client renamed"] = { keys = NAME, wanted = { MAIN }, live = { RENAMED }, by = "OpenAPI-Generator" },
    ["one whose original leaves the release"] = { keys = NAME, before = { MAIN }, live = { RENAMED } },
    ["a port with the name of a new one"] = { keys = PORT, before = {}, wanted = { WEB }, live = { MOVED } },
  }) do
    it("goes if it is " .. what, function()
      assert.is_true(goes(case))
    end)
  end

  for what, case in pairs({
    ["a second mount of a volume"] = { keys = PATH, wanted = { HERE }, live = { THERE, HERE } },
    ["like one that is new in the release"] = { keys = NAME, before = {}, wanted = { MAIN }, live = { RENAMED } },
    ["unlike the one that is gone"] = { keys = NAME, wanted = { MAIN }, live = { { name = "other", image = "b" } } },
    ["a variable with the value of one that is gone"] = { keys = NAME, wanted = { A }, live = { B } },
    ["a controller's"] = { keys = PORT, wanted = { WEB }, live = { MOVED }, by = "an-operator" },
    ["an unknown manager's"] = { keys = NAME, wanted = { MAIN }, live = { RENAMED }, by = "in-house-tool" },
  }) do
    it("stays if it is " .. what, function()
      assert.is_false(goes(case))
    end)
  end
end)
