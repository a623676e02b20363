-- The Tekton objects on the branch of the shared Tasks. A commit is read once, for all namespaces.
local Release = require("services.release")
local failures = require("lib.failures")
local files = require("engines.tekton.files")
local labels = require("services.bootstrap_labels")
local shared_tasks = require("services.shared_tasks")
local step = require("lib.step")
local tables = require("lib.tables")

---An object whose spec is JSON text, which takes a fifth of the memory of its tables.
---@class SharedObject: Object
---@field spec string

---@class Catalog
---@field url string
---@field commit string
---@field by_title table<string, SharedObject> such as "Task ibm-pak"
---@field is_settled boolean every file was fetched; otherwise the next poll reads this commit again
---@field unread? string the first path that could not be read, which may define any object
---@field problems Failure[]

local catalog = {}

catalog.POLL = 60

local SOURCE = "techzone.ibm.com/source"
local ENDINGS = tables.set("yaml yml json")
local LEFT_OUT = tables.set("tests catalog-info.yaml")
local MAY_BE_PRIVATE = { [401] = true, [403] = true, [404] = true }
local MOST_MIB = 16
local LARGEST = MOST_MIB * 1024 * 1024
local MEMO, MEMO_SECONDS = "shared tasks", 3600

---What the namespaces and Deployments that ask for the catalog share.
---@class CatalogMemo
---@field latest? Catalog
---@field poll? { at: number, settings: string?, failure: Failure? } the last one
---@field parsing? Parsing
---@field polls integer how many have begun
---@field read_by integer the number of the poll that read `latest`

---The work on one commit, which polls that overlap share.
---@class Parsing
---@field commit string
---@field files table<string, TaskFile> by path
---@field begun table<string, true> by path
---@field size integer of `files`

---@class TaskFile
---@field size integer
---@field shared SharedObject[]
---@field problems Failure[]
---@field is_unread? boolean it may define any object

---@param rt Runtime
---@param path string
---@param content string
---@return TaskFile
local function parse(rt, path, content)
  local survived, found, failure = pcall(files.parse, rt, path, content)
  if not survived then -- a file of a shape that the parser does not expect must not hold up the others
    found, failure = nil, failures.config(("%s: %s"):format(path, found))
  end
  local file = { size = #content, shared = {}, problems = { failure }, is_unread = not found }
  for _, object in ipairs(found and found.objects or {}) do
    if object.kind == "PipelineRun" then
      table.insert(file.problems, failures.config(path .. ": its PipelineRun is not created"))
    else
      object.apiVersion = object.kind == "StepAction" and "tekton.dev/v1beta1" or object.apiVersion
      object.metadata.annotations[SOURCE] = path
      local shared = labels.add(rt, shared_tasks.COMPONENT, object)
      shared.spec = rt.json.encode(shared.spec)
      table.insert(file.shared, shared)
    end
  end
  return file
end

---@param rt Runtime
---@param release Release
---@param path string
---@param parsing Parsing filled in
---@return TaskFile? file
---@return Failure? failure why it cannot be fetched
local function read_file(rt, release, path, parsing)
  local parsed = parsing.files
  parsing.begun[path] = true
  if not parsed[path] then
    local content, failure = release:read(path, "argoCDRepoURL")
    if not content then
      return nil, failure
    end
    local file = parsed[path] or parse(rt, path, content)
    if not parsed[path] then -- another poll may have been quicker
      parsed[path], parsing.size = file, parsing.size + file.size
    end
  end
  return parsed[path]
end

---@param into Catalog
---@param path string
---@param file TaskFile
local function add(into, path, file)
  into.unread = into.unread or (file.is_unread and path or nil)
  table.move(file.problems, 1, #file.problems, #into.problems + 1, into.problems)
  for _, shared in ipairs(file.shared) do
    local title = labels.title(shared)
    local other = into.by_title[title]
    if other and other.spec ~= shared.spec then -- equal ones may be one file, reached through a link
      local message = "%s: %s takes the place of the one in %s"
      table.insert(into.problems, failures.config(message:format(path, title, other.metadata.annotations[SOURCE])))
    end
    into.by_title[title] = shared
  end
end

---@param release Release
---@return ReleaseEntry[] entries the files to read, and what cannot be listed
local function entries_of(release)
  local found = step.need(release:walk(shared_tasks.FOLDER, "argoCDRepoURL", function(entry)
    return LEFT_OUT[entry.name]
  end))
  local wanted = {}
  for _, entry in ipairs(found) do
    local is_wanted = not entry.skipped and (entry.failure or ENDINGS[entry.name:match("%.(%a+)$") or ""])
    wanted[#wanted + 1] = is_wanted and entry or nil
  end
  return wanted
end

---@param rt Runtime
---@param release Release
---@param memo CatalogMemo
---@return Catalog
local function read_commit(rt, release, memo)
  local read = { url = release.remote.url, commit = release.commit, by_title = {}, problems = {}, is_settled = true }
  if not (memo.parsing and memo.parsing.commit == release.commit) then
    memo.parsing = { commit = release.commit, files = {}, begun = {}, size = 0 }
  end
  local parsing, entries, size = assert(memo.parsing), entries_of(release), 0
  -- Polls that overlap divide the files among them. The second loop then takes up what any has left unfinished.
  for _, entry in ipairs(entries) do
    if not (entry.failure or parsing.begun[entry.path]) then
      if parsing.size > LARGEST or not read_file(rt, release, entry.path, parsing) then
        break
      end
    end
  end
  for _, entry in ipairs(entries) do
    local file, failure = nil, entry.failure
    if not failure then
      file, failure = read_file(rt, release, entry.path, parsing)
    end
    step.check(failure and failure.retryable and failure or nil)
    size, read.is_settled = size + (file and file.size or 0), read.is_settled and file ~= nil
    if size > LARGEST then
      local message = "the shared Tasks are not read: %s/ has more than %d MiB of YAML and JSON, counted up to %s"
      step.fail(failures.config(message:format(shared_tasks.FOLDER, MOST_MIB, entry.path)))
    end
    add(read, entry.path, file or { size = 0, shared = {}, problems = { failure }, is_unread = true })
    rt.yield()
  end
  return read
end

---@param rt Runtime
---@param current Settings
---@param memo CatalogMemo
local function poll(rt, current, memo)
  memo.polls = memo.polls + 1
  local url, number = assert(current.argoCDRepoURL), memo.polls
  local is_anonymous = not shared_tasks.may_send_token(current)
  local release, failure = Release.at(rt, current, {
    url = url,
    revision = "refs/heads/" .. shared_tasks.BRANCH,
    title = ("the shared Tasks at %s"):format(shared_tasks.BRANCH),
    anonymous = is_anonymous,
  })
  if failure and is_anonymous and MAY_BE_PRIVATE[failure.status] then
    failure.message = failure.message .. " (no token was sent, since argoCDRepoURL is not on the server of gitBaseURL)"
  end
  release = step.need(release, failure)
  local latest = memo.latest
  if not (latest and latest.url == url and latest.commit == release.commit and latest.is_settled) then
    local read = read_commit(rt, release, memo)
    if number > memo.read_by then -- a slow poll must not put an older commit back
      memo.latest, memo.read_by = read, number
    end
  end
end

---@param rt Runtime
---@param current Settings
---@param fresh? boolean poll the branch now, even if the last poll is recent
---@return Catalog? catalog the last one that could be read, even if this poll failed
---@return Failure? failure of the last poll
---@return number seconds until the next poll is due
function catalog.read(rt, current, fresh)
  local memo = rt.memo.get(MEMO) or { polls = 0, read_by = 0 }
  rt.memo.set(MEMO, memo, MEMO_SECONDS)
  local last, now = memo.poll, rt.time.now()
  if fresh or not last or last.settings ~= current.version or now >= last.at + catalog.POLL then
    last = { at = now, settings = current.version, failure = step.failure_of(poll, rt, current, memo) }
    memo.poll = not (last.failure and last.failure.retryable) and last or nil
  end
  local latest = memo.latest
  return latest and latest.url == current.argoCDRepoURL and latest or nil, last.failure, last.at + catalog.POLL - now
end

return catalog
