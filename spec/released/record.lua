-- Prints stored.jsonl: each change of each life, and how the release itself ends that life after a restart there.
-- Run it in a built checkout of the release, with NEW as the path of this checkout:
--
--   LUA_PATH="./?.lua;./?/init.lua;build/lua/?.lua;build/lua/?/init.lua;$NEW/?.lua;;" LUA_CPATH="build/lua/?.so;;" \
--     lua5.4 $NEW/spec/released/record.lua >$NEW/spec/released/stored.jsonl
local json = require("deployer.native").rt.json
local lives = require("spec.released.lives")

for _, name in ipairs(lives.NAMES) do
  local changes, first = lives.live(name)
  local is_planning = false -- the stand-in for OLM keeps an unfinished InstallPlan in its memory, which is not stored
  for count, change in ipairs(changes) do
    if change.object.kind == "InstallPlan" then
      is_planning = (change.object.status or {}).phase ~= "Complete"
    end
    local ending = count >= first
        and not is_planning
        and change.object.kind ~= "ConsoleNotification"
        and lives.resume(name, changes, count)
      or nil
    print(json.encode({ life = name, change = change, ending = ending }))
  end
end
