-- An rt.git for `render`, over the folder that --repo names. A submodule is the folder at its path, as it is checked out.
local git_config = require("lib.git_config")
local git_lfs = require("services.git_lfs")
local tables = require("lib.tables")

local offline_git = {}

local TOP = ("0"):rep(40)

---@param kind string
---@param message string
---@param hint? string
---@return Failure
local function refusal(kind, message, hint)
  return { kind = kind, retryable = false, message = message, hint = hint }
end

---@param rt Runtime
---@param console Console
---@return Git
function offline_git.new(rt, console)
  local folders, declared = { [TOP] = tables.dig(console.options, "repo", 1) }, {} -- both by the commit that stands for the folder

  ---@param commit string
  ---@param path string
  ---@return Failure?
  local function outside_folder(commit, path)
    local folder = folders[commit]
    if commit ~= TOP and not next(console.list("", folder) or {}) then
      return refusal("NoSuchFile", "its folder is empty", "Run `git submodule update --init --recursive`.")
    end
    declared[commit] = declared[commit]
      or git_config.submodules(git_config.parse(console.read(".gitmodules", folder) or "", "") or {})
    for after in path:gmatch("[^/]+()") do
      local start = path:sub(1, after - 1)
      if declared[commit][start] and console.list(start, folder) then
        local inner, failure = folder .. "/" .. start, refusal("InSubmodule", path .. " is in a submodule")
        failure.submodule = { path = start, commit = rt.hash.sha256(inner):sub(1, 40), rest = path:sub(after + 1) }
        folders[failure.submodule.commit] = inner
        return failure
      end
    end
  end

  return {
    resolve = function(_, revision)
      if not tables.dig(console.options, "repo", 1) then
        return nil, refusal("Offline", "name its checkout with --repo")
      end
      return { commit = folders[revision] and revision or TOP }
    end,
    read = function(_, commit, path)
      local content, failure = nil, outside_folder(commit, path)
      if not failure then
        content, failure = console.read(path, folders[commit])
      end
      if content and git_lfs.is_pointer(content) then
        return nil, refusal("InLFS", path .. " is a pointer into Git LFS", "Run `git lfs pull`.")
      end
      return content, failure
    end,
    list = function(_, commit, path)
      local failure = outside_folder(commit, path)
      if failure then
        return nil, failure
      end
      return console.list(path, folders[commit])
    end,
  }
end

return offline_git
