-- The manifest files of a release, read a little at a time: 10 MB of YAML is too much for one reconcile.
local failures = require("lib.failures")
local paths = require("lib.paths")
local tables = require("lib.tables")

---@alias SkippedPath { path: string, type: GitEntryType }

---@class ManifestSource
---@field files string[]
---@field skipped SkippedPath[] what is under the path and gives no object
---@field private position integer the file being read
---@field private offset integer the first byte of it that has not been read
---@field private has_objects? boolean that file has given some
---@field private size integer of the files that have been begun
local Source = {}
Source.__index = Source

local FIELD = "spec.manifests.path"
local ENDINGS = tables.set("yaml yml json")
local TEMPLATE_ROOTS = tables.set("kustomization.yaml kustomization.yml Kustomization Chart.yaml")
local MOST_ENTRIES, DEEPEST = 20000, 20
local MOST_MIB = 64 -- of all files: comments and links cost time, and add no object
local PIECE = 128 * 1024

---@param path string
---@return boolean
local function is_manifest(path)
  return ENDINGS[(path:match("%.(%a+)$") or ""):lower()] == true
end

---@private
---@param release Release
---@param folder string
---@param search { parameters: string?, seen: integer }
---@param depth integer
---@return Failure?
function Source:search(release, folder, search, depth)
  local found, failure = release:list(folder, FIELD)
  if not found then
    return failure
  elseif depth > DEEPEST then
    return failures.config(("%s is more than %d folders deep, or a link leads in a circle"):format(folder, DEEPEST))
  end
  for _, name in ipairs(tables.sorted_keys(found)) do
    local path, entry_type = folder == "" and name or folder .. "/" .. name, found[name]
    search.seen = search.seen + 1
    if search.seen > MOST_ENTRIES then
      return failures.config(("%s has more than %d files and folders"):format(FIELD, MOST_ENTRIES))
    elseif TEMPLATE_ROOTS[name] then
      local message = ("%s is for Kustomize or Helm, and the manifests engine applies only plain YAML"):format(path)
      return failures.config(message, ("Commit the rendered output, and point %s at that."):format(FIELD))
    elseif name:find("^%.") or path == search.parameters or (entry_type == "file" and not is_manifest(name)) then
      table.insert(self.skipped, { path = path, type = entry_type })
    elseif entry_type ~= "folder" and is_manifest(name) then
      table.insert(self.files, path)
    else
      failure = self:search(release, path, search, depth + 1)
      if failure and failure.kind ~= "NotAFolder" then
        return failure
      elseif failure then -- a link may lead to a README
        table.insert(self.skipped, { path = path, type = entry_type })
      end
    end
  end
end

---@param attempt Attempt
---@param release Release
---@return ManifestSource? source
---@return Failure? failure
function Source.open(attempt, release)
  local written = tables.dig(attempt.spec, "manifests", "path")
  if not written then
    return nil, failures.config(FIELD .. " is required by the manifests engine")
  end
  local path, failure = paths.clean(written, FIELD)
  if not path then
    return nil, failure
  end
  local source = setmetatable({ files = {}, skipped = {}, position = 1, offset = 1, size = 0 }, Source)
  failure =
    source:search(release, path, { parameters = paths.clean(attempt.spec.parameters or "", FIELD), seen = 0 }, 0)
  if failure and failure.kind == "NotAFolder" then
    source.files, failure = { path }, nil
  end
  return not failure and source or nil, failure
end

---@return boolean
function Source:is_finished()
  return self.position > #self.files
end

---Where a piece ends: at the first line that separates documents, once it is long enough.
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

---The items of a ConfigMapList and its like take its place, as with kubectl.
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
---@return Object[]? objects
---@return Failure? failure
local function parse(rt, path, content, first, last)
  local piece = content:sub(first, last)
  local objects, failure = rt.yaml.objects(piece)
  if not failure or failure.kind == "Empty" then
    return without_lists(objects or {})
  elseif first > 1 then -- so that the line in the message counts from the top of the file
    local _, lines = content:sub(1, first - 1):gsub("\n", "")
    failure, path =
      select(2, rt.yaml.objects(("\n"):rep(lines) .. piece)), ("%s from line %d on"):format(path, lines + 1)
  end
  return nil, failures.explain(failure, path, "ConfigError", failures.MEND_THE_FILE)
end

---A plain search first, since a pattern takes too long on megabytes of comments.
---@param content string of a file that gives no object
---@return boolean
local function is_commented_out(content)
  local at = content:find("apiVersion", 1, true)
  return at ~= nil and content:sub(math.max(at - 80, 1), at - 1):find("#[ -]*$") ~= nil
end

---Reads on, to the end of the current file or until `take` has had enough.
---@param rt Runtime
---@param release Release
---@param take fun(objects: Object[], path: string, bytes: integer): boolean?, Failure? returns whether it wants more
---@return Failure?
function Source:read(rt, release, take)
  local path = self.files[self.position]
  local content, failure = release:read(path, FIELD)
  self.size = self.size + (content and self.offset == 1 and #content or 0)
  if self.size > MOST_MIB * 1024 * 1024 then
    local message = ("the files under %s take more than %d MiB, counted up to %s"):format(FIELD, MOST_MIB, path)
    return failures.config(message, "Point it at fewer files, or split them over several Deployments.")
  end
  local wants_more = true ---@type boolean?
  while content and wants_more and not failure and self.offset <= #content do
    local first, last = self.offset, end_of_piece(content, self.offset)
    local objects
    objects, failure = parse(rt, path, content, first, last)
    if objects then
      wants_more, failure = take(objects, path, last - first + 1)
      self.offset, self.has_objects = last + 1, self.has_objects or objects[1] ~= nil
    end
  end
  if content and self.offset > #content then
    -- A generator that fails leaves a file with no object. One whose objects are commented out is meant so.
    if not (self.has_objects or is_commented_out(content)) then
      table.insert(self.skipped, { path = path, type = "file" })
    end
    self.position, self.offset, self.has_objects = self.position + 1, 1, nil
  end
  return failure
end

return Source
