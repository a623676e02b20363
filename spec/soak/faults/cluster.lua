---Faults of the control plane, and of the way to it.
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local invariants = require("spec.soak.invariants")
local kubectl = require("spec.support.kubectl")
local lanes = require("spec.soak.lanes")
local process = require("spec.support.process")
local shell = require("spec.support.shell")

local BANNERS = "consolenotifications.console.openshift.io"
local WATCHED = { "/pipelineruns\\?", "/jobs\\?", "/deployments\\?", "/consolenotifications\\?" }
local ALL_BUT_THE_LEASE = "^(?!/apis/coordination)"
local SCHEDULER_LAG = 1 -- seconds in which it may still bind a pod to a node that is cordoned
local RUNS = { ["/apis/tekton.dev/v1/pipelineruns"] = true, ["/apis/batch/v1/jobs"] = true }
local RUN_WATCHES = "/(pipelineruns|jobs)\\?" -- two, since one may still be silent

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

---Only the first list of a watch names a resourceVersion, so a new process does not count.
local function is_new_list(request)
  return RUNS[request.path] and request.status == 200 and not request.query.resourceVersion
end

---Helm fails when it loses the API server, and no plan can say at which point. So its pods end first, and new ones wait.
local function hold_back_helm(world)
  world:await("the node to be cordoned", function()
    return kubectl.run({ "cordon", "node" })
  end)
  lanes.pass(SCHEDULER_LAG)
  world:await("Helm's pods to end", function()
    local selector = "fieldSelector=spec.nodeName=node,status.phase!=Succeeded,status.phase!=Failed"
    for _, pod in ipairs(api.list("Pod", world.site.namespace, selector)) do
      if pod.spec.containers[1].name == "helm" then
        return false, pod.metadata.name
      end
    end
    return true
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
      -- The operator takes over a minute to notice. In the short form, the API server's restart ends the silence.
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
      -- The API server would resume a watch from its own cache, so the relay says what etcd would.
      local relay = world.site.relay
      relay:clear_requests()
      disturb(world, "expire")
      world:await("the operator to list again", function()
        if relay:watches(RUN_WATCHES)[1] then
          local has_listed = relay:requests(is_new_list)[1]
          if not has_listed then -- this watch was not open then, or is another process's
            relay:disturb_watches("expire", RUN_WATCHES)
          end
          return has_listed
        end
      end)
    end,
  },
  {
    name = "API server killed and restarted",
    lane = "control plane",
    half = 1,
    inflict = function(world)
      if world.has_node then
        hold_back_helm(world)
      end
      local restart = process.start({ "tools/cluster", "restart-api", os.getenv("DEPLOYER_CLUSTER") })
      local status = world:await("the API server to be back", function()
        return restart:status()
      end)
      assert(status == 0, restart:log())
      if world.has_node then
        world:await("the node to take pods again", function()
          return kubectl.run({ "uncordon", "node" })
        end)
      end
    end,
  },
  {
    name = "connections to the API server cut",
    lane = "relay",
    half = 2,
    inflict = function(world, turn)
      world.site.relay:fault({ path = ALL_BUT_THE_LEASE, cut = "request" })
      world.site.relay:disturb_watches("cut")
      await_hits(world, 5)
      turn.hold()
      world.site.relay:clear_faults()
    end,
  },
  {
    name = "429s from the API server",
    lane = "relay",
    inflict = function(world, turn)
      local path = turn.half == 2 and ALL_BUT_THE_LEASE or nil
      world.site.relay:fault({ path = path, status = 429, retry_after = turn.dice:pick({ 1, 2 }) })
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
      world:await("the CRD to be deleted, with no orphaned banner", function() -- it takes the evidence with it
        local problem = invariants.orphan(world.flow, world.site.namespace, api.list("ConsoleNotification"))
        return not problem and kubectl.run({ "delete", "crd", BANNERS, "--ignore-not-found", "--wait=false" }), problem
      end)
      turn.hold(1)
      world:await("the CRD to go", function() -- applying it any sooner would not keep it
        return not kubectl.get("crd", BANNERS)
      end)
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
