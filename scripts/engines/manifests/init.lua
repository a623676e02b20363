-- Applies the plain YAML or the kustomization of a release, as the Deployment's service account. An attempt goes
-- through these states, each over as many reconciles as it needs. `status.run.step` names check, apply and prune.
--
--   prepare   Read the release and store it as a revision. Later states need no Git.
--   check     Try every object as a dry run. A failure here has changed nothing.
--   apply     Apply one batch of phases, wait until it is healthy, and take the next.
--   prune     Remove what earlier revisions have and this one lacks.
--   tidy      Once the outcome is in status, clean up hooks and Jobs.
--   drift     After a success, compare the cluster with the revision from time to time.
--
-- When the Deployment is deleted, `teardown` removes the objects in reverse order, and then the revisions.
--
--   States      prepare, rollout (check, apply and prune), tidy, drift/, teardown
--   Reading     source (files to objects), pieces (of a long file), kustomize/ (a build in a Job), placeholders,
--               installed_values, annotations, hooks, draft (objects to an inventory), skipped_files,
--               preview (a draft that is not stored), rollback (an earlier revision in place of the release)
--   Storing     inventory (one object's entry), revisions (their format), catalog (their Secrets),
--               history (which revisions count)
--   Applying    phases (the order), apply, health/, job_log, ownership, handover (between Deployments),
--               fields (who owns them), differences, taken (those left to controllers), duplicates, replacement, rivals
--   Removing    removal, cascade (what a deletion would take along)
--   Pacing      budget (when to stop), walk (a cursor, and what goes side by side), recent (what need not be redone)
--
-- Each module loads on first use, so a site with no manifests spends no memory on them.
local kustomize = require("engines.manifests.kustomize")
local step = require("lib.step")
require("engines.manifests.health.scripts") -- now, so that a site's broken script fails `check`

---@type Engine
return {
  keeps_state = true,
  restores = true,
  watches = kustomize.watches,
  applies = function(spec)
    return spec.manifests ~= nil
  end,
  validate = function(spec)
    local failure = spec.manifests and step.failure_of(require("engines.manifests.source").path_in, spec)
    return failure and failure.message
  end,
  objects = step.public(function(rt, attempt)
    return require("engines.manifests.preview").objects(rt, attempt)
  end),
  advance = step.public(function(rt, attempt)
    return require(attempt.run and "engines.manifests.rollout" or "engines.manifests.prepare").advance(rt, attempt)
  end),
  diagnose = step.public(function(_, attempt)
    return require("engines.manifests.rollout").diagnose(attempt)
  end),
  -- Nothing runs between two calls of `advance`, and what has been applied stays.
  cancel = function() end,
  tidy = function(rt, attempt)
    return step.failure_of(require("engines.manifests.tidy").advance, rt, attempt)
  end,
  drift = step.public(function(rt, attempt)
    return require("engines.manifests.drift").check(rt, attempt)
  end),
  finalize = function(rt, attempt)
    return step.failure_of(require("engines.manifests.teardown").advance, rt, attempt)
  end,
}
