-- The ClusterCatalog that an entry names, or brings as an image.
local Install = require("services.olm.install")
local blockers = require("services.olm.blockers")
local conditions = require("lib.conditions")
local sharing = require("services.olm.sharing")
local step = require("lib.step")
local tables = require("lib.tables")

local need = step.need

local catalog = {}

local KIND = { apiVersion = "olm.operatorframework.io/v1", kind = "ClusterCatalog" }

---@param operator WantedOperator
---@return string?
local function name_of(operator)
  return operator.catalog or (operator.catalogImage and operator.package)
end

---@param operator WantedOperator
---@return table? selector none for all catalogs
function catalog.selector(operator)
  local name = name_of(operator)
  return name and { matchLabels = { ["olm.operatorframework.io/metadata.name"] = name } } or nil
end

---@param install Install
---@return Object?
function catalog.object(install)
  local operator = install.operator
  return operator.catalogImage
    and tables.merge(KIND, {
      metadata = { name = name_of(operator), annotations = sharing.claim(install) },
      spec = { source = { type = "Image", image = { ref = operator.catalogImage } } },
    })
end

---@param install Install
---@param existing Object
local function converge_image(install, existing)
  local name, image = existing.metadata.name, assert(install.operator.catalogImage)
  local current = tables.dig(existing, "spec", "source", "image", "ref")
  local others = sharing.others(install, existing, function(other)
    return other.catalogImage ~= nil and name_of(other) == name
  end)
  local source = install:prepare(assert(catalog.object(install))).spec.source -- `mutate` may name a mirror
  if current == source.image.ref then
    return sharing.join(install, existing, others)
  end
  for _, other in ipairs(others) do
    if other.operator.catalogImage ~= image then
      sharing.conflict(other, ("the image %s for catalog %s"):format(other.operator.catalogImage, name), image)
    end
  end
  if not Install.is_managed(existing) then
    local message = ("ClusterCatalog %s, which no Deployment created, has the image %s."):format(name, current)
    blockers.refuse("Conflict", message, "Set catalog to a new name, or leave out catalogImage. Then rerun.")
  end
  blockers.act("CatalogNotReady", ("Changing the image of ClusterCatalog %s."):format(name), function()
    install:patch(existing, sharing.claim(install, others), { source = source })
  end)
end

---@param existing Object
local function check_serving(existing)
  local serving, progressing =
    conditions.find(existing, "Serving") or {}, conditions.find(existing, "Progressing") or {}
  local generation, is_progressing = existing.metadata.generation, (progressing.reason or "Succeeded") ~= "Succeeded"
  -- A ClusterCatalog goes on serving its old image while a new one cannot be pulled, so Serving alone is not enough.
  local is_behind = (progressing.observedGeneration or generation) ~= generation
    or (generation > 1 and Install.is_managed(existing) and is_progressing)
  if serving.status == "True" and not is_behind then
    return
  end
  local cause = blockers.cause(is_progressing and progressing or serving)
  local message = ("ClusterCatalog %s is not serving yet%s."):format(existing.metadata.name, cause)
  if progressing.reason == "Blocked" or serving.reason == "UserSpecifiedUnavailable" then
    blockers.refuse("CatalogNotReady", message, "Fix the ClusterCatalog. Then rerun.")
  elseif progressing.reason == "Retrying" then
    blockers.stuck("CatalogNotReady", message, "Check the catalog's image, and the cluster's pull secret.")
  end
  blockers.wait("CatalogNotReady", message)
end

---Returns once OLM can resolve from the entry's catalog.
---@param install Install
function catalog.check(install)
  local name = name_of(install.operator)
  if not name then
    return
  end
  local catalogs = need(install:list(KIND))
  for _, existing in ipairs(catalogs) do
    if existing.metadata.name == name then
      if install.operator.catalogImage then
        converge_image(install, existing)
      end
      return check_serving(existing)
    end
  end
  if not install.operator.catalogImage then
    local message = ("There is no ClusterCatalog %s. The catalogs are: %s."):format(name, blockers.list(catalogs))
    blockers.refuse("NoSuchCatalog", message, "Name one of those, or set catalogImage. Then rerun.")
  end
  blockers.act("CatalogNotReady", ("Creating ClusterCatalog %s."):format(name), function()
    need(install:create(assert(catalog.object(install))))
  end)
end

return catalog
