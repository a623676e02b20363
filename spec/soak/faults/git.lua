---Faults of the Git token, the Git cache and single repositories.
local Operators = require("spec.soak.operators")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local lanes = require("spec.soak.lanes")
local rt = require("deployer.native").rt
local shell = require("spec.support.shell")

local STALLED = 8
local DAMAGE = [[
  for file in */*/objects/pack/*."$1"; do
    chmod u+w "$file" && dd if=/dev/zero of="$file" bs=1k count=2 conv=notrunc
  done
]]

---The connections that the Git host is holding, once there is one for each stalled repository.
local function held_connections(world)
  local numbers = {}
  for index, request in ipairs(world.site.git:stalls()) do
    numbers[index] = request.connection
  end
  return #numbers >= STALLED and table.concat(numbers, " ")
end

return {
  {
    name = "Git token rotated",
    lane = "Git token",
    inflict = function(world)
      local site, token = world.site, world:unique("rotated-git-token")
      table.insert(world.secrets, token)
      site.git:set({ token = false }) -- the old and the new overlap, and the stand-in knows only one or any
      site.ibm:put_secret(Site.SECRET_ID, token)
      world:await("the runs' copy of the new token", function()
        return api.get("Secret", "github-ibm-pat", site.namespace).data.password == rt.hash.base64(token)
      end)
      site.git:set({ token = token })
    end,
  },
  {
    name = "Git cache corrupted",
    lane = "Git cache",
    inflict = function(world, turn)
      local part = turn.dice:pick({ "pack", "idx" })
      world:await("a cached pack to damage", function()
        return shell.run({ "sh", "-ec", 'cd "$0"\n' .. DAMAGE, world.operators:cache(), part })
      end)
    end,
  },
  {
    name = "Git cache full",
    lane = "Git cache",
    obstacle = Operators.disk_obstacle(),
    inflict = function(world, turn)
      local due = 0
      world:await("a fetch to find the disk full", function()
        if lanes.now() > due then -- again and again, since the operator makes room, and may be replaced
          shell.try({ "sh", "-c", 'cat /dev/zero >>"$0/filler"', world.operators:cache() })
          world.site.app:commit({ news = world:unique("news") })
          due = lanes.now() + 1
        end
        return world.flow:says("the disk of the Git cache is full")
      end)
      turn.hold()
      os.remove(world.operators:cache() .. "/filler")
    end,
  },
  {
    name = "eight repositories stalled beside a healthy one",
    lane = "Git",
    inflict = function(world)
      local git = world.site.git
      git:clear_requests()
      git:fault({ path = "^/stalled-", stall = "request" })
      for index = 1, STALLED do
        shell.run({ "ln", "-sfn", "app", ("%s/stalled-%d"):format(git.root, index) })
        world.flow:add("tekton", "succeeds", "stalled-" .. index)
      end
      -- Another lane may end the stalls, by killing the operator for example. That try then shows nothing.
      local before, healthy
      world:await("a Deployment to begin and succeed within the same eight stalls", function()
        local held = held_connections(world)
        if held and held ~= before then
          before, healthy = held, world.flow:add("tekton", "succeeds")
        end
        return held and healthy.status.phase == "Succeeded"
      end)
      git:clear_faults()
    end,
  },
}
