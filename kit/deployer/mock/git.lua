-- rt.git over repositories that are tables of files. It has no links, and is never slow.
local rt = require("deployer.native").rt
local waiting = require("deployer.mock.waiting")

local git = {}

---@param repository table?
---@param refs table<string, table<string, string|{ commit: string }>>
---@param token? string
---@return table
function git.update(repository, refs, token)
  repository = repository or { refs = {}, commits = {} }
  repository.token = token or repository.token
  for name, files in pairs(refs) do
    local digests = {}
    for path, content in pairs(files) do
      digests[path] = type(content) == "table" and content or rt.hash.sha256(content)
    end
    local commit = rt.hash.sha256(rt.json.encode(digests)):sub(1, 40)
    repository.refs[name:find("^refs/") and name or "refs/tags/" .. name] = commit
    repository.commits[commit] = files
  end
  return repository
end

---@param kind string
---@param message string
---@param status? integer
---@return nil
---@return Failure
local function refuse(kind, message, status)
  return nil, { kind = kind, message = message, status = status, retryable = false }
end

---@param repository table
---@param revision string
---@return table? found
---@return Failure? failure
local function resolve(repository, revision)
  for _, prefix in ipairs({ "", "refs/tags/", "refs/heads/" }) do
    if repository.refs[prefix .. revision] then
      return { commit = repository.refs[prefix .. revision], ref = prefix .. revision }
    end
  end
  for commit in pairs(repository.commits) do
    if #revision >= 7 and commit:sub(1, #revision) == revision:lower() then
      return { commit = commit }
    end
  end
  return refuse("NoSuchRef", ('there is no tag, branch or commit "%s"'):format(revision))
end

---@param files table<string, string|{ commit: string }>
---@param path string
---@param folder_wanted boolean
---@return any
---@return Failure?
local function entry_at(files, path, folder_wanted)
  local steps, entries = {}, {}
  for step, after in path:gmatch("([^/]+)/*()") do
    if step == ".." and not table.remove(steps) then
      return refuse("BadPath", path .. " leads out of the repository")
    end
    steps[#steps + 1] = step ~= "." and step ~= ".." and step or nil
    local so_far = table.concat(steps, "/")
    if type(files[so_far]) == "table" then
      local _, failure = refuse("InSubmodule", path .. " is in a submodule")
      failure.submodule = { path = so_far, commit = files[so_far].commit, rest = path:sub(after) }
      return nil, failure
    end
  end
  local clean = table.concat(steps, "/")
  local prefix = clean == "" and "" or clean .. "/"
  for name, content in pairs(files) do
    local entry, slash = name:sub(#prefix + 1):match("^([^/]+)(/?)")
    if entry and name:sub(1, #prefix) == prefix then
      entries[entry] = slash ~= "" and "folder" or type(content) == "table" and "submodule" or "file"
    end
  end
  if not files[clean] and not next(entries) and clean ~= "" then
    return refuse("NoSuchFile", path .. " does not exist")
  elseif folder_wanted == (files[clean] ~= nil) then
    return refuse(
      folder_wanted and "NotAFolder" or "NotAFile",
      path .. (folder_wanted and " is not a folder" or " is a folder, not a file")
    )
  end
  return files[clean] or entries
end

---@param world World
---@param verb string
---@param remote GitRemote
---@return table? repository
---@return Failure? failure
local function connect(world, verb, remote)
  assert(type(remote.url) == "string", "url is missing")
  waiting.check(world)
  local repository, fault = world.repositories[remote.url], world.cluster:fault_for(verb, "Git")
  if fault then
    return nil, fault
  elseif not remote.url:find("^https?://") then
    return refuse("Invalid", "the URL must start with https:// or http://")
  elseif not repository then
    return refuse("NotFound", "the Git host answered HTTP 404", 404)
  elseif repository.token and repository.token ~= rt.secret.reveal(remote.password or "") then
    return refuse("Unauthorized", "the Git host answered HTTP 401", 401)
  end
  return repository
end

---@param world World
---@return Git
function git.new(world)
  local functions = {}
  for _, verb in ipairs({ "resolve", "read", "list" }) do
    functions[verb] = function(remote, revision, path)
      local repository, failure = connect(world, verb, remote)
      if not repository then
        return nil, failure
      end
      local found, missing = resolve(repository, revision)
      if not found or verb == "resolve" then
        return found, missing
      end
      return entry_at(repository.commits[found.commit], path, verb == "list")
    end
  end
  for verb, pattern in pairs({ tags = "^refs/tags/(.+)", branches = "^refs/heads/(.+)" }) do
    functions[verb] = function(remote)
      local repository, failure = connect(world, verb, remote)
      if not repository then
        return nil, failure
      end
      local commits = {}
      for ref, commit in pairs(repository.refs) do
        if ref:find(pattern) then
          commits[ref:match(pattern)] = commit
        end
      end
      return commits
    end
  end
  return functions
end

return git
