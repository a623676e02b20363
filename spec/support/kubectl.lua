---kubectl as the throwaway cluster's administrator. `namespace` is nil for a cluster-wide kind.
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local shell = require("spec.support.shell")

local M = {}

local function command(arguments, namespace)
  local prefix = { "kubectl", "--kubeconfig", cluster.admin_kubeconfig(), namespace and "--namespace=" .. namespace }
  return shell.words(prefix, arguments)
end

local function run(arguments, namespace, stdin)
  return shell.run(command(arguments, namespace), { stdin = stdin })
end

local function as_text(manifest)
  return type(manifest) == "table" and json.encode(manifest) or manifest
end

---@param arguments string[]
---@param options? spec.RunOptions
---@return string output
function M.run(arguments, options)
  return shell.run(command(arguments), options)
end

---As `shell.try`, for a command that may fail.
---@param arguments string[]
---@param options? spec.RunOptions
function M.try(arguments, options)
  return shell.try(command(arguments), options)
end

---@param manifest table|string an object, or YAML text
---@param namespace? string
---@return table stored a List if the text has several documents
function M.apply(manifest, namespace)
  local arguments = { "apply", "--server-side", "--force-conflicts", "--filename=-", "--output=json" }
  return json.decode(run(arguments, namespace, as_text(manifest)))
end

---@param kind string
---@param name string
---@param namespace? string
---@return table? object nil if there is none
function M.get(kind, name, namespace)
  local text = run({ "get", kind, name, "--ignore-not-found", "--output=json" }, namespace)
  return text ~= "" and json.decode(text) or nil
end

---@param kind string
---@param namespace? string nil for all namespaces
---@param selector? string a label selector
---@return table[]
function M.list(kind, namespace, selector)
  local arguments = { "get", kind, "--output=json", "--selector=" .. (selector or "") }
  table.insert(arguments, namespace and "--namespace=" .. namespace or "--all-namespaces")
  return json.decode(run(arguments)).items
end

local function merge_patch(kind, name, patch, namespace, flag)
  local arguments = { "patch", kind, name, "--type=merge", "--patch-file=/dev/stdin", "--output=json", flag }
  return json.decode(run(arguments, namespace, json.encode(patch)))
end

---@param kind string
---@param name string
---@param patch table a merge patch; `json.null` removes a field
---@param namespace? string
---@return table stored
function M.patch(kind, name, patch, namespace)
  return merge_patch(kind, name, patch, namespace)
end

---@param kind string
---@param name string
---@param status table merged into the status
---@param namespace? string
---@return table stored
function M.patch_status(kind, name, status, namespace)
  return merge_patch(kind, name, { status = status }, namespace, "--subresource=status")
end

---Does not wait for finalizers. An absent object is no error.
---@param kind string
---@param name string
---@param namespace? string
function M.delete(kind, name, namespace)
  run({ "delete", kind, name, "--ignore-not-found", "--wait=false" }, namespace)
end

---Makes a namespace with a new name, ready for pods.
---@param prefix? string
---@param labels? table<string, string>
---@return string name
function M.namespace(prefix, labels)
  local metadata = { generateName = (prefix or "spec") .. "-", labels = json.object(labels) }
  local manifest = json.encode({ apiVersion = "v1", kind = "Namespace", metadata = metadata })
  local name = run({ "create", "--filename=-", "--output=jsonpath={.metadata.name}" }, nil, manifest)
  eventually("the default service account of " .. name, function()
    return M.get("serviceaccount", "default", name)
  end)
  return name
end

return M
