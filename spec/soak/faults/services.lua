---Git, IAM, Secrets Manager and AWX, each out of order in several ways.
local merge = require("scripts.lib.tables").merge

local PARKED = 1.2 -- by then a reconcile has stopped waiting

local SERVICES = {
  { name = "Git", lane = "Git", standin = "git" },
  { name = "IAM", lane = "IBM Cloud", standin = "ibm", path = "/identity/token", needs_login = true },
  { name = "Secrets Manager", lane = "IBM Cloud", standin = "ibm", path = "/secrets/" },
}

local WAYS = {
  { name = "down", forms = { { status = 503 }, { cut = "request" }, { cut = "body" } } },
  { name = "slow", forms = { { delay = PARKED } }, lasts = PARKED },
  { name = "stalled", forms = { { stall = "request" }, { stall = "body" } }, lasts = PARKED },
  { name = "answering HTML", forms = { { html = true }, { html = true, status = 502 } } },
}

local function await_hit(world, standin)
  world:await("a request to meet the fault", function()
    return standin:hits() > 0
  end)
end

local faults = {
  {
    name = "AWX down for reads",
    lane = "AWX",
    inflict = function(world, turn)
      world.awx:fault({ method = "GET", status = 503 })
      await_hit(world, world.awx)
      turn.hold()
      world.awx:clear_faults()
    end,
  },
  {
    name = "reply to an AWX launch lost",
    lane = "AWX",
    inflict = function(world, turn)
      local fault = { method = "POST", path = "/launch/", times = 1, cut = turn.dice:pick({ "reply", "body" }) }
      repeat -- only the process that sent it could send it again, so that one has to see it through
        local sender = world.operators.current
        world.awx:fault(fault)
        await_hit(world, world.awx)
        world.awx:clear_faults()
        turn.hold(0.5)
        world:await("the job to be found", function()
          return not world.flow:is_launching()
        end)
      until world.operators.current == sender
    end,
  },
}

for _, way in ipairs(WAYS) do
  for _, service in ipairs(SERVICES) do
    table.insert(faults, {
      name = service.name .. " " .. way.name,
      lane = service.lane,
      inflict = function(world, turn)
        local standin, fault = world.site[service.standin], merge({ path = service.path }, turn.dice:pick(way.forms))
        standin:fault(fault)
        if service.needs_login then
          standin:revoke_tokens()
        end
        await_hit(world, standin)
        turn.hold(way.lasts)
        standin:clear_faults()
      end,
    })
  end
end

return faults
