-- What tools/soak runs in its cluster.
local soak = require("spec.soak.soak")

local minutes, seed = tonumber(arg[1]), math.tointeger(tonumber(arg[2]))
io.stdout:setvbuf("line")
print(("Soaking %s with MINUTES=%s SEED=%d"):format(os.getenv("DEPLOYER_BINARY"), minutes, seed))
local report = soak.run({ seconds = minutes * 60, seed = seed, say = print })
print(report:text())
os.exit(#report.violations == 0, true)
