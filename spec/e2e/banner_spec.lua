local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local needs = require("spec.support.needs")

local KIND = "ConsoleNotification"
local PENDING, RUNNING, SUCCEEDED, FAILED = "#6929C4", "#0043CE", "#198038", "#C00000"

local function banner(name, colour)
  return eventually(("banner %s to be %s"):format(name, colour), function()
    local found = api.get(KIND, name)
    return found.spec.backgroundColor == colour and found
  end, 20)
end

local function wait_until_gone(name)
  eventually("banner " .. name .. " to go", function()
    return not api.get(KIND, name)
  end)
end

needs.describe("cluster", "a banner", function()
  local site
  lazy_setup(function()
    site = Site.start()
  end)
  lazy_teardown(function()
    api.delete("Route", "console", "openshift-console")
    site:stop()
  end)

  local function name_for(deployment)
    return ("%s.%s.status-banner"):format(site.namespace, deployment)
  end

  local function succeed(name)
    site:deploy(name)
    site:finish(name)
    return banner(name_for(name), SUCCEEDED)
  end

  it("has the colour of each phase, and no output of the run", function()
    site.git:fault({ stall = "request" })
    site:deploy("good")
    site:deploy("bad")
    assert.equal("BannerTop", banner(name_for("good"), PENDING).spec.location)
    site.git:clear_faults()
    assert.matches(site.namespace .. "/good", banner(name_for("good"), RUNNING).spec.text, 1, true)
    site:finish("good")
    banner(name_for("good"), SUCCEEDED)

    local condition = { type = "Succeeded", status = "False", reason = "Failed", message = "private output" }
    api.patch_status("PipelineRun", site:run("bad").metadata.name, { conditions = { condition } }, site.namespace)
    assert.is_nil(json.encode(banner(name_for("bad"), FAILED)):find("private output"))
  end)

  it("has the Go operator's name in `default`, and another for a namesake elsewhere", function()
    local default = site:within("default")
    default:deploy("twin")
    site:deploy("twin", { release = "v9" })
    banner("twin-status-banner", RUNNING)
    banner(name_for("twin"), FAILED)
    site:delete("twin")
    assert.truthy(api.get(KIND, "twin-status-banner"))
  end)

  it("links to the namespace's pods once the console has a Route", function()
    assert.is_nil(succeed("linked").spec.link)
    if not api.get("Namespace", "openshift-console") then
      api.create("Namespace", "openshift-console", {})
    end
    local route = { host = "console.example.test", to = { kind = "Service", name = "console" } }
    api.create("Route", "console", { spec = route }, "openshift-console")
    local link = eventually("the link", function()
      return api.get(KIND, name_for("linked")).spec.link
    end)
    assert.equal(("https://console.example.test/k8s/ns/%s/core~v1~Pod"):format(site.namespace), link.href)
  end)

  it("is healed after a deletion or an edit, even of a finished Deployment", function()
    local name, spec = name_for("healed"), succeed("healed").spec
    api.delete(KIND, name)
    assert.same(spec, banner(name, SUCCEEDED).spec)
    api.patch(KIND, name, { spec = { text = "edited", backgroundColor = "#000000" } })
    assert.same(spec, banner(name, SUCCEEDED).spec)
    api.patch(KIND, name, { metadata = { annotations = json.null }, spec = { backgroundColor = "#000000" } })
    assert.same(spec, banner(name, SUCCEEDED).spec)
  end)

  it("is removed through the finalizer, which waits for the operator and spares other finalizers", function()
    site:deploy("guarded", nil, { finalizers = { "example.test/other" } })
    banner(name_for("guarded"), RUNNING)
    site.operator:stop()
    api.delete("Deployment", "guarded", site.namespace)
    local both = { "example.test/other", "techzone.ibm.com/console-notification-cleanup" }
    assert.same(both, site:get("guarded").metadata.finalizers)
    site:start_operator()
    local _, left = site:wait_until("guarded", "our finalizer to go", function(_, deployment)
      return #deployment.metadata.finalizers == 1
    end)
    api.patch("Deployment", "guarded", { metadata = { finalizers = json.null } }, site.namespace)
    assert.same({ "example.test/other" }, left.metadata.finalizers)
    assert.is_nil(api.get(KIND, name_for("guarded")))
  end)

  it("is removed when its Deployment went without the finalizer", function()
    succeed("forced")
    site.operator:stop()
    api.patch("Deployment", "forced", { metadata = { finalizers = json.null } }, site.namespace)
    site:delete("forced")
    site:start_operator()
    wait_until_gone(name_for("forced"))
  end)

  it("goes and comes with the setting", function()
    succeed("optional")
    site:configure({ banners = "off" })
    wait_until_gone(name_for("optional"))
    site:configure({ banners = false })
    banner(name_for("optional"), SUCCEEDED)
  end)
end)
