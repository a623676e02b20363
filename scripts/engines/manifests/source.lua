-- Gives the objects in the files under spec.manifests.path, a piece at a time: 10 MB of YAML is too much for one
-- reconcile. A draft needs only `open`, `read` and `skipped`.
local failures = require("lib.failures")
local names = require("lib.names")
local paths = require("lib.paths")
local step = require("lib.step")
local tables = require("lib.tables")
local need, check, fail = step.need, step.check, step.fail

---@alias SkippedPath { path: string, type: GitEntryType }

---@class ManifestSource
---@field skipped SkippedPath[] what is under the path and gives no object
---@field private files string[]
---@field private position integer the file being read
---@field private offset integer the first byte of it that has not been read
---@field private has_objects? boolean that file has given some
---@field private size integer of the files that have been begun
local Source = {}
Source.__index = Source

Source.FIELD = "spec.manifests.path"

local SUFFIXES = tables.set("yaml yml json")
local TEMPLATE_ROOTS = tables.set("kustomization.yaml kustomization.yml Kustomization Chart.yaml")
local MOST_MIB = 64 -- of all files, since comments and links cost time without adding objects
local PIECE = 128 * 1024

---@param path string
---@return string suffix in lower case, or ""
function Source.suffix(path)
  return (path:match("%.(%a+)$") or ""):lower()
end

---A digest of a file's path that stays the same when the file or its folder is hidden, or its suffix changes.
---@param rt Runtime
---@param path string
---@return string
function Source.stem(rt, path)
  local folder, name = ("/" .. path):gsub("/%.+", "/"):match("^(.*/)([^.]*)")
  return names.digest(rt, folder .. name)
end

---@param spec DeploymentSpec
---@return string path in its plain form
function Source.path_in(spec)
  local written = tables.dig(spec, "manifests", "path")
  if not written then
    fail(failures.config(Source.FIELD .. " is required by the manifests engine"))
  end
  return need(paths.clean(written, Source.FIELD))
end

---@param attempt Attempt
---@return ManifestSource
function Source.open(attempt)
  local self = setmetatable({ files = {}, skipped = {}, position = 1, offset = 1, size = 0 }, Source)
  local path = Source.path_in(attempt.spec)
  local parameters = paths.clean(attempt.spec.parameters or "", Source.FIELD)
  local found, failure = need(attempt:release()):walk(path, Source.FIELD, function(entry)
    if TEMPLATE_ROOTS[entry.name] then
      local message = ("%s is for Kustomize or Helm, and the manifests engine applies only plain YAML"):format(
        entry.path
      )
      fail(failures.config(message, ("Commit the rendered output, and point %s at that."):format(Source.FIELD)))
    end
    return entry.name:find("^%.") ~= nil or entry.path == parameters
  end)
  if failure and failure.kind == "NotAFolder" then
    self.files = { path }
    return self
  end
  for _, entry in ipairs(need(found, failure)) do
    if not entry.skipped and entry.type ~= "folder" and SUFFIXES[Source.suffix(entry.name)] then
      table.insert(self.files, entry.path)
    else
      check(entry.failure) -- a folder or a link that cannot be listed may hold manifests
      table.insert(self.skipped, entry)
    end
  end
  return self
end

---A piece ends at the first document separator after PIECE bytes.
---@param content string
---@param first integer
---@return integer last
local function end_of_piece(content, first)
  local last = first + PIECE
  repeat
    last = content:find("\n---", last + 1, true) --[[@as integer]]
  until not last or content:find("^%s", last + 4)
  return last or #content
end

---The items of a ConfigMapList or the like replace the list, as with kubectl.
---@param objects Object[]
---@return Object[]
local function without_lists(objects)
  local flat = {}
  for _, object in ipairs(objects) do
    local has_list = type(object.items) == "table" and (object.items[1] or not next(object.items))
    local kind = has_list and object.kind:match("^(.+)List$")
    for _, item in ipairs(kind and object.items or { object }) do
      local implied = { apiVersion = object.apiVersion, kind = kind }
      flat[#flat + 1] = kind and tables.merge(implied, type(item) == "table" and item or nil) or item
    end
  end
  return flat
end

---@param rt Runtime
---@param path string
---@param content string
---@param first integer
---@param last integer
---@return Object[]
local function parse(rt, path, content, first, last)
  local piece = content:sub(first, last)
  local objects, failure = rt.yaml.objects(piece)
  if failure and failure.kind ~= "Empty" then
    if first > 1 then -- it is parsed again behind blank lines, so that the message counts from the top of the file
      local _, lines = content:sub(1, first - 1):gsub("\n", "")
      failure = select(2, rt.yaml.objects(("\n"):rep(lines) .. piece))
      path = ("%s from line %d on"):format(path, lines + 1)
    end
    fail(failures.explain(failure, path, "ConfigError", failures.MEND_THE_FILE))
  end
  return without_lists(objects or {})
end

---A plain search first, since a pattern takes too long on megabytes of comments.
---@param content string of a file that gives no object
---@return boolean
local function is_commented_out(content)
  local at = content:find("apiVersion", 1, true)
  return at ~= nil and content:sub(math.max(at - 80, 1), at - 1):find("#[ -]*$") ~= nil
end

---@private
---@param rt Runtime
---@param release Release
---@param budget Budget
---@param take fun(object: Object, path: string)
function Source:read_file(rt, release, budget, take)
  local path = self.files[self.position]
  local content = need(release:read(path, Source.FIELD))
  self.size = self.size + (self.offset == 1 and #content or 0)
  if self.size > MOST_MIB * 1024 * 1024 then
    local message = ("the files under %s take more than %d MiB, counted up to %s"):format(Source.FIELD, MOST_MIB, path)
    fail(failures.config(message, "Point it at fewer files, or split them over several Deployments."))
  end
  repeat
    local first, last = self.offset, end_of_piece(content, self.offset)
    for _, object in ipairs(parse(rt, path, content, first, last)) do
      take(object, path)
      budget:spend()
      self.has_objects = true
    end
    budget:spend(last - first + 1)
    self.offset = last + 1
  until self.offset > #content or budget:is_spent()
  if self.offset > #content then
    -- A generator that fails leaves a file with no object. A file whose objects are commented out is meant that way.
    if not (self.has_objects or is_commented_out(content)) then
      table.insert(self.skipped, { path = path, type = "file" })
    end
    self.position, self.offset, self.has_objects = self.position + 1, 1, nil
  end
end

---Resumes where the last call stopped, and reads until the files or the budget end.
---@param rt Runtime
---@param release Release
---@param budget Budget
---@param take fun(object: Object, path: string)
---@return boolean is_complete
function Source:read(rt, release, budget, take)
  while self.files[self.position] and not budget:is_spent() do
    budget:spend()
    self:read_file(rt, release, budget, take)
  end
  return not self.files[self.position]
end

return Source
