---Faults of the Git token, the Git cache and single repositories.
local Operators = require("spec.soak.operators")
local Site = require("spec.support.site")
local World = require("spec.soak.world")
local api = require("spec.support.api")
local lanes = require("spec.soak.lanes")
local rt = require("deployer.native").rt
local shell = require("spec.support.shell")

local STALLED = 8
local MOST_REVOCATIONS = 30
local REFUSALS = 'itz_deployer_git_operations_total{[^}]*result="Unauthorized"}'
local RECONCILES = 'controller_runtime_active_workers{controller="deployment"}'
local DAMAGE = [[
  for file in "$0"/objects/pack/*."$1"; do
    chmod u+w "$file" && dd if=/dev/zero of="$file" bs=1k count=2 conv=notrunc
  done
]]

local function store_new_token(world)
  local token = world:unique("rotated-git-token")
  table.insert(world.secrets, token)
  world.site.ibm:put_secret(Site.SECRET_ID, token)
  return token
end

local function await_copy(world, token)
  world:await("the runs' copy of the new token", function()
    return api.get("Secret", "github-ibm-pat", world.site.namespace).data.password == rt.hash.base64(token)
  end)
end

local function refusals(world)
  return world:await("the metrics", function()
    return { of = world.operators.current, count = world.operators:metric(REFUSALS) or 0 }
  end)
end

---False if the operator met no 401: it may have been replaced, or not have had the old token yet.
local function recovers_from_revocation(world)
  world:await_run()
  local before = refusals(world)
  local token = store_new_token(world)
  world.site.git:set({ token = token })
  await_copy(world, token)
  local after = refusals(world)
  return after.of == before.of and after.count > before.count
end

---The cached repositories that have the commit. Each maps to its parent folder, which is one process's own.
local function holders_of(world, commit)
  local holders = {}
  local paths = shell.run({ "sh", "-c", 'cd "$0" && ls */*/refs/kept/"$1"', world.operators:cache(), commit })
  for parent, name in paths:gmatch("([^/\n]+)/([^/\n]+)/refs/") do
    holders[parent .. "/" .. name] = parent
  end
  return holders
end

local function has_dropped_one(damaged, holders, parent)
  for folder, its_parent in pairs(damaged) do
    if its_parent == parent and not holders[folder] then
      return true
    end
  end
end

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
      world.site.git:set({ token = false }) -- the old and the new overlap, and the stand-in knows only one or any
      local token = store_new_token(world)
      await_copy(world, token)
      world.site.git:set({ token = token })
    end,
  },
  {
    name = "Git token revoked",
    lane = "Git token",
    inflict = function(world)
      -- Only a 401 will tell the operator. A new value gives it a new cache entry, without an earlier turn's token.
      world:configure({ credentialRefresh = ("%ds"):format(3600 + world.serial) })
      for _ = 1, MOST_REVOCATIONS do
        if recovers_from_revocation(world) then
          return world:configure({ credentialRefresh = World.CREDENTIAL_REFRESH })
        end
      end
      error("the operator never met a 401")
    end,
  },
  {
    name = "Git cache corrupted",
    lane = "Git cache",
    inflict = function(world, turn)
      local part, commit, damaged = turn.dice:pick({ "pack", "idx" }), world.site.app:head(), {}
      -- A process may be killed before it reads, so each copy is damaged until one has been replaced.
      world:await("a damaged copy to be dropped, and its commit fetched again", function()
        local holders = holders_of(world, commit)
        for folder, parent in pairs(holders) do
          if not damaged[folder] then
            if has_dropped_one(damaged, holders, parent) then
              return true
            end
            shell.run({ "sh", "-ec", DAMAGE, world.operators:cache() .. "/" .. folder, part })
            damaged[folder] = parent
          end
        end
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
    needs_quiet = true,
    inflict = function(world)
      local git, stalled = world.site.git, {}
      git:clear_requests()
      git:fault({ path = "^/stalled-", stall = "request" })
      for index = 1, STALLED do
        shell.run({ "ln", "-sfn", "app", ("%s/stalled-%d"):format(git.root, index) })
        stalled[index] = world.flow:add("tekton", "succeeds", "stalled-" .. index)
      end
      -- Another lane may end the stalls, by killing the operator for example. That try then shows nothing.
      local before, healthy, was_idle, has_missed
      world:await("a success, and a moment with no reconcile, within the same eight stalls", function()
        local held = held_connections(world)
        if not held then
          return false
        elseif held ~= before then
          has_missed = before ~= nil
          before, healthy, was_idle = held, world.flow:add("tekton", "succeeds"), false
        elseif was_idle and healthy.status.phase == "Succeeded" then
          return true
        elseif has_missed or healthy.status.phase == "Succeeded" then
          world.flow:pause(1) -- on a slow machine, the flow alone keeps a long queue and leaves no such moment
        end
        was_idle = was_idle or world.operators:metric(RECONCILES) == 0 -- the next poll shows if the stalls lasted
      end)
      git:clear_faults()
      -- Or the next turn would stall them again, and sixteen would hold every place.
      for _, case in ipairs(world.is_long and stalled or {}) do
        world:await(case.name .. " to start", function()
          return case.status.phase ~= "Pending"
        end)
      end
    end,
  },
}
