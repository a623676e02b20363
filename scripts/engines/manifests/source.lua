-- Gives the objects in the files under spec.manifests.path, a piece at a time: 10 MB of YAML is too much for one
-- reconcile. A folder with a kustomization counts as one file, which has what Kustomize builds from it.
local failures = require("lib.failures")
local names = require("lib.names")
local paths = require("lib.paths")
local pieces = require("engines.manifests.pieces")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local need, check, fail = step.need, step.check, step.fail

---@alias SkippedPath { path: string, type: GitEntryType }

---It has none of the file's text, which would be too much to keep between reconciles.
---@class OpenFile
---@field pieces Piece[] those that are yet to be read
---@field is_accounted_for boolean it has given objects, or has some that are commented out

---@class ManifestSource
---@field skipped SkippedPath[] what is under the path and gives no object
---@field private files string[]
---@field private build? Build for a kustomization
---@field private built? fun(rt: Runtime): string what that has given
---@field private position integer the file being read
---@field private file? OpenFile once that has been begun
---@field private size integer of the files that have been begun
local Source = {}
Source.__index = Source

Source.FIELD = "spec.manifests.path"

local SUFFIXES = tables.set("yaml yml json")
local KUSTOMIZATIONS = { "kustomization.yaml", "kustomization.yml", "Kustomization" }
local MOST_MIB = 64 -- of all files, since comments and links cost time without adding objects
local WINDOW = 4 * 1024 * 1024 -- of a file, that one reconcile holds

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

---The files beside one of these are the input of a tool, and are not meant to be applied as they are.
---@param path string
local function refuse_template(path)
  local name = path:match("[^/]*$")
  if name == "Chart.yaml" then
    local message = "%s is for Helm, and the manifests engine applies only plain YAML and kustomizations"
    fail(failures.config(message:format(path), "Deploy the chart with spec.helm."))
  elseif tables.index_of(KUSTOMIZATIONS, name) then
    local message = ("%s is built only if %s is its folder"):format(path, Source.FIELD)
    fail(failures.config(message, "Point it at the folder of the one kustomization to deploy."))
  end
end

---@param attempt Attempt
---@param build Build
---@return ManifestSource
function Source.open(attempt, build)
  local self = setmetatable({ files = {}, skipped = {}, position = 1, size = 0 }, Source)
  local path, release = Source.path_in(attempt.spec), need(attempt:release())
  local listed, failure = release:list(path, Source.FIELD)
  if failure and failure.kind == "NotAFolder" then
    refuse_template(path)
    self.files = { path }
    return self
  end
  for _, name in ipairs(KUSTOMIZATIONS) do
    if (need(listed, failure)[name] or "folder") ~= "folder" then
      self.files, self.build = { path == "" and name or path .. "/" .. name }, build
      return self
    end
  end
  local parameters = paths.clean(attempt.spec.parameters or "", Source.FIELD)
  local found = need(release:walk(path, Source.FIELD, function(entry)
    if entry.type ~= "folder" then
      refuse_template(entry.path)
    end
    return entry.name:find("^%.") ~= nil or entry.path == parameters
  end))
  for _, entry in ipairs(found) do
    if not entry.skipped and entry.type ~= "folder" and SUFFIXES[Source.suffix(entry.name)] then
      table.insert(self.files, entry.path)
    else
      check(entry.failure) -- a folder or a link that cannot be listed may hold manifests
      table.insert(self.skipped, entry)
    end
  end
  return self
end

---@return boolean
function Source:is_kustomization()
  return self.build ~= nil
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
---@param piece string
---@return Object[]? objects
---@return Failure? failure
local function parse(rt, piece)
  local objects, failure = rt.yaml.objects(piece)
  if failure and failure.kind ~= "Empty" then
    return nil, failure
  end
  return without_lists(objects or {})
end

---@param written string
---@return integer
local function count_lines(written)
  return (select(2, written:gsub("\n", "")))
end

---Parses a piece behind blank lines, so that the message for a fault counts from the top of the file.
---@param rt Runtime
---@param path string
---@param content string
---@param piece Piece|CutDocument
---@return Object[]? objects
---@return Failure? failure
local function parse_in_place(rt, path, content, piece)
  local lines, around = count_lines(content:sub(1, piece.first - 1)), piece.document or { before = "", after = "" }
  local before = ("\n"):rep(lines - count_lines(around.before)) .. around.before
  local objects, failure = parse(rt, before .. content:sub(piece.first, piece.last) .. around.after)
  local title = piece.first > 1 and ("%s from line %d on"):format(path, lines + 1) or path
  return objects, failure and failures.explain(failure, title, "ConfigError", failures.FIX_THE_FILE)
end

---For a piece that does not parse. The cut may be at fault, unless the document is too large to be read in any other way.
---@param rt Runtime
---@param path string
---@param content string
---@param piece Piece
---@return Object[] objects all of its document
local function parse_uncut(rt, path, content, piece)
  local objects, failure = parse_in_place(rt, path, content, piece.document or piece)
  if failure and failure.message:find(": the file %l[%l ]* more than %d") then
    failure = select(2, parse_in_place(rt, path, content, piece)) or failure
  end
  return need(objects, failure)
end

---A plain search first, since a pattern takes too long on megabytes of comments.
---@param content string
---@return boolean
local function is_commented_out(content)
  local at = content:find("apiVersion", 1, true)
  return at ~= nil and content:sub(math.max(at - 80, 1), at - 1):find("#[ -]*$") ~= nil
end

---A secretGenerator gives base64, which would hide its placeholders, and breaks it into lines.
---@param rt Runtime
---@param object Object from Kustomize, edited in place
local function expose_placeholders(rt, object)
  local is_secret = object.apiVersion == "v1" and object.kind == "Secret"
  if not (is_secret and tables.is_map(rt, object.data) and tables.is_map(rt, object.stringData or {})) then
    return
  end
  for key, encoded in pairs(object.data) do
    local value = type(encoded) == "string" and rt.hash.unbase64(encoded)
    if value and value:find("${", 1, true) and utf8.len(value) then
      object.data[key], object.stringData = nil, tables.merge({ [key] = value }, object.stringData)
    elseif value then
      object.data[key] = rt.hash.base64(value)
    end
  end
end

---@private
---@param rt Runtime
---@param release Release
---@return string content of the file that is being read
function Source:content(rt, release)
  return self.built and self.built(rt) or need(release:read(self.files[self.position], Source.FIELD))
end

---Lets go of the file before any wait, so that releases which are read side by side do not each hold a whole one.
---@private
---@param rt Runtime
---@param release Release
---@return table<Piece, string> window the bytes of its next pieces
function Source:next_window(rt, release)
  local content, window = self:content(rt, release), {}
  self.size = self.size + (self.file and 0 or #content)
  if self.size > MOST_MIB * 1024 * 1024 then
    local path = self.files[self.position]
    local message = ("the files under %s take more than %d MiB, counted up to %s"):format(Source.FIELD, MOST_MIB, path)
    fail(failures.config(message, "Point it at fewer files, or split them over several Deployments."))
  end
  self.file = self.file or { pieces = pieces.cut(rt, content), is_accounted_for = is_commented_out(content) }
  for _, piece in ipairs(self.file.pieces) do
    if piece.first < self.file.pieces[1].first + WINDOW then
      window[piece] = content:sub(piece.first, piece.last)
    end
  end
  return window
end

---Takes the next piece off the file. If that was cut from a document and does not parse, as when it has an alias for
---an anchor in another piece, it gives all the rest of that document.
---@private
---@param rt Runtime
---@param release Release
---@param bytes string
---@return Object[]
function Source:parse_next(rt, release, bytes)
  local queue = assert(self.file).pieces
  local piece = table.remove(queue, 1)
  local document, written = piece.document, pieces.text(piece, bytes)
  local objects, taken = written and parse(rt, written), document and document.taken or 0
  if not objects then
    local all = parse_uncut(rt, self.files[self.position], self:content(rt, release), piece)
    objects = table.move(all, taken + 1, #all, 1, {})
    while document and queue[1] and queue[1].document == document do
      table.remove(queue, 1)
    end
  elseif document then
    document.taken = taken + #objects
  end
  return objects
end

---Each window costs a read of the whole file, so one is finished even if that goes over the budget.
---@private
---@param rt Runtime
---@param release Release
---@param budget Budget
---@param take fun(object: Object, path: string)
function Source:read_file(rt, release, budget, take)
  local path, window = self.files[self.position], self:next_window(rt, release)
  local file = assert(self.file)
  repeat
    local bytes = window[file.pieces[1]]
    window[file.pieces[1]] = nil
    for _, object in ipairs(self:parse_next(rt, release, bytes)) do
      if self.built then
        expose_placeholders(rt, object)
      end
      take(object, path)
      budget:spend()
      file.is_accounted_for = true
    end
    budget:spend(#bytes)
  until not window[file.pieces[1]] or budget:is_overdue()
  if not file.pieces[1] then
    -- A generator that fails leaves a file with no object. A file whose objects are commented out is meant that way.
    self.skipped[#self.skipped + 1] = not file.is_accounted_for and { path = path, type = "file" } or nil
    self.position, self.file = self.position + 1, nil
  end
end

---Resumes where the last call stopped, and reads until the files or the budget end. A build may end the step
---with a wait.
---@param rt Runtime
---@param attempt Attempt
---@param budget Budget
---@param take fun(object: Object, path: string)
---@return boolean is_complete
function Source:read(rt, attempt, budget, take)
  if self.build and not self.built then
    self.built = self.build(rt, attempt, text.given(Source.path_in(attempt.spec)) or ".")
  end
  while self.files[self.position] and not budget:is_spent() do
    budget:spend()
    self:read_file(rt, need(attempt:release()), budget, take)
  end
  return not self.files[self.position]
end

return Source
