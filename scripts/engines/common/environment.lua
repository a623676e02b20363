-- The environment variables of a container that runs the scripts in files/.
local git_url = require("lib.git_url")
local run_access = require("services.run_access")
local tables = require("lib.tables")

local environment = {}

---@param name string
---@param key string
---@return table
function environment.from_secret(name, key)
  return { secretKeyRef = { name = name, key = key, optional = true } }
end

---Variables in the order of their names. A table is a valueFrom.
---@param values table<string, string|table>
---@param skipped? table[] variables that are set elsewhere
---@return table[]
function environment.list(values, skipped)
  local list = {}
  for _, name in ipairs(tables.sorted_keys(values)) do
    local value = values[name]
    if not tables.find(skipped, "name", name) then
      -- The kubelet would expand $(NAME).
      list[#list + 1] = type(value) == "table" and { name = name, valueFrom = value }
        or { name = name, value = (tostring(value):gsub("%$", "$$")) }
    end
  end
  return list
end

---The operator's proxies. One with a password comes by reference.
---@param rt Runtime
---@return table<string, any>
function environment.for_proxies(rt)
  local values = {}
  for name, url in pairs(rt.http.proxies()) do
    values[name] = rt.secret.is(url) and environment.from_secret(run_access.PROXY_SECRET, name) or url
    values[name:upper()] = values[name]
  end
  return values
end

---How to reach Git: the proxies, and the credentials by reference.
---@param rt Runtime
---@param release Release
---@return table<string, string|table>
function environment.for_git(rt, release)
  local values, credential = environment.for_proxies(rt), release.pod_credential
  if credential then
    values.GIT_USERNAME = credential.username_key
      and environment.from_secret(credential.secret, credential.username_key)
    values.GIT_PAT = environment.from_secret(credential.secret, credential.token_key)
  end
  values.DEPLOYER_GIT_SERVER = (credential or assert(git_url.split(release.remote.url))).server
  values.DEPLOYER_GIT_URL = release.remote.url
  values.DEPLOYER_COMMIT = release.commit
  return values
end

---Gives each secret variable a copy, from which masked.py learns what to hide. The kubelet fills both from one reading
---of the Secret, so they agree even if it changes, and the operator need not know its keys.
---@param container table edited in place
function environment.add_copies_to_mask(container)
  local env, env_from = {}, {}
  for index, variable in ipairs(container.env) do
    if tables.dig(variable, "valueFrom", "secretKeyRef") and variable.name ~= "GIT_USERNAME" then
      table.insert(env, { name = "DEPLOYER_MASK_" .. index, valueFrom = variable.valueFrom })
    end
  end
  for index, source in ipairs(container.envFrom or {}) do
    if source.secretRef then
      table.insert(env_from, { prefix = ("DEPLOYER_MASK_FROM_%d_"):format(index), secretRef = source.secretRef })
    end
  end
  container.env = tables.concat(container.env, env)
  container.envFrom = env_from[1] and tables.concat(container.envFrom, env_from) or container.envFrom
end

return environment
