-- The ClusterCatalog that an entry names, or brings as an image.
local Install = require("services.olm.install")
local conditions = require("lib.conditions")
local hindrances = require("services.olm.hindrances")
local sharing = require("services.olm.sharing")
local tables = require("lib.tables")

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
---@return Failure?
local function keep_image(install, existing)
  local name, image = existing.metadata.name, assert(install.operator.catalogImage)
  local current = tables.dig(existing, "spec", "source", "image", "ref")
  local others, failure = sharing.others(install, existing, function(other)
    return other.catalogImage ~= nil and name_of(other) == name
  end)
  local prepared, policy_failure = install:prepare(assert(catalog.object(install))) -- `mutate` may name a mirror
  if not (others and prepared) then
    return failure or policy_failure
  elseif current == prepared.spec.source.image.ref then
    return sharing.join(install, existing, others)
  end
  for _, other in ipairs(others) do
    if other.operator.catalogImage ~= image then
      return sharing.conflict(other, ("the image %s for catalog %s"):format(other.operator.catalogImage, name), image)
    end
  end
  if not Install.is_managed(existing) then
    local message = ("ClusterCatalog %s, which no Deployment created, has the image %s."):format(name, current)
    return hindrances.refuse("Conflict", message, "Set catalog to a new name, or leave out catalogImage. Then rerun.")
  end
  return hindrances.wait("CatalogNotReady", ("Changing the image of ClusterCatalog %s."):format(name), function()
    return install:patch(existing, sharing.claim(install, others), { source = prepared.spec.source })
  end)
end

---@param existing Object
---@return Hindrance?
local function readiness(existing)
  local serving, progressing =
    conditions.find(existing, "Serving") or {}, conditions.find(existing, "Progressing") or {}
  local generation = existing.metadata.generation
  -- It goes on serving the old image while a new one cannot be pulled.
  local is_behind = (progressing.observedGeneration or generation) ~= generation
    or (generation > 1 and Install.is_managed(existing) and (progressing.reason or "Succeeded") ~= "Succeeded")
  if serving.status == "True" and not is_behind then
    return nil
  end
  local cause = (progressing.reason or "Succeeded") ~= "Succeeded" and progressing or serving
  local message = ("ClusterCatalog %s is not serving yet%s."):format(existing.metadata.name, hindrances.cause(cause))
  if progressing.reason == "Blocked" or serving.reason == "UserSpecifiedUnavailable" then
    return hindrances.refuse("CatalogNotReady", message, "Mend the ClusterCatalog. Then rerun.")
  elseif progressing.reason == "Retrying" then
    return hindrances.trouble("CatalogNotReady", message, "Check the catalog's image, and the cluster's pull secret.")
  end
  return hindrances.wait("CatalogNotReady", message)
end

---@param install Install
---@return Failure? hindrance why OLM cannot resolve from it yet
function catalog.check(install)
  local name = name_of(install.operator)
  if not name then
    return nil
  end
  local catalogs, failure = install:list(KIND)
  for _, existing in ipairs(catalogs or {}) do
    if existing.metadata.name == name then
      return install.operator.catalogImage and keep_image(install, existing) or readiness(existing)
    end
  end
  if catalogs and not install.operator.catalogImage then
    local message = ("There is no ClusterCatalog %s. The catalogs are: %s."):format(name, hindrances.list(catalogs))
    return hindrances.refuse("NoSuchCatalog", message, "Name one of those, or set catalogImage. Then rerun.")
  end
  return failure
    or hindrances.wait("CatalogNotReady", ("Creating ClusterCatalog %s."):format(name), function()
      return (select(2, install:create(assert(catalog.object(install)))))
    end)
end

return catalog
