-- The Tekton objects on the branch of the shared Tasks. A commit is read once, for all namespaces.
local Release = require("services.release")
local failures = require("lib.failures")
local files = require("engines.tekton.files")
local objects = require("reconcile.bootstrap.objects")
local tables = require("lib.tables")
local task_sync = require("reconcile.bootstrap.task_sync")

---@class Catalog
---@field url string
---@field commit string
---@field by_title table<string, Object> such as "Task ibm-pak"
---@field is_settled boolean every file was fetched; otherwise the next look reads this commit again
---@field unread? string the first path that could not be read, which may define any object
---@field problems Failure[]

local catalog = {}

catalog.PART = "tasks"
catalog.POLL = 60
catalog.SOURCE = "techzone.ibm.com/source"

local ENDINGS = tables.set("yaml yml json")
local LEFT_OUT = tables.set("tests catalog-info.yaml")
local MAY_BE_PRIVATE = { [401] = true, [403] = true, [404] = true }
local MOST_ENTRIES, DEEPEST, MOST_MIB = 20000, 20, 16

---@type Catalog?
local latest
---@type { at: number, settings: string?, failure: Failure? }?
local last_look
local looks_begun, latest_look = 0, 0 -- so that a slow look does not put an older commit back

---@param problem string
---@return Failure
local function past_limit(problem)
  return failures.config(("the shared Tasks are not read: %s/ %s"):format(task_sync.FOLDER, problem))
end

---@class TaskFile
---@field path string
---@field content? string
---@field failure? Failure why it, or what is below it, was not read

---What an entry is to the reader, with a link followed.
---@param release Release
---@param path string
---@param entry_type GitEntryType
---@return GitEntryType? type
---@return Failure? failure
local function follow(release, path, entry_type)
  if entry_type ~= "link" then
    return entry_type
  end
  local entries, failure = release:list(path, "argoCDRepoURL")
  if failure and failure.kind == "NotAFolder" then
    return "file"
  end
  return entries and "folder", failure
end

---@param release Release
---@param folder string
---@param found { files: TaskFile[], seen: integer }
---@param depth integer
---@return Failure?
local function find_files(release, folder, found, depth)
  if depth > DEEPEST then
    return past_limit(("is more than %d folders deep"):format(DEEPEST))
  end
  local entries, failure = release:list(folder, "argoCDRepoURL")
  if failure and depth > 0 then -- as with a submodule that cannot be fetched
    return table.insert(found.files, { path = folder, failure = failure })
  end
  for _, name in ipairs(tables.sorted_keys(entries or {})) do
    local path = folder .. "/" .. name
    found.seen = found.seen + 1
    if found.seen > MOST_ENTRIES then
      return past_limit(("has more than %d files and folders"):format(MOST_ENTRIES))
    elseif not (failure or LEFT_OUT[name]) then
      local entry_type, unread = follow(release, path, assert(entries)[name])
      if entry_type == "folder" then
        failure = find_files(release, path, found, depth + 1)
      elseif unread or ENDINGS[name:match("%.(%a+)$") or ""] then
        table.insert(found.files, { path = path, failure = unread })
      end
    end
  end
  return failure
end

---All are read before any is parsed, so that too much is refused before the processor time is up.
---@param release Release
---@return TaskFile[]? files
---@return Failure? failure
local function read_files(release)
  local found, size = { files = {}, seen = 0 }, 0
  local failure = find_files(release, task_sync.FOLDER, found, 0)
  if failure then
    return nil, failure
  end
  for _, file in ipairs(found.files) do
    if not file.failure then
      file.content, file.failure = release:read(file.path, "argoCDRepoURL")
    end
    size = size + #(file.content or "")
    if file.failure and file.failure.retryable then
      return nil, file.failure
    elseif size > MOST_MIB * 1024 * 1024 then
      return nil, past_limit(("has more than %d MiB of YAML and JSON, counted up to %s"):format(MOST_MIB, file.path))
    end
  end
  return found.files
end

---@param rt Runtime
---@param path string
---@param content string
---@return Object[]? objects
---@return Failure? failure
local function parse(rt, path, content)
  local no_attempt = { titles = {}, warn = function() end }
  local survived, found, parse_failure = pcall(files.parse, rt, no_attempt, path, content)
  if not survived then -- on a shape that nothing expects
    return nil, failures.config(("%s: %s"):format(path, found))
  end
  return found, parse_failure
end

---@param rt Runtime
---@param into Catalog
---@param path string
---@param object Object
local function add(rt, into, path, object)
  if object.kind == "PipelineRun" then
    return table.insert(into.problems, failures.config(path .. ": its PipelineRun is not created"))
  end
  local title = objects.title(object)
  local other = into.by_title[title]
  if other and not tables.equal(other.spec, object.spec) then -- a link shows one file under two paths
    local message = "%s: %s takes the place of the one in %s"
    table.insert(
      into.problems,
      failures.config(message:format(path, title, other.metadata.annotations[catalog.SOURCE]))
    )
  end
  object.apiVersion = object.kind == "StepAction" and "tekton.dev/v1beta1" or object.apiVersion
  object.metadata.annotations[catalog.SOURCE] = path
  into.by_title[title] = objects.mark(rt, catalog.PART, object)
end

---@param rt Runtime
---@param release Release
---@return Catalog? catalog
---@return Failure? failure
local function read_commit(rt, release)
  local read = { url = release.remote.url, commit = release.commit, by_title = {}, problems = {}, is_settled = true }
  local sources, failure = read_files(release)
  if not sources then
    return nil, failure
  end
  for _, source in ipairs(sources) do
    local path, found, file_failure = source.path, nil, source.failure
    read.is_settled = read.is_settled and not source.failure
    if source.content then
      found, file_failure = parse(rt, path, source.content)
    end
    read.unread, read.problems[#read.problems + 1] = read.unread or (file_failure and path), file_failure
    for _, object in ipairs(found or {}) do
      add(rt, read, path, object)
    end
  end
  return read
end

---@param rt Runtime
---@param current Settings
---@return Failure?
local function refresh(rt, current)
  looks_begun = looks_begun + 1
  local url, number = assert(current.argoCDRepoURL), looks_begun
  local is_anonymous = not task_sync.may_send_token(current)
  local release, failure = Release.at(rt, current, {
    url = url,
    revision = "refs/heads/" .. task_sync.BRANCH,
    title = ("the shared Tasks at %s"):format(task_sync.BRANCH),
    anonymous = is_anonymous,
  })
  if failure and is_anonymous and MAY_BE_PRIVATE[failure.status] then
    failure.message = failure.message .. " (no token was sent, since argoCDRepoURL is not on the server of gitBaseURL)"
  end
  if release and not (latest and latest.url == url and latest.commit == release.commit and latest.is_settled) then
    local read
    read, failure = read_commit(rt, release)
    if read and number > latest_look then
      latest, latest_look = read, number
    end
  end
  return failure
end

---With a failure, the catalog is the last one that could be read, if any.
---@param rt Runtime
---@param current Settings
---@param fresh? boolean look at the branch now, not only once the last look is old
---@return Catalog? catalog
---@return Failure? failure
---@return number seconds until the next look is due
function catalog.read(rt, current, fresh)
  local look, now = last_look, rt.time.now()
  if fresh or not look or look.settings ~= current.version or now >= look.at + catalog.POLL then
    look = { at = now, settings = current.version, failure = refresh(rt, current) }
    last_look = not (look.failure and look.failure.retryable) and look or nil
  end
  return latest and latest.url == current.argoCDRepoURL and latest or nil, look.failure, look.at + catalog.POLL - now
end

return catalog
