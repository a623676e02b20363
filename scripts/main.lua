-- The controllers that the operator runs.
return {
  require("reconcile.deployment"),
  require("reconcile.bootstrap.run_access"),
}
