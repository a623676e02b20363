-- The ConfigMap itz-deployer-config, over the installation's itz-deployer-defaults, over the defaults here.
local duration = require("lib.duration")
local failures = require("lib.failures")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local typos = require("lib.typos")

---The operator's settings, parsed. The page on settings says what each key means.
---@class Settings
---@field version? string changes with every edit; nil while there is neither ConfigMap
---@field problem? string a value that cannot be read, for which the default stands in; a misspelt key; or a ConfigMap that has gone
---@field only_delays? boolean the problem holds attempts, and fails none
---@field has_own? boolean itz-deployer-config exists, and not only the installation's defaults
---@field problems table<string, string> all of them, by key
---@field raw table<string, string> every key as written, for a site's own settings
---@field gitBaseURL? string
---@field credentialProvider string
---@field gitSecret? string
---@field secretsManagerURL? string
---@field secretsManagerSecretID? string
---@field iamURL string
---@field credentialRefresh number seconds
---@field retryPeriod number seconds
---@field driftInterval number seconds
---@field caBundle? string
---@field caBundleConfigMap? string
---@field galaxyServer? string
---@field ansibleRunnerImage? string
---@field gitImage? string
---@field ansiblePrivileged boolean
---@field pipelineNamespaces string[] names or globs
---@field credentialNamespaces string[] names or globs
---@field gitHosts? string[] globs, each with or without a port; nil stands for the host of gitBaseURL
---@field pipelineClusterRole? string
---@field argoCDRepoURL? string
---@field taskSync? "argocd"|"direct"|"off"
---@field taskWait number seconds
---@field banners "each"|"summary"|"off"
---@field bannerTTL? number seconds
---@field defaultRetries integer
---@field maxRunning? integer
---@field maxRunningPerNamespace? integer
---@field awxHosts? string[] globs, each with or without a port

local settings = {}

local NAME, DEFAULTS = "itz-deployer-config", "itz-deployer-defaults"
local GONE = "it has been deleted. Create it again, empty if the defaults are wanted"
local MEMO = "settings parsed"
local FOR_EVER = 100 * 365 * 24 * 3600

---The ConfigMap `itz-deployer-config`.
---@type Watch
settings.watch = { apiVersion = "v1", kind = "ConfigMap", own_namespace = true, name = NAME, wake = "all" }

---The ConfigMap `itz-deployer-defaults`.
---@type Watch
settings.defaults_watch = tables.merge(settings.watch, { name = DEFAULTS })

---For a controller's `watches`. `settings.read` then asks the API server nothing, and an edit wakes every object.
---@type Watch[]
settings.watches = { settings.watch, settings.defaults_watch }

---@class SettingType
---@field read fun(value: string): any nil if the value is not of the type
---@field expected? string

---Reads words that commas, spaces or lines separate, or a YAML list.
---@param is_valid fun(word: string): any
---@return fun(value: string): string[]?
local function list_of(is_valid)
  return function(value)
    local words = {}
    -- An IPv6 address is in brackets too, and is no YAML list.
    local is_flow_list = value:find("^%[.*%]$") and not value:find("^%[[%x.]*:[%x.]*:[%x:.]*%]")
    for written in (is_flow_list and value:sub(2, -2) or value):gmatch("[^,%s]+") do
      local word = written:match([[^(["'])(.*)%1$]]) and written:sub(2, -2) or written
      if not is_valid(word) then
        return nil
      end
      words[#words + 1] = word ~= "-" and word or nil -- a YAML list's dash
    end
    return words
  end
end

---@type table<string, SettingType>
local TYPES = {
  text = { read = tostring },
  url = {
    expected = "an https:// or http:// URL with no user, query or space in it",
    read = function(value)
      return value:find("^https?://[^/]") and not value:find("[@?#%s%c]") and value:match("^.*[^/]") or nil
    end,
  },
  duration = {
    expected = "a duration of at least 1s, such as 5m",
    read = function(value)
      local seconds = duration.parse(value)
      return seconds and seconds >= 1 and seconds or nil
    end,
  },
  boolean = {
    expected = "true or false",
    read = function(value)
      return ({ ["true"] = true, ["false"] = false })[value:lower()]
    end,
  },
  -- Nothing is guessed: these namespaces get the Git token, and `team-.*` must not be read as `team-` and `*`.
  names = {
    expected = "names or globs of lower-case letters, digits, -, * and ?, separated by commas, spaces or lines",
    read = list_of(function(word)
      return word:find("^[%l%d*?-]+$")
    end),
  },
  hosts = {
    expected = "lower-case host names or globs, each with or without :port, separated by commas, spaces or lines",
    read = list_of(function(word)
      local host = word:gsub(":%d+$", "")
      return host:find("^[%l%d*?._-]+$") or host:find("^%[[%da-f:.]+%]$")
    end),
  },
}

---@param ... string
---@return SettingType
local function one_of(...)
  local words = { ... }
  return {
    expected = "one of " .. table.concat(words, ", "),
    read = function(value)
      return words[tables.index_of(words, value)]
    end,
  }
end

---@param least integer
---@param most integer
---@return SettingType
local function whole_number(least, most)
  return {
    expected = ("a whole number from %d to %d"):format(least, most),
    read = function(value)
      local number = value:find("^%d+$") and tonumber(value)
      return number and number >= least and number <= most and number or nil
    end,
  }
end

local KEYS = {
  { "gitBaseURL", TYPES.url },
  { "credentialProvider", TYPES.text },
  { "gitSecret", TYPES.text },
  { "secretsManagerURL", TYPES.url },
  { "secretsManagerSecretID", TYPES.text },
  { "iamURL", TYPES.url, default = "https://iam.cloud.ibm.com" },
  { "credentialRefresh", TYPES.duration, default = 300 },
  { "retryPeriod", TYPES.duration, default = 360 },
  { "caBundle", TYPES.text },
  { "caBundleConfigMap", TYPES.text },
  { "galaxyServer", TYPES.url },
  { "ansibleRunnerImage", TYPES.text },
  { "gitImage", TYPES.text },
  { "ansiblePrivileged", TYPES.boolean, default = false },
  { "pipelineNamespaces", TYPES.names, default = { "default" } },
  { "credentialNamespaces", TYPES.names },
  { "gitHosts", TYPES.hosts },
  { "pipelineClusterRole", TYPES.text },
  -- The bootstrap reports a typo in these, which stops only the runs that wait for a shared Task.
  { "argoCDRepoURL", TYPES.url, apart = true },
  { "taskSync", one_of("argocd", "direct", "off"), apart = true },
  { "taskWait", TYPES.duration, default = 900, apart = true },
  -- A typo in this one allows no host, and stops nothing else.
  { "awxHosts", TYPES.hosts, apart = true },
  -- After a typo in this one, the default stands in.
  { "driftInterval", TYPES.duration, default = 600, apart = true },
  -- Administrators edit these while Deployments are queued. So a typo here holds Deployments back, and fails none.
  { "banners", one_of("each", "summary", "off"), default = "each", only_delays = true },
  { "bannerTTL", TYPES.duration, only_delays = true },
  { "defaultRetries", whole_number(0, 100), default = 0, only_delays = true },
  { "maxRunning", whole_number(1, 1000000), only_delays = true },
  { "maxRunningPerNamespace", whole_number(1, 1000000), only_delays = true },
}

local KEY_NAMES = {}
for index, key in ipairs(KEYS) do
  KEY_NAMES[index] = key[1]
end

---Finds typos of our keys. A site may have keys of its own, so only a key that is nearly one of ours counts. It is
---reported as a problem of the key that was meant.
---@param parsed Settings edited in place
local function find_misspelt_keys(parsed)
  for _, name in ipairs(tables.sorted_keys(parsed.raw)) do
    local meant = not tables.index_of(KEY_NAMES, name) and typos.meant(name, KEY_NAMES)
    if meant then
      parsed.problems[meant] = ("%s is not a setting; did you mean %s?"):format(name, meant)
      if not parsed.problem then
        parsed.problem, parsed.only_delays = parsed.problems[meant], true
      end
    end
  end
end

---The settings that these keys give.
---@param data table<string, string>
---@param version? string
---@return Settings
function settings.parse(data, version)
  local parsed = { raw = data, version = version, problems = {} }
  for _, key in ipairs(KEYS) do
    local name, setting_type = key[1], key[2]
    local written = text.given(text.trim(data[name] or ""))
    parsed[name] = written and setting_type.read(written)
    if parsed[name] == nil then
      parsed[name] = key.default
      parsed.problems[name] = written and ("%s must be %s"):format(name, setting_type.expected)
      if written and not (parsed.problem or key.apart) then
        parsed.problem, parsed.only_delays = parsed.problems[name], key.only_delays
      end
    end
  end
  find_misspelt_keys(parsed)
  parsed.credentialNamespaces = parsed.credentialNamespaces
    or (parsed.problems.credentialNamespaces and {} or parsed.pipelineNamespaces)
  parsed.credentialProvider = parsed.credentialProvider
    or ((parsed.secretsManagerURL or parsed.secretsManagerSecretID) and "ibm")
    or (parsed.gitSecret and "secret")
    or "none"
  return parsed
end

---The keys of one ConfigMap. If the ConfigMap has gone, its last keys stay in force. `kubectl replace --force` deletes
---it first, and falling back to the defaults for that moment would lift every limit.
---@param rt Runtime
---@param name string
---@return { data: table<string, string>, version: string, is_gone: boolean? }? source nil if there never was one
local function read_source(rt, name)
  local ref = { apiVersion = "v1", kind = "ConfigMap", namespace = rt.namespace, name = name }
  local data_key, version_key = "settings " .. name, "settings version " .. name
  local object, kept_version = step.optional(rt.kube.cached(ref)), rt.secret.kept(version_key)
  -- A site's controller may watch ConfigMaps with a selector, or without their data. So the API server confirms that
  -- one has gone or has become empty.
  if tables.dig(object, "metadata", "resourceVersion") ~= kept_version and not tables.dig(object, "data") then
    object = step.optional(rt.kube.get(ref))
  end
  local version = object and object.metadata.resourceVersion
  if object and version ~= kept_version then
    rt.secret.keep(data_key, rt.json.encode(object.data or {}), FOR_EVER)
    rt.secret.keep(version_key, version, FOR_EVER)
  end
  local last = not tables.dig(object, "data") and rt.secret.kept(data_key) --[[@as string?]]
  local data = last and rt.json.decode(last) or tables.dig(object, "data")
  return data and { data = data, version = version or "gone", is_gone = not object }
end

---The settings in force. A controller lists `settings.watches` among its watches to follow them.
---@param rt Runtime
---@return Settings? settings
---@return Failure? failure
function settings.read(rt)
  return step.try(function()
    local defaults, own = read_source(rt, DEFAULTS), read_source(rt, NAME)
    local data = tables.merge(defaults and defaults.data, own and own.data)
    local versions = tables.concat({ defaults and defaults.version }, { own and own.version })
    local version = text.given(table.concat(versions, "+"))
    local parsed = rt.memo.get(MEMO) -- every reconcile reads the settings, and they seldom change
    if not (parsed and parsed.version == version and tables.equal(parsed.raw, data)) then
      parsed = settings.parse(data, version)
      rt.memo.set(MEMO, parsed, FOR_EVER)
    end
    local gone = own and own.is_gone and { problem = GONE, only_delays = true } or nil
    return tables.merge(parsed, { has_own = own ~= nil and not gone }, gone)
  end)
end

---The first problem with a key that says where tokens come from or go. A typo in another key does not stop
---the token's rotation.
---@param current Settings
---@param ... string more keys that matter
---@return string?
function settings.access_problem(current, ...)
  for _, key in ipairs({ "gitBaseURL", "iamURL", "secretsManagerURL", "pipelineNamespaces", ... }) do
    if current.problems[key] then
      return current.problems[key]
    end
  end
end

---A fault in the settings, as a failure. It is transient for a Deployment, since an administrator's edit fixes it.
---@param rt Runtime
---@param problem string
---@return Failure
function settings.fault(rt, problem)
  return {
    kind = "BadSettings",
    category = "ConfigError",
    retryable = true,
    message = ("ConfigMap %s/%s: %s"):format(rt.namespace, NAME, problem),
    hint = "Ask the cluster's administrator to fix the operator's settings.",
  }
end

---Why no attempt may start under these settings.
---@param rt Runtime
---@param current Settings
---@return Failure?
function settings.refusal(rt, current)
  local fault = current.problem and settings.fault(rt, current.problem)
  return fault and current.only_delays and failures.waiting(fault.message, 30, "BadSettings") or fault
end

---The roots to trust besides the system's.
---@param rt Runtime
---@param current Settings
---@return string? pem "" if there are none
---@return Failure? failure
function settings.roots(rt, current)
  local roots, name = { current.caBundle }, current.caBundleConfigMap
  if name then
    local object, failure =
      rt.kube.get({ apiVersion = "v1", kind = "ConfigMap", namespace = rt.namespace, name = name })
    if not object then
      return nil, settings.fault(rt, "caBundleConfigMap: " .. assert(failure).message)
    end
    for _, key in ipairs(tables.sorted_keys(object.data or {})) do
      roots[#roots + 1] = object.data[key]
    end
  end
  return table.concat(roots, "\n")
end

return settings
