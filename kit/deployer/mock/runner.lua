-- Runs the policy's controllers against the mock cluster: a change wakes what the watches say, and nothing else.
local kube = require("deployer.mock.kube")
local native = require("deployer.native")
local patches = require("deployer.mock.patches")
local selectors = require("deployer.scripts.lib.selectors")
local tables = require("deployer.scripts.lib.tables")

---@class MockRunner
---@field private world World
---@field private controllers table[]
---@field private queue table<string, table>
---@field private at_work? table the item that is being reconciled
---@field changes table[]
---@field expected_errors string[]
---@field unexpected_error? string
local Runner = {}
Runner.__index = Runner

local NONE = {}
local MOST_AT_ONE_TIME = 200 -- reconciles of one object while the clock stands still

---@param world World
---@return MockRunner
function Runner.new(world)
  local runner =
    setmetatable({ world = world, controllers = {}, queue = {}, changes = {}, expected_errors = {} }, Runner)
  world.cluster.on_change = function(old, new)
    table.insert(runner.changes, { old = old, new = new })
  end
  return runner
end

---@private
---@param controller table
---@param key ObjectKey
---@param delay number
---@param unless? table the item whose own quiet write is the cause
function Runner:add(controller, key, delay, unless)
  local id = ("%s %s %s"):format(controller.name, key.namespace, key.name)
  if unless and self.queue[id] == unless then
    return
  end
  local item = self.queue[id] or { controller = controller, namespace = key.namespace, name = key.name, failures = 0 }
  self.queue[id] = item
  if not item.due_at or self.world.now + delay < item.due_at then
    item.due_at, item.order = self.world.now + delay, self.world:tick()
  end
end

---@param object Object as the write left it
function Runner:note_quiet_write(object)
  local last = self.changes[#self.changes]
  if last and last.new and last.new.metadata.resourceVersion == object.metadata.resourceVersion then
    last.known_to = last.known_to or self.at_work
  end
end

---Records an error that `rt.guard` has caught.
---@param raised any
function Runner:note_error(raised)
  local message = type(raised) == "table" and rawget(raised, "message") or raised
  message = type(message) == "string" and message or "an error that is not text was raised"
  table.insert(self.world.errors, message)
  for _, text in ipairs(self.expected_errors) do
    if message:find(text, 1, true) then
      return
    end
  end
  self.unexpected_error = self.unexpected_error or (not self.world.tolerate_errors and message or nil)
end

---Has a change to what the reconcile under way has read wake it again.
---@param read table a Query, which may have a name
function Runner:note_read(read)
  local item = self.at_work
  if item and item.exists then
    item.controller.reads[item] = item.controller.reads[item] or {}
    table.insert(item.controller.reads[item], read)
  end
end

---The set of terms that a watch's index gives a stored object.
---@param watch table
---@param object Object
---@return table<string, true>? terms
---@return Failure? failure
function Runner:terms(watch, object)
  if not watch.terms[object] then
    local seen = kube.hide(patches.copy(selectors.trim(selectors.trim(object, watch.keep), watch.index_keep)))
    self.world.memory.in_callback = true
    local succeeded, terms = self:call(watch.controller, function(rt)
      local listed, set = watch.index(rt, seen) or {}, {}
      for position, term in pairs(type(listed) == "table" and listed or { false }) do
        assert(math.type(position) and type(term) == "string", "index must return a list of strings, or nothing")
        set[term] = true
      end
      return set
    end, seen)
    if not succeeded then
      return nil, { kind = "PolicyError", retryable = true, message = terms }
    end
    watch.terms[object] = terms
  end
  return watch.terms[object]
end

---@private
---@param watch table
---@param versions Object[] of an object, before and after a change
---@param known_to? table an item that it need not wake
function Runner:wake_readers(watch, versions, known_to)
  local woken = {}
  for item, reads in pairs(watch.controller.reads) do
    for _, read in ipairs(reads) do
      for _, object in ipairs(read.kind == watch.kind and versions or NONE) do
        local terms = read.index and watch.index and self:terms(watch, object) or NONE
        woken[#woken + 1] = (not read.index or terms[read.index]) and selectors.matches(read, object) and item or nil
      end
    end
  end
  table.sort(woken, function(a, b)
    return a.order < b.order
  end)
  for _, item in ipairs(woken) do
    self:add(watch.controller, item, 0, known_to)
  end
end

---@param only? table one controller
function Runner:wake_all(only)
  for _, controller in ipairs(only and { only } or self.controllers) do
    for _, object in ipairs(self.world.cluster:list(controller.watches[1]) or {}) do
      self:add(controller, object.metadata, 0)
    end
  end
end

---@param declared Controller[]
function Runner:adopt(declared)
  self.controllers, self.queue = {}, {}
  self:declare(declared)
end

---@private
---@param declared (Controller|ControllerGroup)[]
---@param group? table
function Runner:declare(declared, group)
  for _, declaration in ipairs(declared) do
    local controller =
      { name = declaration.name, declaration = declaration, group = group, watches = {}, by_kind = {}, reads = {} }
    for position, declared_watch in ipairs({ declaration.watch, table.unpack(declaration.watches or {}) }) do
      local namespace = declared_watch.own_namespace and self.world.namespace or nil
      local watch = tables.merge(declared_watch, { namespace = namespace, controller = controller, terms = {} })
      controller.watches[position] = watch
      table.insert(tables.ensure(controller.by_kind, watch.kind), watch)
    end
    table.insert(self.controllers, controller)
    self:wake_all(controller)
  end
end

---Declares a group's members, or ends them.
---@private
---@param group table
function Runner:regroup(group)
  local is_open = (self.world.cluster:list(group.watches[1]) or {})[1] ~= nil
  if is_open and not group.is_open then
    self:declare(self.world:call(group.declaration.members), group)
  elseif not is_open then
    for index = #self.controllers, 1, -1 do
      if self.controllers[index].group == group then
        table.remove(self.controllers, index)
      end
    end
    for id, item in pairs(self.queue) do
      self.queue[id] = item.controller.group ~= group and item or nil
    end
  end
  group.is_open = is_open
end

---@private
---@param controller table
---@param call function
---@param object table
---@return boolean succeeded
---@return any result
---@return any failure
function Runner:call(controller, call, object)
  local world = self.world
  controller.kube = controller.kube or kube.new(world, controller.by_kind)
  local rt = native.copy_primitives(tables.merge(world.rt, { kube = controller.kube }))
  local succeeded, result, failure = pcall(world.call, world, call, rt, object)
  world.memory.in_callback = nil
  if not succeeded then
    table.insert(world.errors, result)
    assert(world.tolerate_errors, result)
  end
  return succeeded, result, failure
end

---@private
---@param controller table
---@param watch Watch
---@param object Object
---@param known_to? table an item that it need not wake
function Runner:wake(controller, watch, object, known_to)
  local own, keys = controller.watches[1], {}
  if watch.wake_while and not watch.wake_while.on then
    return
  elseif watch == own then
    keys = { object.metadata }
  elseif watch.wake == "all" then
    self:wake_all(controller)
  elseif watch.wake == "owner" then
    local namespaced = (self.world.cluster:kind_of(own) or {}).namespaced
    for _, owner in ipairs(object.metadata.ownerReferences or {}) do
      local is_ours = owner.kind == own.kind and owner.apiVersion == own.apiVersion
      keys[#keys + 1] = is_ours and { namespace = namespaced and object.metadata.namespace or nil, name = owner.name }
        or nil
    end
  elseif watch.wake then
    self.world.memory.in_callback = true
    local succeeded, named =
      self:call(controller, watch.wake --[[@as function]], kube.hide(patches.copy(selectors.trim(object, watch.keep))))
    keys = succeeded and named or {}
  end
  for _, key in ipairs(keys) do
    self:add(controller, key, 0, known_to)
  end
end

---@private
function Runner:deliver_changes()
  local changes = self.changes
  self.changes = {}
  for _, change in ipairs(changes) do
    for _, controller in ipairs(self.controllers) do
      for _, watch in ipairs(controller.by_kind[(change.new or change.old).kind] or NONE) do
        local new = change.new and selectors.matches(watch, change.new) and change.new or nil
        local old = change.old and selectors.matches(watch, change.old) and change.old or nil
        local object = new or old
        if object and next(controller.reads) then
          self:wake_readers(watch, { object, new and old }, change.known_to)
        end
        if object then
          self:wake(controller, watch, object, change.known_to)
        end
      end
    end
  end
end

---@private
---@param item table
function Runner:reconcile(item)
  local controller, world = item.controller, self.world
  if controller.declaration.members then
    return self:regroup(controller)
  end
  local own = controller.watches[1]
  local ref = { apiVersion = own.apiVersion, kind = own.kind, namespace = item.namespace, name = item.name }
  local object = world.cluster:find(ref)
  object = object and selectors.matches(own, object) and kube.hide(selectors.trim(object, own.keep))
  controller.reads[item], item.exists = nil, object and true
  local call = object and controller.declaration.reconcile or controller.declaration.gone
  if not call then
    return
  end
  local succeeded, result, failure = self:call(controller, function(rt, subject)
    local returned, problem = call(rt, subject)
    local is_failure = not returned and type(problem) == "table" and type(problem.message) == "string"
    local is_result = problem == nil and (returned == nil or type(returned) == "table")
    assert(is_failure or is_result, "reconcile must return nothing, { after = seconds }, or nil and a failure")
    return returned, problem
  end, object or ref)
  item.failures = (failure or not succeeded) and item.failures + 1 or 0
  if item.failures > 0 then
    world.rt.log.error(
      "reconcile failed",
      { controller = controller.name, object = item.name, error = failure and failure.message or result }
    )
    self:add(controller, item, math.max(failure and failure.after or 0, math.min(0.01 * 2 ^ item.failures, 300)))
  elseif result and result.after then
    self:add(controller, item, math.max(result.after, 0.01))
  end
end

---@param deadline number
function Runner:run_until(deadline)
  local counts = {}
  while true do
    self:deliver_changes()
    local first
    for _, item in pairs(self.queue) do
      if
        item.due_at
        and item.due_at <= deadline
        and (not first or (item.due_at == first.due_at and item.order < first.order) or item.due_at < first.due_at)
      then
        first = item
      end
    end
    if not first then
      break
    elseif first.due_at > self.world.now then
      self.world.now, counts = first.due_at, {}
    end
    counts[first], first.due_at = (counts[first] or 0) + 1, nil
    assert(
      counts[first] <= MOST_AT_ONE_TIME,
      ("controller %s never settles on %s"):format(first.controller.name, first.name)
    )
    self.at_work = first
    self:reconcile(first)
    self.at_work = nil
  end
  self.world.now = deadline
end

return Runner
