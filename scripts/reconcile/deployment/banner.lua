-- A Deployment's banner in the OpenShift console. Every user sees it, so it holds no output of a run.
local DEPLOYMENT = require("lib.deployment_kind")
local names = require("lib.names")
local phases = require("lib.phases")
local step = require("lib.step")
local tables = require("lib.tables")
local takeover = require("reconcile.deployment.takeover")

local need, optional = step.need, step.optional

local banner = {}

local KIND = { apiVersion = "console.openshift.io/v1", kind = "ConsoleNotification" }
banner.KIND = KIND
local CONSOLE =
  { apiVersion = "route.openshift.io/v1", kind = "Route", namespace = "openshift-console", name = "console" }
local OWNER = "techzone.ibm.com/banner-of" -- a cluster-scoped object cannot have a namespaced owner

local STYLE_BY_PHASE = {
  Pending = { colour = "#6929C4", words = "is starting..." },
  Running = { colour = "#0043CE", words = "is running..." },
  Succeeded = { colour = "#198038", words = "is finished!" },
  Failed = { colour = "#C00000", words = "failed" },
}

---Whose banner it is. Without the annotation it may be anyone's, so its name counts only if that Deployment exists.
---@param rt Runtime
---@param object Object
---@return ObjectKey[]
local function owner_of(rt, object)
  local namespace, name = (tables.dig(object, "metadata", "annotations", OWNER) or ""):match("^(.+)/(.+)$")
  if name then
    return { { namespace = namespace, name = name } }
  end
  namespace, name = object.metadata.name:match("^([^.]+)%.(.+)%.status%-banner$")
  local key =
    { namespace = namespace or "default", name = name or object.metadata.name:match("^(.+)%-status%-banner$") }
  return { key.name and rt.kube.cached(tables.merge(DEPLOYMENT, key)) and key or nil }
end

---@type Watch[]
banner.watches = {
  tables.merge(CONSOLE, { keep = { "spec.host" }, wake = "all" }),
  tables.merge(KIND, { wake = owner_of }),
}

---Names in `default` end with "-status-banner" and others with ".status-banner", and a namespace has no dots.
---@param rt Runtime
---@param key ObjectKey
---@return ObjectRef
local function ref(rt, key)
  local name = key.namespace == "default" and names.fit(rt, key.name, "-status-banner", 253)
    or names.fit(rt, key.namespace .. "." .. key.name, ".status-banner", 253)
  return tables.merge(KIND, { name = name })
end

---A tenant chooses the name, so it may be that of an administrator's banner.
---@param existing Object
---@return boolean
local function is_ours(existing)
  return tables.dig(existing, "metadata", "annotations", OWNER) ~= nil or takeover.is_its_banner(existing)
end

---@param namespace string
---@return string
local function pods_path(namespace)
  return ("/k8s/ns/%s/core~v1~Pod"):format(namespace)
end

---@param phase Phase gives the colour
---@param words string
---@param link? table
---@return table
function banner.spec(phase, words, link)
  return {
    text = words,
    location = "BannerTop",
    backgroundColor = STYLE_BY_PHASE[phase].colour,
    color = "#FFFFFF",
    link = link,
  }
end

---@param rt Runtime
---@param deployment Deployment
---@return table
local function spec_of(rt, deployment)
  local metadata, status, phase = deployment.metadata, deployment.status or {}, phases.of(deployment.status)
  local title = metadata.namespace == "default" and metadata.name or metadata.namespace .. "/" .. metadata.name
  local progress = phase == "Running" and status.progress or ""
  local count = progress:match("^%d+/%d+$") or progress:match("^%d+ tasks?$")
  local detail = (count and (" (%s)"):format(count))
    or (status.failureCategory and ": " .. status.failureCategory)
    or ""
  local host = tables.dig(rt.kube.cached(CONSOLE), "spec", "host")
  local link = host
    and { href = "https://" .. host .. pods_path(metadata.namespace), text = "See more information in the pods here." }
  return banner.spec(phase, ("CR '%s' %s%s"):format(title, STYLE_BY_PHASE[phase].words, detail), link)
end

---The Go operator gave a banner the same name in every namespace. Its link tells whose it is.
---@param rt Runtime
---@param key ObjectKey
local function delete_inherited(rt, key)
  local old = key.namespace ~= "default" and rt.kube.cached(ref(rt, { namespace = "default", name = key.name }))
  local path = pods_path(key.namespace)
  if old and (tables.dig(old, "spec", "link", "href") or ""):sub(-#path) == path and is_ours(old) then
    optional(rt.kube.delete(old))
  end
end

---@param rt Runtime
---@param key ObjectKey of the Deployment
---@param options? { live: boolean? } `live` does not trust the cache, which may not show a new banner yet
function banner.remove(rt, key, options)
  local existing, failure = rt.kube.cached(ref(rt, key))
  if tables.dig(options, "live") and failure and failure.kind ~= "NoSuchKind" then
    existing = optional(rt.kube.get(ref(rt, key)))
  end
  if existing and is_ours(existing) then
    optional(rt.kube.delete(existing))
  end
  delete_inherited(rt, key)
end

---@param rt Runtime
---@param deployment Object
---@return number? time none unless it has succeeded
function banner.succeeded_at(rt, deployment)
  if phases.of(deployment.status) == "Succeeded" then -- the Go operator kept no time
    return (rt.time.parse(deployment.status.completedAt or deployment.metadata.creationTimestamp))
  end
end

---For how much longer a success is shown. Nothing means for ever.
---@param rt Runtime
---@param deployment Object
---@param settings Settings
---@return number? seconds
local function seconds_left(rt, deployment, settings)
  local ended = settings.bannerTTL and banner.succeeded_at(rt, deployment)
  return ended and ended + settings.bannerTTL - rt.time.now()
end

---@param rt Runtime
---@param deployment Object
---@param settings Settings
---@return number? seconds until a banner that is shown has to go
function banner.expires_in(rt, deployment, settings)
  local left = settings.banners == "each" and seconds_left(rt, deployment, settings)
  return left and left > 0 and left or nil
end

---Writes the banner if it differs. Without OpenShift's console there is nothing to do.
---@param rt Runtime
---@param deployment Deployment
---@param settings Settings
function banner.show(rt, deployment, settings)
  local key = { namespace = deployment.metadata.namespace, name = deployment.metadata.name }
  if settings.banners ~= "each" or (seconds_left(rt, deployment, settings) or 1) <= 0 then
    return banner.remove(rt, key)
  end
  local target = ref(rt, key)
  local existing, failure = rt.kube.cached(target)
  if tables.dig(failure, "kind") == "NoSuchKind" or (optional(existing, failure) and not is_ours(assert(existing))) then
    return
  end
  local spec, owner = spec_of(rt, deployment), key.namespace .. "/" .. key.name
  local stored = tables.merge(existing and existing.spec)
  stored.link = spec.link and stored.link -- a link that someone else wrote would not go by applying
  if not tables.equal(stored, spec) or tables.dig(existing, "metadata", "annotations", OWNER) ~= owner then
    local metadata = { name = target.name, annotations = { [OWNER] = owner } }
    need(rt.kube.apply(tables.merge(KIND, { metadata = metadata, spec = spec }), { force = true, quiet = true }))
  end
  delete_inherited(rt, key)
end

return banner
