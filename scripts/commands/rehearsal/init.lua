-- A rehearsal is the real reconcile in the user's own process, on an rt that changes nothing. `impact`, `explain`,
-- `diff`, `capture` and `render` each run some, and show a part of what happened.
--
--   play       takes one Deployment to the start of its next attempt, inside the policy's own sandbox
--   listen     what is wrapped there, to hear the answers
--   stage      the rt, which hands each read to a source as a request
--   overlay    its rt.kube, which collects the writes
--   requests   what a request is, and the answer "not known"
--   cluster    a source that asks the API server, the Git host and, if allowed, HTTP servers
--   files      a source that has only objects and recorded replies
--   checkouts  Git from local folders, for either source
--   helm       what Helm on the user's machine says that a release would become
--   edits      what a new policy has changed, and which of that has not run
--   credentials  finds those in HTTP requests and replies
--   changes    the difference between two objects, as lines
--
-- The policy may be a stranger's, so it gets neither the console nor the real rt. Only `play` and `listen` run in
-- its sandbox.
--
-- Answers are keyed by their request, so two policies that ask the same see the same. What a source cannot know is
-- never guessed: the verdict names it, and says from which step on nothing is certain.
local Checkouts = require("commands.rehearsal.checkouts")
local Cluster = require("commands.rehearsal.cluster")
local Files = require("commands.rehearsal.files")
local KIND = require("lib.deployment_kind")
local Stage = require("commands.rehearsal.stage")
local failures = require("lib.failures")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")

local need = step.need

---@class Policy
---@field version string
---@field files table<string, string> the site's, by path
---@field play Play its own copy of that module
---@field require fun(name: string): any
---@field hooks Site as the site wrote them

---Where Deployments are rehearsed.
---@class Rehearsal
---@field rt Runtime the real one
---@field console Console
---@field checkouts Checkouts
---@field source Source
---@field namespace string the operator's
---@field now number the clock stands still, so that two policies see the same time
---@field rules? table the schema of a Deployment, once it is read
---@field note fun(message: string) says once what the user should know of the answers
local Rehearsal = {}
Rehearsal.__index = Rehearsal

Rehearsal.POLICY = "itz-deployer-policies"
local LAST_GOOD_COPIES = { "itz-deployer-policies-last-good", "itz-deployer-policy-dir-last-good" }

---The caller gives it a source.
---@param rt Runtime
---@param console Console
---@param prefix? string of each note
---@return Rehearsal
function Rehearsal.new(rt, console, prefix)
  local said = {}
  ---@param message string
  local function note(message)
    if not said[message] then
      said[message] = true
      console.report((prefix or "") .. "note: " .. message)
    end
  end
  local self = { rt = rt, console = console, note = note, now = rt.time.now(), namespace = "itz-deployer" }
  self.checkouts = Checkouts.new(console, rt, note)
  return setmetatable(self, Rehearsal)
end

---@param rt Runtime
---@param console Console
---@return Rehearsal
function Rehearsal.on_cluster(rt, console)
  step.check(console.cluster_fault and failures.config(console.cluster_fault) or nil)
  local self = Rehearsal.new(rt, console)
  self.namespace = console.options["operator-namespace"] or Cluster.find_operator(rt)
  local has_defaults = Cluster.config_map(rt, self.namespace, settings.defaults_watch.name)
  if not (Cluster.config_map(rt, self.namespace, settings.watch.name) or has_defaults) then
    self.note(
      ("namespace %s has no settings; if the operator is elsewhere, give --operator-namespace"):format(self.namespace)
    )
  end
  self.source = Cluster.new(self)
  return self
end

---Another rehearsal, in the world that `capture` has written to a folder.
---@param folder string
---@return Rehearsal rehearsal
---@return Deployment deployment
function Rehearsal:of_capture(folder)
  local path = folder .. "/capture.yaml"
  local documents, failure = self.rt.yaml.decode(need(self.console.read(path)))
  local capture = need(documents, failure and failures.explain(failure, path, "ConfigError"))[1]
  local objects, now =
    Files.read(self, folder .. "/objects.yaml"), self.rt.time.parse(tostring(tables.dig(capture, "time")))
  local deployment = Files.deployments(objects)[1]
  if not (now and deployment and type(capture.replies) == "table") then
    step.fail(failures.config(folder .. " is no capture: it needs a time, replies and a Deployment"))
  end
  local replay = setmetatable(tables.merge(self, { now = now, namespace = capture.operatorNamespace }), Rehearsal)
  replay.source = Files.new(replay, objects, { folder = folder, replies = capture.replies })
  return replay, deployment
end

---The Deployment that the command's argument names. A --repo with no name is its repository.
---@return Deployment
function Rehearsal:named_deployment()
  local ref = tables.merge(KIND, { namespace = self.rt.namespace, name = self.console.argument })
  local deployment = need(self.rt.kube.get(ref)) --[[@as Deployment]]
  self.checkouts:belong_to({ deployment })
  return deployment
end

---@param source string|table<string, string> a folder, or files by name
---@return Policy
function Rehearsal:load(source)
  self.console.rest()
  local loaded = need(self.console.load_policy(source))
  local play, hooks = loaded.require("bundled.commands.rehearsal.play"), tables.merge(loaded.require("site"))
  loaded.require("bundled.commands.rehearsal.listen")()
  return tables.merge(loaded, { play = play, hooks = hooks })
end

---@param object Object the policy's ConfigMap, or the Secret with a copy of it
---@return table<string, string> files
function Rehearsal:files_in(object)
  local is_secret, rt = object.kind == "Secret", self.rt
  local files = tables.merge(not is_secret and tables.dig(object, "data") or nil)
  for name, encoded in pairs(tables.dig(object, is_secret and "data" or "binaryData") or {}) do
    files[name] = rt.secret.reveal(need(rt.hash.unbase64(encoded)))
  end
  return files
end

---The policy in force: the ConfigMap's if that loads, and else the operator's copy of the last one that did.
---@return Policy
function Rehearsal:installed()
  local ref = { apiVersion = "v1", kind = "ConfigMap", namespace = self.namespace, name = Rehearsal.POLICY }
  local object, policy, fault = Cluster.config_map(self.rt, self.namespace, ref.name), nil, nil
  if object then
    policy, fault = step.try(self.load, self, self:files_in(object))
  end
  for _, name in ipairs(policy and {} or LAST_GOOD_COPIES) do
    local copy, failure = self.rt.kube.get(tables.merge(ref, { kind = "Secret", name = name }))
    if copy and copy.data then
      self.note(("the installed policy is the operator's copy in Secret %s/%s"):format(self.namespace, name))
      return self:load(self:files_in(copy))
    elseif failures.unless_absent(failure) and not fault then
      self.note(("there is no ConfigMap %s, and you may not see if the operator keeps a policy"):format(ref.name))
    end
  end
  step.check(fault and failures.explain(fault, "the installed policy does not load", "ConfigError"))
  return policy or self:load({})
end

---The one in --policy-dir, or else the installed one.
---@return Policy
function Rehearsal:chosen()
  return self.console.policy_dir and self:load(self.console.policy_dir) or self:installed()
end

---As `diff` has it. An answer with a gap must not pass for a whole one.
---@param differs any
---@param is_incomplete any
---@return { exit: integer }
function Rehearsal:exit(differs, is_incomplete)
  self.checkouts:check_names()
  return { exit = is_incomplete and 2 or differs and 1 or 0 }
end

---A tenant's text must not steer the terminal.
---@param lines string[]
function Rehearsal:print(lines)
  for _, line in ipairs(lines) do
    self.console.print(line:gsub("%c", " "):gsub("\194[\128-\159]", " ") .. "\n")
  end
end

---@param policy Policy
---@param deployment Deployment
---@param options? PlayOptions
---@return Rehearsed
function Rehearsal:run(policy, deployment, options)
  local stage = Stage.new(self, policy, deployment, options or {})
  local seen = tables.merge(policy.play.run(stage.rt, tables.copy(self.rt, deployment)))
  seen.secrets = stage.secrets
  seen.scrub = function(text)
    return self.rt.secret.scrub(text, stage.secrets)
  end
  return seen
end

---For a capture and its replay. Where something is not known of the start itself, the engine's objects will do. If an
---outcome still rests on what is not known, it is "unknown".
---@param policy Policy
---@param deployment Deployment
---@param past? "all"
---@return Rehearsed
function Rehearsal:settle(policy, deployment, past)
  local seen = self:run(policy, deployment, { past = past })
  if tables.dig(seen.unknown, 1, "step") == "objects" then
    seen = self:run(policy, deployment, { past = past, preview = true })
  end
  if seen.unknown[1] and seen.unknown[1].step ~= "children" then
    seen.outcome, seen.message = "unknown", seen.unknown[1].what
  end
  return seen
end

return Rehearsal
