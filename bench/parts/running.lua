-- Results that arrive while a burst is being launched, and then the cost of the burst's runs while nothing happens.
local Rig = require("bench.rig")
local report = require("bench.report")
local system = require("system")

local SIZE, EARLIER = 1000, 100
local IDLE_SECONDS = 60 -- every watch is renewed in that time

return function()
  report.section(("%d runs end while %d Deployments are launched, which then run"):format(EARLIER, SIZE))
  local rig = Rig.new()
  rig:start_operator()
  rig:drive("launch", { "earlier", EARLIER })
  local both = rig:drive("overlap", { "d", SIZE, "earlier", EARLIER, os.getenv("RATE") })
  assert(both.results_first, "the burst was over before the last result: raise RATE")
  report.row("The burst: all runs created and released", "%.1f s", { value = both.seconds })
  -- A result that queued would wait for much of the burst. This leaves it a few turns of a busy API server.
  local figure = { value = both.result_p99 * 1000, floor = both.write_p99 * 1000, target = both.seconds * 1000 / 20 }
  report.row("In mid-burst: a run's end to Succeeded, p99", "%.0f ms", figure)

  rig:drive("take_up", { "d" })
  rig:settle()
  local requests, cpu = rig:metric("rest_client_requests_total"), rig:cpu()
  system.sleep(IDLE_SECONDS)
  cpu, requests = rig:cpu() - cpu, rig:metric("rest_client_requests_total") - requests
  report.row("Idle: CPU, of one core", "%.2f %%", { value = cpu / IDLE_SECONDS * 100, target = 1 })
  report.row("Idle: requests in a minute (Lease, watches)", "%.0f", { value = requests, target = SIZE / 10 })
  report.row("Idle: resident memory", "%.1f MiB", { value = rig:memory("VmRSS") })
  rig:stop_operator()
end
