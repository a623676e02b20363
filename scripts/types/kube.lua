---@meta

---A Kubernetes object, as a rule without `managedFields`. The values in a Secret's `data` are secrets, still in base64.
---@class Object
---@field apiVersion string
---@field kind string
---@field metadata table
---@field [string] any

---@class ObjectKey
---@field namespace? string
---@field name string

---Where one is expected, an object does as well.
---@class ObjectRef: ObjectKey
---@field apiVersion string
---@field kind string

---@class Query
---@field apiVersion string
---@field kind string
---@field namespace? string by default, all
---@field labelSelector? string
---@field fieldSelector? string
---@field keep? string[] only the metadata and these paths, such as "status.phase"
---@field index? string for `cached_list`: only the objects to which the `index` of the kind's watch gives this term
---@field names_only? boolean for `cached_list`: from a cache, give only `metadata.namespace` and `metadata.name`, so that thousands take little memory

---@class ReadOptions
---@field wake? boolean queue this reconcile's object again when what was read changes, appears or goes. It holds until that object's next reconcile, and needs a watch of the kind. In `gone` it does nothing

---@class WriteOptions
---@field dry_run? boolean
---@field quiet? boolean the reconcile takes the change into account itself, so the change need not wake it again
---@field strict? boolean an unknown field is an error, not a warning
---@field manager? string the field manager (itz-deployer)
---@field subresource? string
---@field body? table what `create` sends to a subresource in place of the object, such as a TokenRequest to `token`
---@field force? boolean `apply` takes fields from other managers
---@field strategic? boolean `patch` merges lists by their keys; built-in kinds only

---@class Condition
---@field type? string
---@field status "True"|"False"|"Unknown"
---@field reason string
---@field message? string
---@field lastTransitionTime? string
---@field observedGeneration? integer

---A failure's kind is the API server's reason, such as NotFound, AlreadyExists, Conflict, Forbidden or Invalid, or
---NoSuchKind where the cluster does not serve the kind. A write's third result lists the server's warnings, if any.
---@class Kube
local kube = {}

---@param ref ObjectRef|Object
---@param options? { managed_fields: boolean? } keeps `metadata.managedFields`, which says who owns each field
---@return Object? object
---@return Failure? failure
function kube.get(ref, options) end

---From the running controller's watch of that kind, so with its selectors and only the fields that it keeps, and
---perhaps a moment old. With no such watch it is `get`.
---@param ref ObjectRef|Object
---@param options? ReadOptions
---@return Object? object
---@return Failure? failure
function kube.cached(ref, options) end

---All pages, up to 64 MiB.
---@param query Query
---@return Object[]? objects
---@return Failure? failure
function kube.list(query) end

---Up to 100 objects, for a list too large for one reconcile. A token is good for a few minutes, in later reconciles too;
---after that the failure is Expired.
---@param query Query
---@param token? string from the page before
---@return Object[]? objects
---@return Failure? failure
---@return string? token unless this page is the last
function kube.page(query, token) end

---Like `cached`; `keep` saves time and memory here too. With a selector it is `list`. With an `index` it costs only
---what is under that term, and is never `list`: it fails while the watch has no list, or its `index` function raises.
---@param query Query
---@param options? ReadOptions
---@return Object[]? objects
---@return Failure? failure
function kube.cached_list(query, options) end

---@param object Object|ObjectRef a reference will do with `body`
---@param options? WriteOptions
---@return Object? created
---@return Failure? failure
---@return string[]? warnings
function kube.create(object, options) end

---Replaces the object, unless its `resourceVersion` is out of date.
---@param object Object
---@param options? WriteOptions
---@return Object? updated
---@return Failure? failure
---@return string[]? warnings
function kube.update(object, options) end

---Server-side apply.
---@param object Object
---@param options? WriteOptions
---@return Object? applied
---@return Failure? failure
---@return string[]? warnings
function kube.apply(object, options) end

---@param ref ObjectRef|Object
---@param patch table a map is a merge patch, in which `rt.json.null` deletes; a list is a JSON patch
---@param options? WriteOptions
---@return Object? patched
---@return Failure? failure
---@return string[]? warnings
function kube.patch(ref, patch, options) end

---Replaces the whole status. It is a Conflict if the object has changed since it was read.
---@param object Object
---@param status table
---@param options? { quiet: boolean? }
---@return Object? updated
---@return Failure? failure
function kube.status(object, status, options) end

---Given an object, it deletes only the one with that uid. What it owns goes in the background.
---@param ref ObjectRef|Object
---@param options? { propagation: string?, resource_version: string? }
---@return table? reply
---@return Failure? failure
function kube.delete(ref, options) end

---The end of a container's log: 1,000 lines by default.
---@param pod { namespace: string, name: string, container: string?, lines: integer?, previous: boolean?, since: string?, timestamps: boolean? } `since` is an RFC 3339 time, and `timestamps` puts one before each line
---@return string? log
---@return Failure? failure
function kube.logs(pod) end

---Records an Event in the background. An object gets 100, and then one every five minutes.
---@param object Object
---@param event { reason: string, message: string, warning: boolean? }
function kube.event(object, event) end

---Whether and how the cluster serves a kind.
---@param kind { apiVersion: string, kind: string }
---@return { plural: string, namespaced: boolean }? resource
---@return Failure? failure
function kube.resource(kind) end

---The versions in which the cluster serves a group other than the core one. With none, the failure is NotFound.
---@param name string such as "apps"
---@return { versions: { groupVersion: string }[] }? group
---@return Failure? failure
function kube.group(name) end

---The groups that the cluster serves, other than the core one.
---@return { groups: { name: string, versions: { groupVersion: string }[] }[] }? list
---@return Failure? failure
function kube.groups() end

---What the cluster serves in one version of a group, subresources too.
---@param api_version string such as "v1" or "apps/v1"
---@return { resources: { name: string, kind: string, namespaced: boolean, verbs: string[] }[] }? list
---@return Failure? failure
function kube.resources(api_version) end

---The same functions, with a service account's rights in place of the operator's.
---@param namespace string
---@param account string
---@return Kube
function kube.as(namespace, account) end
