-- The finalizer: deletes what a deleted resource describes, or says why that stays in AWX.
local Context = require("reconcile.tower.context")
local address = require("services.awx.address")
local anchor = require("reconcile.tower.anchor")
local config = require("reconcile.tower.config")
local kinds = require("reconcile.tower.kinds")
local status = require("reconcile.tower.status")
local step = require("lib.step")
local strict = require("reconcile.tower.strict")
local tables = require("lib.tables")

local deletion = { FINALIZER = "finalizer.tower.ansible.com" }

local SECRET_GRACE = 10 -- seconds, for a Secret that is only being replaced
local STAYS = "Whatever it describes stays in %s: %s"

---@param ctx TowerContext
---@param handler TowerHandler
local function remove(ctx, handler)
  local host = ctx.status.host
  ctx.config = config.try_read(ctx.rt, ctx.resource, ctx.kind) or {}
  local failure = step.failure_of(ctx.connect, ctx) --[[@as AwxFailure?]]
  if failure and (failure.lacks_secret or failure.kind == "InvalidSpec") then
    -- A deleted namespace loses its Secrets in no particular order, and must not hang on that.
    if ctx:since_deletion() < SECRET_GRACE then
      step.wait(failure.message, SECRET_GRACE - ctx:since_deletion(), "WaitingForSecret")
    end
    table.insert(ctx.notes, STAYS:format("AWX", failure.message))
  elseif not address.is_same(host, ctx.status.host) then
    table.insert(ctx.notes, STAYS:format(host, "its Secret now names another host"))
  else
    step.check(failure)
    handler.remove(ctx)
  end
end

---Ends the step with the failure. Unless that is only a short wait, the message also names the annotation that lets the
---resource go.
---@param failure Failure?
local function check_with_advice(failure)
  if failure and failure.kind ~= "InProgress" and (failure.kind ~= "Waiting" or failure.reason == "Held") then
    local message = "Cannot delete: %s. The annotation %s lets the resource go without that"
    failure = tables.merge(failure, { message = message:format(failure.message:gsub("%.$", ""), Context.KEEP) })
  end
  step.check(failure)
end

---Returns once the resource may go.
---@param ctx TowerContext
function deletion.clean_up(ctx)
  ctx.kind = kinds.by_endpoint[ctx.status.endpoint]
  local handler = ctx.kind and ctx:handler()
  if not (handler and handler.remove) then -- it has never reached AWX, or there is nothing to delete
    return
  elseif ctx.keeps then
    return strict.spare(ctx)
  end
  local reason, failure = step.try(anchor.reason_to_orphan, ctx)
  check_with_advice(failure)
  if reason then
    table.insert(ctx.notes, STAYS:format("AWX", reason))
    strict.spare(ctx)
  elseif handler.has_work(ctx) then
    check_with_advice(step.failure_of(remove, ctx, handler))
  end
end

---@param ctx TowerContext
function deletion.remove_finalizer(ctx)
  local metadata, others = ctx.resource.metadata, ctx.rt.json.array()
  for _, name in ipairs(metadata.finalizers) do
    others[#others + 1] = name ~= deletion.FINALIZER and name or nil
  end
  local patch = { metadata = { finalizers = others, resourceVersion = metadata.resourceVersion } }
  step.optional(ctx.rt.kube.patch(ctx.resource, patch))
  step.try(anchor.remove, ctx) -- the resource has gone, so there is no retry; what is left goes with the namespace
  status.announce(ctx, "LeftInAWX", ctx.notes, true)
end

return deletion
