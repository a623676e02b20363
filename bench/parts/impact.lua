-- `impact` on a fleet that has finished, with an edit of `admit` and `mutate`. No operator runs.
local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local json = require("spec.support.json")
local rehearsal = require("spec.support.rehearsal")
local report = require("bench.report")
local shell = require("spec.support.shell")

local SIZE, REPOSITORIES = 1000, 20
local POLICY = [[return {
  admit = function(_, deployment) return deployment.spec.repoName == "app-0" and { deny = "retired" } or nil end,
  mutate = function(_, _, object) object.metadata.labels.cost = "7" end,
}]]

return function()
  report.section(("impact on %d Deployments of %d repositories"):format(SIZE, REPOSITORIES))
  local site = Site.start({ settings = { credentialProvider = "secret", gitSecret = "git" }, operator = false })
  api.create("Secret", "git", { stringData = { token = Site.GIT_TOKEN } }, site.operator_namespace)
  for index = 1, SIZE do
    local name, repository = "d-" .. index, "app-" .. index % REPOSITORIES
    if index <= REPOSITORIES then
      site:release(repository, Site.FILES)
    end
    site:deploy(name, { repoName = repository })
    api.patch_status("Deployment", name, { phase = "Succeeded", attempt = 1, release = "v1" }, site.namespace)
  end
  local words = shell.words(
    { "bash", "-c", 'TIMEFORMAT="took %R %U %S"; time "$@"', "-", os.getenv("DEPLOYER_BINARY") },
    { "impact", "-n", site.namespace, "--operator-namespace", site.operator_namespace, "-o", "json" },
    { "--policy-dir", rehearsal.policy(POLICY) }
  )
  local result = shell.try(words, { env = { KUBECONFIG = cluster.admin_kubeconfig() }, timeout = 600 })
  assert(result.status == 1, result.stderr)
  local counts, seconds, user, kernel = json.decode(result.stdout), result.stderr:match("took (%S+) (%S+) (%S+)")
  assert(counts.different == SIZE and counts.unknown == 0, result.stdout:sub(1, 1000))
  report.row("Both policies, and the report", "%.1f s", { value = tonumber(seconds), target = 10 })
  report.row("CPU", "%.1f s", { value = user + kernel })
end
