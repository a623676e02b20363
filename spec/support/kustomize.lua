---Runs the script of a kustomization's pod on this machine, with the real kubectl.
local files = require("spec.support.files")
local shell = require("spec.support.shell")
local tables = require("scripts.lib.tables")

local kustomize = {}

local PYTHON = "/usr/bin/python3" -- the one on PATH is a bare environment, without the system's packages

---@param checkout string a folder
---@param variables table<string, string>
---@return { ok: boolean, log: string, report: string } report is the termination message
function kustomize.run(checkout, variables)
  local root, report = shell.run({ "pwd" }) .. "/scripts/engines/", files.temp_file("")
  local env = { DEPLOYER_FOLDER = ".", DEPLOYER_GIT_HOSTS = "", PYTHONPATH = root .. "common/files" }
  for _, name in ipairs({ "http_proxy", "https_proxy", "all_proxy", "no_proxy" }) do
    env[name] = false
  end
  env = tables.merge(env, variables, { DEPLOYER_REPORT = report, TMPDIR = files.temp_dir() })
  local result = shell.try({ PYTHON, root .. "manifests/kustomize/build.py" }, { cwd = checkout, env = env })
  return { ok = result.ok, log = result.stdout .. result.stderr, report = files.read(report) }
end

return kustomize
