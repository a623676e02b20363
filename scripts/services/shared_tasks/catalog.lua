-- The Tekton objects on the branch of the shared Tasks. A commit is read once, for all namespaces.
local Release = require("services.release")
local failures = require("lib.failures")
local files = require("engines.tekton.files")
local labels = require("services.bootstrap_labels")
local shared_tasks = require("services.shared_tasks")
local step = require("lib.step")
local tables = require("lib.tables")

---@class Catalog
---@field url string
---@field commit string
---@field by_title table<string, Object> such as "Task ibm-pak"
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
local MEMO, MEMO_SECONDS = "shared tasks", 3600

---What the namespaces and Deployments that ask for the catalog share.
---@class CatalogMemo
---@field latest? Catalog
---@field poll? { at: number, settings: string?, failure: Failure? } the last one
---@field polls integer how many have begun
---@field read_by integer the number of the poll that read `latest`

---@class TaskFile
---@field path string
---@field content? string
---@field failure? Failure why it, or what is below it, could not be read

---Every file is read before any is parsed, so that too large a catalog is refused before the processor time is up.
---@param release Release
---@return TaskFile[]
local function read_files(release)
  local found, size = {}, 0
  local entries = step.need(release:walk(shared_tasks.FOLDER, "argoCDRepoURL", function(entry)
    return LEFT_OUT[entry.name]
  end))
  for _, entry in ipairs(entries) do
    if not entry.skipped and (entry.failure or ENDINGS[entry.name:match("%.(%a+)$") or ""]) then
      local file = { path = entry.path, failure = entry.failure }
      if not file.failure then
        file.content, file.failure = release:read(file.path, "argoCDRepoURL")
      end
      step.check(file.failure and file.failure.retryable and file.failure or nil)
      size = size + #(file.content or "")
      if size > MOST_MIB * 1024 * 1024 then
        local message = "the shared Tasks are not read: %s/ has more than %d MiB of YAML and JSON, counted up to %s"
        step.fail(failures.config(message:format(shared_tasks.FOLDER, MOST_MIB, file.path)))
      end
      table.insert(found, file)
    end
  end
  return found
end

---@param rt Runtime
---@param file TaskFile
---@return Object[]
local function parse(rt, file)
  step.check(file.failure)
  local survived, found, failure = pcall(files.parse, rt, file.path, file.content)
  if not survived then -- a file of a shape that the parser does not expect must not hold up the others
    step.fail(failures.config(("%s: %s"):format(file.path, found)))
  end
  return step.need(found, failure).objects
end

---@param rt Runtime
---@param into Catalog
---@param path string
---@param object Object
local function add(rt, into, path, object)
  if object.kind == "PipelineRun" then
    return table.insert(into.problems, failures.config(path .. ": its PipelineRun is not created"))
  end
  local title = labels.title(object)
  local other = into.by_title[title]
  if other and not tables.equal(other.spec, object.spec) then -- equal ones may be one file, reached through a link
    local message = ("%s: %s takes the place of the one in %s"):format(path, title, other.metadata.annotations[SOURCE])
    table.insert(into.problems, failures.config(message))
  end
  object.apiVersion = object.kind == "StepAction" and "tekton.dev/v1beta1" or object.apiVersion
  object.metadata.annotations[SOURCE] = path
  into.by_title[title] = labels.add(rt, shared_tasks.COMPONENT, object)
end

---@param rt Runtime
---@param release Release
---@return Catalog
local function read_commit(rt, release)
  local read = { url = release.remote.url, commit = release.commit, by_title = {}, problems = {}, is_settled = true }
  for _, file in ipairs(read_files(release)) do
    rt.yield()
    local objects, failure = step.try(parse, rt, file)
    file.content = nil
    if failure then
      read.is_settled, read.unread = read.is_settled and not file.failure, read.unread or file.path
      table.insert(read.problems, failure)
    end
    for _, object in ipairs(objects or {}) do
      add(rt, read, file.path, object)
    end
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
    local read = read_commit(rt, release)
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
