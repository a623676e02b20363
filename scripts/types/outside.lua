---@meta

---@class HttpRequest
---@field url string|Secret
---@field method? string GET, or POST if there is a body
---@field headers? table<string, string|Secret>
---@field body? string|Secret
---@field json? any a body to encode as JSON
---@field form? table<string, string|Secret> a body to encode as a form
---@field timeout? number seconds for the whole exchange (30, and at most 600)
---@field patience? number seconds after which the reconcile goes on waiting without its slot (0.25)
---@field size_limit? integer bytes of the reply (4 MiB, and at most 64)
---@field ca? string PEM roots to trust besides the system's
---@field insecure? boolean trust any certificate
---@field proxy? string|Secret by default the proxy variables apply; "" is no proxy

---@class HttpResponse
---@field status integer
---@field headers table<string, string> by names in lower case
---@field body string

---Requests to any server, through the operator's proxy. A reconcile waits for its reply without holding up the others.
---@class Http
local http = {}

---A status other than 2xx is a failure that has the `response`. No redirect is followed.
---@param request HttpRequest
---@return HttpResponse? response
---@return Failure? failure
function http.request(request) end

---The operator's own `http_proxy`, `https_proxy` and `no_proxy`. One with a password in it is a secret.
---@return table<string, string|Secret>
function http.proxies() end

---@class GitRemote
---@field url string https:// or http://
---@field username? string|Secret
---@field password? string|Secret a secret is scrubbed from all messages from then on
---@field ca? string PEM roots to trust besides the system's
---@field proxy? string|Secret
---@field timeout? number seconds for a listing, and of silence during a fetch (30)

---@alias GitEntryType "file"|"folder"|"link"|"submodule"

---Listings and fetches are shared by callers with the same URL, user name, password, roots and proxy, and by no others.
---One that takes over a second gives the failure InProgress and goes on: return the failure, and the reconcile runs
---again when it is over.
---@class Git
local git = {}

---A tag may come from a listing up to 60 s old. Anything else takes a new one. The failure NoSuchRef is permanent.
---@param remote GitRemote
---@param revision string a tag, branch, full ref or commit id; a tag wins over a branch
---@param options? { fresh: boolean? } `fresh` wants a new listing for a tag too
---@return { commit: string, ref: string? }? found
---@return Failure? failure
function git.resolve(remote, revision, options) end

---Nothing is fetched, and an annotated tag gives its commit. Callers share one listing for 60 s.
---@param remote GitRemote
---@param options? { fresh: boolean? } `fresh` wants a listing that began after this reconcile was asked for
---@return table<string, string>? commits by the tag's name, such as "v1.2.0"
---@return Failure? failure
function git.tags(remote, options) end

---Like `tags`, and from the same listing.
---@param remote GitRemote
---@param options? { fresh: boolean? }
---@return table<string, string>? commits by the branch's name, such as "main"
---@return Failure? failure
function git.branches(remote, options) end

---The field `submodule` of the failure InSubmodule.
---@class GitSubmodule
---@field path string where it is, with no link on the way
---@field commit string that the parent pins
---@field rest string what is left of the path, inside the submodule

---A file of up to 16 MiB. Links are followed inside the repository. Failures: NoSuchFile, NotAFile, BadPath, TooLarge,
---InSubmodule. A file in LFS reads as its pointer: `release:read` fetches those, and submodules too.
---@param remote GitRemote
---@param commit string
---@param path string
---@return string? content
---@return Failure? failure
function git.read(remote, commit, path) end

---@param remote GitRemote
---@param commit string
---@param path string a folder; "" is the top
---@return table<string, GitEntryType>? entries
---@return Failure? failure
function git.list(remote, commit, path) end
