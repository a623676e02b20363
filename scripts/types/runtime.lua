---@meta

---Every policy function gets this first. Nothing else reaches the outside. Misuse raises an error; a fault outside
---returns `nil` and a Failure.
---@class Runtime
---@field kube Kube
---@field http Http
---@field git Git
---@field secret Secrets
---@field backoff Backoff
---@field memo Memo
---@field log Log
---@field metrics Metrics
---@field time Time
---@field json Json
---@field yaml Yaml
---@field hash Hash
---@field namespace string the operator's own
---@field policy PolicyState
local rt = {}

---Like `pcall`, and the one way to outlive a call that uses up the processor time. That works once in a reconcile.
---@param call function
---@param ... any
---@return boolean succeeded
---@return any ... the results, or the error
function rt.guard(call, ...) end

---Calls a function for each item in order, and starts the next while earlier ones wait. A namespace has 16 under way, or
---2 while another is at work, and each list at least one. After an error, or a call that returns `false`, no further
---one starts. When all have ended, the earliest item's error is raised again. The mock makes the calls one by one.
---@param list any[]
---@param call fun(item: any, index: integer): boolean?
function rt.parallel(list, call) end

---Lets other namespaces go first, if this reconcile has had the thread for 2 ms. It counts as a wait, so call it in a
---long loop. Where nothing can wait, as in a callback, it does nothing.
function rt.yield() end

---@class PolicyState
---@field version string changes when the site's files do
---@field fault? string why the site's policy is not loaded; only the bundled one is, and nothing may start

---@class Failure
---@field kind string CamelCase, such as NotFound, Conflict, Timeout or InProgress
---@field message string free of known secrets
---@field retryable? boolean the fault may pass
---@field status? integer of the HTTP reply
---@field after? number seconds to wait before trying again
---@field exhausted? boolean `rt.backoff.retry` has given up
---@field response? HttpResponse from `rt.http.request`, for a status other than 2xx
---@field submodule? GitSubmodule from `rt.git`, with the kind InSubmodule
---@field category? FailureCategory what a Deployment fails with
---@field reason? string of a Deployment's conditions while it waits
---@field hint? string what to do about it

---Text that prints as `<redacted>`. `..` gives another secret, `==` compares two, and `#` is the length. `rt.http`,
---`rt.git` and `rt.kube` accept one in place of a string.
---@class Secret
---@operator concat(string|Secret): Secret
---@operator len: integer

---Makes, reveals and caches [Secret](#secret) values.
---@class Secrets
local secret = {}

---Makes a secret, and has it removed from logs, Events and failures from now on.
---@param text string|Secret
---@return Secret
function secret.wrap(text) end

---@param value Secret|string
---@return string
function secret.reveal(value) end

---@param value any
---@return boolean
function secret.is(value) end

---Replaces known secrets with `<redacted>`: the whole, each line and each stretch between quotes. It finds them quoted,
---wrapped, in backslash, percent and HTML escapes, in base64 and in hex, also where those are nested. Pieces shorter than
---four bytes stay, and so does a secret that was changed in another way.
---@param text string
---@param more? (Secret|string)[] others to remove from this text
---@return string
function secret.scrub(text, more) end

---The same for many texts: `more` is read only once.
---@param more (Secret|string)[]
---@return fun(text: string): string scrub
function secret.scrubber(more) end

---A value that is fetched once for all who ask, and kept over reloads until it expires. `fetch` runs apart from the
---reconcile, and returns a map of strings and secrets and its lifetime in seconds, or `nil` and a Failure. If it takes
---over a second, the caller gets the failure InProgress: return it, and the reconcile runs again when the value is in.
---@param key string
---@param fetch fun(): table?, number|Failure|nil
---@param options? { fresh: boolean? } `fresh` replaces a value that was refused, however new it is; one such fetch serves all reconciles that were asked for before it began
---@return table? value
---@return Failure? failure
---@return number? seconds until it expires
function secret.cached(key, fetch, options) end

---Holds a text in this process's memory, over reloads, for that many seconds. What the key held before is gone in any
---case, so `nil` only forgets. Neither this nor `kept` waits. All keys share 64 MiB; past that the failure is TooLarge.
---@param key string
---@param text string|Secret|nil
---@param seconds number
---@return true? kept
---@return Failure? failure
function secret.keep(key, text, seconds) end

---@param key string
---@return string|Secret|nil text as `keep` was given it, until it expires
function secret.kept(key) end

---The X25519 key with which a pod can seal a text that only `unseal` opens, and so print it to a log that others read.
---@param private_key string|Secret any text that nobody can guess, as from `rt.hash.nonce`
---@return string public_key in base64
function secret.public_key(private_key) end

---Opens up to 16 MiB, sealed as `runtime/lua/secret_seal.c` describes. Whoever has the public key can seal a text.
---@param private_key string|Secret
---@param sealed string
---@return string? text
---@return Failure? failure
function secret.unseal(private_key, sealed) end

---Waits start at 0.5 s and grow by half up to 60 s, each within 50% either way.
---@class Backoff
local backoff = {}

---Calls `call`, unless it failed a moment ago. It never sleeps: a retryable failure comes back with `after`, and until
---then the same name gives the same failure. Past the limit the failure is `exhausted`, and the count starts again.
---@param name string
---@param call fun(): any, any
---@param options? { limit: number?, elapsed: number? } the limit in seconds (360), and how much of it is used already
---@return any ... what `call` returns
function backoff.retry(name, call, options) end

---@param failures integer in a row, from 1
---@return number seconds
function backoff.delay(failures) end

---Saves work between reconciles. A memo can go at any time, so losing one must cost only work or time: all go at a
---reload or a restart, and when memory runs out, and past about 50,000 the least recently used goes.
---@class Memo
local memo = {}

---@param key string
---@return any value the very one that was set, not a copy, until it expires
function memo.get(key) end

---@param key string shared by all controllers, so start it with your module's name
---@param value any `nil` forgets
---@param seconds? number how long it lasts; needed with a value
function memo.set(key, value, seconds) end

---Lines name the controller and the object. Known secrets are removed.
---@class Log
---@field debug fun(message: string, fields?: table<string, any>)
---@field info fun(message: string, fields?: table<string, any>)
---@field warn fun(message: string, fields?: table<string, any>)
---@field error fun(message: string, fields?: table<string, any>)

---@class Metric
---@field name string
---@field help string
---@field buckets? number[] of a histogram: rising, and at most 24

---A metric exists from its first use. Past 500 series, new label values read `other`.
---@class Metrics
---@field add fun(counter: Metric, amount: number, labels?: table<string, any>)
---@field set fun(gauge: Metric, value: number, labels?: table<string, any>)
---@field observe fun(histogram: Metric, value: number, labels?: table<string, any>)

---Times are seconds since 1970, and dates are in UTC.
---@class Time
---@field now fun(): number
---@field format fun(time: number): string such as 2026-01-02T15:04:05Z
---@field parse fun(text: string): number?, Failure? reads RFC 3339
---@field date fun(time: number): Date

---@class Date
---@field year integer
---@field month integer
---@field day integer
---@field hour integer
---@field minute integer
---@field second integer
---@field weekday integer 1 is Monday, and 7 is Sunday

---Nothing is lost on the way in and out: `[]` stays apart from `{}`, and integers stay whole.
---@class Json
---@field null lightuserdata JSON's null, and `cjson.null` too; unlike nil, it counts as true
local json = {}

---@param text string
---@return any value
---@return Failure? failure
function json.decode(text) end

---Keys are sorted. A bare `{}` is a map. If the value holds a secret, the result is one.
---@param value any
---@return string
function json.encode(value) end

---Finds where to cut a long text, without decoding or checking it. From `first`, it passes whole maps, lists and strings
---until they take `least` bytes. It stops sooner at the end of the text, and before a bracket that closes what is around them.
---@param text string
---@param first integer a position outside any string
---@param least integer
---@return integer last
function json.span(text, first, least) end

---Marks a table as a list, so that it is `[]` when empty. Decoded lists are marked already.
---@param list? table
---@return any[]
function json.array(list) end

---@param value any
---@return boolean
function json.is_array(value) end

---YAML as kubectl reads it. While a module loads there is no rt, and `require("yaml")` gives the same functions.
---@class Yaml
local yaml = {}

---@param text string
---@param options? { as_typed: boolean? } `as_typed` gives every scalar and key as the text that was typed
---@return any[]? documents those that are not empty
---@return Failure? failure it names the line
function yaml.decode(text, options) end

---The Kubernetes objects of a file, with the items of a List in its place. A file with none is the failure Empty.
---@param text string
---@param options? { as_typed: boolean? }
---@return Object[]? objects
---@return Failure? failure
function yaml.objects(text, options) end

---If the value holds a secret, the result is one.
---@param value any
---@return string
function yaml.encode(value) end

---Encoding or decoding a secret gives a secret.
---@class Hash
---@field sha256 fun(bytes: string|Secret): string in hexadecimal
---@field nonce fun(): string 64 random hexadecimal digits, where two operators must not choose the same
---@field base64 fun(bytes: string|Secret): any
---@field unbase64 fun(text: string|Secret): any, Failure?
---@field url_escape fun(bytes: string|Secret): any
