-- The controllers that the operator runs.
local hooks = require("services.hooks")
local tables = require("lib.tables")

return tables.concat({
  require("reconcile.deployment"),
  require("reconcile.capacity"),
  require("reconcile.deployment.limits"),
  require("reconcile.summary"),
  require("reconcile.settings"),
  require("reconcile.snapshots"),
  require("reconcile.tower"),
}, require("reconcile.bootstrap"), hooks.controllers)
