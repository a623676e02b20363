-- Deployments in production start only at the weekend, between 02:00 and 06:00 UTC. A run that has started goes on.
local NAMESPACE = "production"
local SATURDAY, OPENS, CLOSES = 6, 2, 6

---@type Site
return {
  admit = function(rt, deployment)
    local now = rt.time.date(rt.time.now())
    local is_open = now.weekday >= SATURDAY and now.hour >= OPENS and now.hour < CLOSES
    if deployment.metadata.namespace == NAMESPACE and not is_open then
      return { wait = "the maintenance window is Saturday and Sunday, 02:00 to 06:00 UTC" }
    end
  end,
}
