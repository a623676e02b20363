-- Repeats the reconcile that `itz-deployer capture` has written to a folder, under any policy, with no cluster.
local native = require("deployer.native")

---@diagnostic disable: undefined-global -- the kit runs outside the sandbox
local BUNDLED = assert(package.searchpath("deployer.scripts.main", package.path)):match("^(.*)/main%.lua$")

---@class Replayed
---@field outcome "starts"|"held"|"denied"|"error"|"fails"|"removed"|"unknown" it is unknown if the policy reads what the capture lacks
---@field message? string why, unless it starts
---@field engine? string
---@field objects Object[] those that the attempt makes
---@field children? Object[] those of a success; none if they are not known

local console = { options = {}, rest = function() end, report = function() end }

---@param path string
---@param inside? string
---@return string? content
---@return Failure? failure
function console.read(path, inside)
  local file, problem = io.open(inside and inside .. "/" .. path or path, "rb")
  if not file then
    return nil, { kind = "NoSuchFile", message = problem }
  end
  local content = file:read("a")
  file:close()
  return content
end

---@param folder string
---@return table? policy
---@return Failure? failure
function console.load_policy(folder)
  local sandboxed_require, modules = native.sandbox(BUNDLED, folder)
  if not sandboxed_require then
    return nil, modules
  end
  local is_sound, failure = native.check(sandboxed_require, modules)
  return is_sound and { require = sandboxed_require, version = "replay", files = {} }, failure
end

---@param capture string its folder
---@param policy_dir string
---@return Replayed
return function(capture, policy_dir)
  local require_bundled = native.sandbox(BUNDLED)
  local seen, failure = require_bundled("lib.step").try(function()
    local rehearsal, deployment = require_bundled("commands.rehearsal").new(native.rt, console):of_capture(capture)
    local policy = rehearsal:load(policy_dir)
    return native.call(rehearsal.settle, rehearsal, policy, deployment)
  end)
  if not seen then
    error(failure.message, 2)
  end
  local children = not seen.unknown[1] and seen.children or nil
  return {
    outcome = seen.outcome,
    message = seen.message,
    engine = seen.engine,
    objects = seen.objects,
    children = children,
  }
end
