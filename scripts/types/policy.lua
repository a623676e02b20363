---@meta

---What `site.lua` returns. Each hook gets its own copy of the Deployment. If `admit`, `route` or `mutate` raises, or
---returns `nil` and a Failure, the Deployment stays Pending with the error and is tried again.
---@class Site
---@field admit? fun(rt: Runtime, deployment: Deployment, attempt: Attempt): Verdict?, Failure? asked just before every attempt, of children too; the commit that `attempt:release()` gives it is the one that runs
---@field route? fun(rt: Runtime, deployment: Deployment): string?, Failure? an engine's name, or nothing for the default
---@field mutate? fun(rt: Runtime, deployment: Deployment, object: Object) edits each object of a run before it is created
---@field chain? fun(rt: Runtime, deployment: Deployment): Child[]?, Failure? the children of a success, or nothing for the default
---@field notify? fun(rt: Runtime, deployment: Deployment, from: Phase, to: Phase): any, Failure? told of each change of phase; if it raises or returns a Failure, it is told again for up to an hour
---@field teardown? fun(rt: Runtime, deployment: Deployment): Verdict?, Failure? asked before a deletion stops or removes anything; a `wait`, an error or a Failure holds it
---@field controllers? (Controller|ControllerGroup)[]

---What `admit` returns. Nothing means go on. `teardown` may return only `wait` and `after`.
---@class Verdict
---@field warn? string go on, with a Warning Event
---@field deny? string fail with PolicyDenied
---@field wait? string stay Pending, or hold the deletion
---@field after? number seconds until a wait is asked about again (at most 30)

---@class Child
---@field name string
---@field spec DeploymentSpec

---What `reconcile` returns to run again later. Nothing means done, and `nil` with a Failure backs off.
---@class Requeue
---@field after? number seconds

---@class Controller
---@field name string in logs and metrics
---@field cluster_wide? boolean it serves the whole cluster, so `--watch-namespaces` narrows neither its watches nor its lists
---@field watch Watch the kind that it reconciles
---@field watches? Watch[] other kinds, for `rt.kube.cached` and to wake it
---@field reconcile fun(rt: Runtime, object: any): Requeue?, Failure? never runs twice at once for one object
---@field gone? fun(rt: Runtime, ref: ObjectRef): Requeue?, Failure? runs in its place for an object that does not exist

---Controllers that exist only while some object does, such as their CRD. Until then they cost that one watch.
---@class ControllerGroup
---@field name string
---@field watch Watch the members run while it finds anything
---@field members fun(): Controller[] it may `require` their code, and cannot wait

---A kind that is not installed yet is watched once it is.
---@class Watch: Query
---@field name? string only the objects with this name
---@field own_namespace? boolean only the operator's namespace
---@field wake? "owner"|"all"|(fun(rt: Runtime, object: Object): ObjectKey[]?) whom a change concerns; a function cannot wait
---@field wake_while? { on: boolean? } a table of yours; while its `on` is not true, a change wakes nobody and costs no call
---@field index? fun(rt: Runtime, object: Object): string[]? the terms under which `cached_list` finds the object, by a Query's `index`; it is called at each change, and cannot wait
---@field index_keep? string[] the paths that `index` reads, besides the metadata; by default it gets all that the watch keeps
---@field optional? boolean an installation may withhold the right to it, so a refusal is no warning
---@field renew? number about how many seconds a connection lasts, and a dead one goes unnoticed (60)

---A module in `credentials/`, which the setting `credentialProvider` names.
---@class CredentialProvider
---@field fetch fun(rt: Runtime, settings: Settings): Credential?, Failure? the result is cached for `credentialRefresh`

---@class Credential
---@field token? Secret|string none for public repositories
---@field username? string (x-oauth-basic)

---What a health script, `health/GROUP/KIND.lua`, returns. It is a plain chunk as in Argo CD, whose globals are `obj`,
---`string`, `table`, `math`, `os.time` and `os.date`. With no status, the bundled rules apply.
---@class Health
---@field status? "Healthy"|"Progressing"|"Suspended"|"Missing"|"Degraded"|"Unknown"
---@field message? string

---An object for `render`, or a function that gives it once it is to be printed.
---@alias Shown Object|fun(): Object

---A module in `engines/`, named after its file. `engines.common.job` and `engines.common.held_run` make most of one.
---A method fails by returning `nil` and a Failure. `discard`, `tidy` and `finalize` may also return the Failure alone.
---@class Engine
---@field advance fun(rt: Runtime, attempt: Attempt): Observation?, Failure? with no `attempt.run`, prepares a run that does no work yet and returns Running with a handle; with one, resumes that run and reports on it. Either may be repeated
---@field applies? fun(spec: DeploymentSpec): boolean whether a spec that names no engine selects it; an error in it holds every such Deployment
---@field validate? fun(spec: DeploymentSpec): string? what is wrong with a spec that it is to run, or that has a field of its name, which fails the attempt with ConfigError
---@field fallback? boolean it runs when none applies; a site's wins over Tekton
---@field keeps_state? boolean `finalize` and `tidy` are called too if an earlier attempt may have been its own, and then `attempt.run` is another's or nil
---@field restores? boolean with `attempt.rollback` it returns to what it stored for that attempt, values included; any other engine runs that commit with the spec as it stands
---@field watches? Watch[] what tells of a run's changes
---@field objects? fun(rt: Runtime, attempt: Attempt): Shown[]?, Failure?, table<Shown, string>? what it would create, for `render`, and headings above some; it writes nothing, and InProgress asks for another call
---@field find? fun(rt: Runtime, attempt: Attempt): Observation?, Failure? a run that exists though status names none
---@field diagnose? fun(rt: Runtime, attempt: Attempt): Observation?, Failure? more about a run that has Failed
---@field cancel? fun(rt: Runtime, attempt: Attempt): Observation?, Failure? makes the run stop for good, or returns the outcome that it had reached; it may be repeated
---@field is_active? fun(rt: Runtime, attempt: Attempt): boolean whether an ended attempt's run is still winding down, which holds up the next
---@field discard? fun(rt: Runtime, attempt: Attempt): Failure? deletes the run of an attempt that falls out of the history
---@field tidy? fun(rt: Runtime, attempt: Attempt): Failure? clears up after a finished attempt; it is called often, and a failure holds up the next attempt unless it is Waiting
---@field drift? fun(rt: Runtime, attempt: Attempt): Drift?, Failure? compares the cluster with an attempt that has succeeded; it is called often, and sets its own pace
---@field finalize? fun(rt: Runtime, attempt: Attempt): Failure? removes what garbage collection will not, before the Deployment goes; a Waiting failure shows as the condition Removing, and NotFound counts as done

---What an engine reports.
---@class Observation
---@field phase? Phase
---@field message? string
---@field reason? string CamelCase, for the conditions
---@field run? RunHandle
---@field commit? string
---@field stamp? string the spec hash, from `attempt:stamp()`, that the run was made with
---@field held? boolean from `find`: the run has yet to be resumed, so it is admitted like a new one
---@field idle? boolean the run only waits and nothing of it is at work, so a newer attempt may take its place with no `cancel`
---@field progress? string tasks done of all, such as 7/12
---@field results? table<string, any> of a success: scalars, or lists or maps of them, free of secrets
---@field after? number seconds until the next poll, where no watch would tell of a change
---@field category? FailureCategory
---@field hint? string what to do about a failure that has no diagnostics
---@field diagnostics? Diagnostic[]

---@class Drift
---@field condition? Condition|false the condition Drifted; false removes it, and nothing leaves it as it is
---@field after? number seconds until it wants the next call

---Small, plain data that the engine keeps in `status.run`.
---@class RunHandle
---@field name? string shown as `status.pipelineRunName`
---@field [string] any

---The text of a file that lies among the modules, such as "engines/script/run.sh".
---@param path string
---@return string
function asset(path) end

---Like `asset`, for Lua that is a plain chunk to `load`, not a module. Ask for it while the policy loads, and it is not
---run with the site's modules.
---@param path string
---@return string text
---@return string chunk_name
function script(path) end

---Every such file, modules too, by a name in which dots stand for slashes.
---@return table<string, "bundled"|"site">
function assets() end

---For each name that `assets` gives, the path as its author wrote it. The unread files are the site's that no `require`,
---`asset` or `script` has asked for yet.
---@param whose "bundled"|"site"|"unread"
---@return table<string, string>
function policy_files(whose) end

---Where a function is written, for a message. A built-in function gives nothing.
---@param call function
---@return string? path
---@return integer? first_line
---@return integer? last_line
function defined_at(call) end

---The names of the modules directly inside a folder, bundled or the site's, in order.
---@param folder string
---@return string[]
function modules(folder) end
