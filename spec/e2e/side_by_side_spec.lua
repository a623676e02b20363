local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local process = require("spec.support.process")
local shell = require("spec.support.shell")

needs.describe("cluster", "two installs side by side", function()
  local site, west, east, far_east, nobodys, first, second

  local function start(namespace, ...)
    local address = process.free_address()
    local flags = { "--leader-elect", "--metrics-secure=false", "--metrics-bind-address=" .. address, ... }
    return {
      operator = site:start_operator({ namespace = namespace, flags = flags }),
      namespace = namespace,
      address = address,
    }
  end

  ---Waits until so many are Running and Queued, and returns the names of the former.
  local function await_places(tenants, running, queued)
    return eventually(("%d to run and %d to wait"):format(running, queued), function()
      local started, waiting = {}, 0
      for _, tenant in ipairs(tenants) do
        for _, deployment in ipairs(api.list("Deployment", tenant.namespace)) do
          started[#started + 1] = deployment.status.phase == "Running" and deployment.metadata.name or nil
          waiting = waiting + (deployment.status.admission == "Queued" and 1 or 0)
        end
      end
      return #started == running and waiting == queued and started, ("%d and %d"):format(#started, waiting)
    end, 20)
  end

  lazy_setup(function()
    site = Site.start({ operator = false, settings = { maxRunning = "1" } })
    west, nobodys = site:within(site.namespace), site:within(site:add_namespace("nobodys"))
    east, far_east = site:within(site:add_namespace("east")), site:within(site:add_namespace("east"))
    first = start(site.operator_namespace, "--watch-namespaces=" .. west.namespace)
    for _, tenant in ipairs({ nobodys, west, east, far_east }) do
      tenant:deploy("a")
      tenant:deploy("b")
    end
    await_places({ west }, 1, 1) -- so that the second meets a queue and banners that are not its own

    local home, settings = site:add_namespace("second"), api.get("ConfigMap", Site.SETTINGS, site.operator_namespace)
    settings.data.maxRunning, settings.data.pipelineNamespaces = "3", "east-*"
    api.create("ConfigMap", Site.SETTINGS, { data = settings.data }, home)
    second = start(home, "--watch-namespaces=east-*,unused", "--controllers=-cluster-wide")
    await_places({ east, far_east }, 3, 1)
  end)
  lazy_teardown(function()
    site:stop()
  end)

  it("keep limits of their own, and each hands out only its own places", function()
    west:finish(await_places({ west }, 1, 1)[1])
    await_places({ west }, 1, 0)
    await_places({ east, far_east }, 3, 1)
  end)

  it("touch no Deployment but their own", function()
    local function namespaces_in_log(install)
      local found = {}
      for namespace in install.operator:log():gmatch("controller=deployment object=([^/]+)/") do
        found[namespace] = true
      end
      return found
    end
    assert.same({ [west.namespace] = true }, namespaces_in_log(first))
    assert.same({ [east.namespace] = true, [far_east.namespace] = true }, namespaces_in_log(second))
    assert.is_nil(nobodys:get("a").status.message)
    assert.is_nil(nobodys:get("a").metadata.finalizers)
  end)

  it("leave each other's banners and tokens alone", function()
    for _, tenant in ipairs({ west, east, far_east }) do
      local banner = eventually("the banner", function()
        return api.get("ConsoleNotification", tenant.namespace .. ".b.status-banner")
      end)
      assert.equal(tenant.namespace .. "/b", banner.metadata.annotations["techzone.ibm.com/banner-of"])
      assert.truthy(api.get("Secret", "github-ibm-pat", tenant.namespace))
    end
    for _, install in ipairs({ first, second }) do
      local metrics = shell.run({ "curl", "--silent", "--noproxy", "*", install.address .. "/metrics" })
      assert.matches('method="PATCH"', metrics)
      assert.not_matches('method="DELETE"', metrics)
    end
  end)

  it("hold a Lease each, and run the cluster-wide controllers once", function()
    local holders = {}
    for _, install in ipairs({ first, second }) do
      local metrics = shell.run({ "curl", "--silent", "--noproxy", "*", install.address .. "/metrics" })
      holders[install] = kubectl.list("lease", install.namespace)[1].spec.holderIdentity
      for _, name in ipairs({ "argocd", "capacity", "manifests", "role-binding", "summary-banner" }) do
        assert.equal(install == first, metrics:find('controller="' .. name .. '"', 1, true) ~= nil, name)
      end
      assert.matches('controller="run%-access"', metrics)
    end
    assert.not_equal(holders[first], holders[second])
  end)
end)
