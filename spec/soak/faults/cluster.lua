---Faults of the control plane, and of the way to it.
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local kubectl = require("spec.support.kubectl")
local process = require("spec.support.process")
local shell = require("spec.support.shell")

local BANNERS = "consolenotifications.console.openshift.io"
local WATCHED = { "/pipelineruns\\?", "/jobs\\?", "/deployments\\?", "/consolenotifications\\?" }

local function await_hits(world, count)
  world:await("requests to meet the fault", function()
    return world.site.relay:hits() >= count
  end)
end

local function disturb(world, how, path)
  world:await("a watch to disturb", function()
    return world.site.relay:disturb_watches(how, path) > 0
  end)
end

return {
  {
    name = "watch gone silent",
    lane = "control plane",
    inflict = function(world, turn)
      local relay, path = world.site.relay, turn.dice:pick(WATCHED)
      disturb(world, "silence", path)
      local silent = relay:watches(path)[1]
      turn.hold(1.5)
      -- The operator takes over a minute to notice. In the short form, the next fault ends the silence.
      world:await("the operator to give the silent watch up", function()
        return not (world.is_long and silent and table.concat(relay:watches(path), " "):find(silent, 1, true))
      end)
    end,
  },
  {
    name = "etcd compacted",
    lane = "control plane",
    inflict = function(world)
      world:await("etcd to compact", function() -- it refuses if nothing was written since the last time
        return shell.run({ "tools/cluster", "compact", os.getenv("DEPLOYER_CLUSTER") })
      end)
      disturb(world, "cut")
    end,
  },
  {
    name = "API server killed and restarted",
    lane = "control plane",
    inflict = function(world)
      local restart = process.start({ "tools/cluster", "restart-api", os.getenv("DEPLOYER_CLUSTER") })
      local status = world:await("the API server to be back", function()
        return restart:status()
      end)
      assert(status == 0, restart:log())
    end,
  },
  {
    name = "429s from the API server",
    lane = "relay",
    inflict = function(world, turn)
      world.site.relay:fault({ status = 429, retry_after = turn.dice:pick({ 1, 2 }) })
      await_hits(world, 5)
      turn.hold()
      world.site.relay:clear_faults()
    end,
  },
  {
    name = "replies to writes lost",
    lane = "relay",
    weight = 3,
    inflict = function(world, turn)
      local writes = {
        { "POST", "/pipelineruns" },
        { "POST", "/jobs" },
        { "PATCH", "/(pipelineruns|jobs)/" },
        { "PATCH", "/status", turn.dice:index(8) },
        { "PATCH|DELETE", "/consolenotifications/" },
        { "POST", "/deployments" },
      }
      for _, write in ipairs(writes) do
        world.site.relay:fault({ method = write[1], path = write[2], skip = write[3], times = 1, cut = "reply" })
      end
      await_hits(world, #writes)
      world.site.relay:clear_faults()
    end,
  },
  {
    name = "banners' CRD removed and restored",
    lane = "CRD",
    inflict = function(world, turn)
      local crd = world:await("the CRD", function()
        return kubectl.get("crd", BANNERS)
      end)
      world:await("the CRD to go", function()
        return kubectl.run({ "delete", "crd", BANNERS, "--ignore-not-found", "--wait=false" }) == ""
      end)
      turn.hold(1)
      crd.metadata, crd.status = { name = BANNERS, annotations = crd.metadata.annotations }, nil
      world:await("the CRD to be back", function()
        kubectl.apply(crd)
        return true
      end)
    end,
  },
  {
    name = "service account token rotated",
    lane = "account",
    inflict = function(world)
      local old = world.token
      world:await("a new token", function()
        return world:issue_token()
      end)
      local argv = { "curl", "--disable", "--silent", "--noproxy", "*", "--cacert", cluster.ca_file() }
      argv = shell.words(argv, { "--header", "Authorization: Bearer " .. old.value, cluster.server() .. "/api" })
      world:await("the old token to be revoked", function()
        api.delete("Secret", old.anchor, world.site.operator_namespace)
        return true
      end)
      world:await("the old token to be refused", function()
        return shell.run(argv):find('"Unauthorized"')
      end)
    end,
  },
}
