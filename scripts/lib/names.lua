local names = {}

---The label on everything that is made for a Deployment. Watches select by it, so other objects cost no memory.
names.DEPLOYMENT_LABEL = "techzone.ibm.com/deployment"

---The label on what a release applies. It differs from DEPLOYMENT_LABEL, or the watches of runs would cache the
---release's pods too.
names.APPLIED_BY = "techzone.ibm.com/applied-by"

---The annotation that says which attempt applied an object: the Deployment's UID, a slash and the attempt's number.
names.REVISION = "techzone.ibm.com/revision"

---The Deployment's whole name, which a label may be too short for.
names.DEPLOYMENT_ANNOTATION = "techzone.ibm.com/deployment-name"

---The label, and its value, on what the operator makes and no Deployment owns.
names.MANAGED_BY, names.OPERATOR = "app.kubernetes.io/managed-by", "itz-deployer"

---The label on the rights and credentials that an install makes, so that `make undeploy` takes only its own. Its value
---is the install's namespace.
names.INSTALL = "techzone.ibm.com/install"

---The annotation that repeats a Deployment's status for a backup.
names.RECORD = "techzone.ibm.com/record"

---The finalizer of a Deployment. It has the Go operator's name, so that each operator can remove the other's.
names.FINALIZER = "techzone.ibm.com/console-notification-cleanup"

names.RULE = "must be lower-case letters, digits, - and ., with a letter or digit at each end"

---Whether most kinds accept it as a name.
---@param name any
---@return boolean
function names.is_valid(name)
  if type(name) ~= "string" or #name > 253 or name:find("[^%l%d.-]") then
    return false
  end
  local dotted = "." .. name .. "."
  return not (dotted:find("%.[.-]") or dotted:find("%-%."))
end

---@param rt Runtime
---@param value string
---@return string
function names.digest(rt, value)
  return rt.hash.sha256(value):sub(1, 8)
end

---`stem .. suffix`. Where that is too long, the end of the stem gives way to a digest of it.
---@param rt Runtime
---@param stem string
---@param suffix string
---@param limit integer
---@return string
function names.fit(rt, stem, suffix, limit)
  if #stem + #suffix <= limit then
    return stem .. suffix
  end
  local digest = "-" .. names.digest(rt, stem)
  return stem:sub(1, limit - #suffix - #digest):gsub("[.-]+$", "") .. digest .. suffix
end

---@param rt Runtime
---@param name string
---@return string
function names.label_value(rt, name)
  return names.fit(rt, name, "", 63)
end

return names
