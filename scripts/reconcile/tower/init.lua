-- The tower.ansible.com kinds: each resource describes something in an AWX, and one reconciler serves them all.
--
-- A resource is in one of four states, which its Ready condition shows:
--
--   in sync   AWX is as the spec says. It is compared again every resync period.
--   waiting   for a Secret, an object that it names or a project's sync. The resource that provides that wakes it.
--   failed    the spec is invalid, AWX refused it, or an older resource disagrees. It is retried, ever more slowly.
--   deleting  its finalizer stays until its object is gone, or is to be left in AWX.
--
-- Guarantees: only fields that differ are written. A resource deletes only what it created, unless annotated otherwise,
-- and never sends a DELETE that would cascade to anything else. A value from a Secret never reaches status, nor a field
-- that AWX would show.
--
-- Read controllers.lua, then handlers/object.lua and objects.lua. The rest, by subject:
--
--   one reconcile    context (what it knows), status (how it ends), deletion, anchor (detects --cascade=orphan)
--   the spec         kinds/ (every kind's fields), config, values, templates, secrets
--   AWX's objects    references, identity (which object is meant), diff, links, cascade, steps/ (what follows a write)
--   other resources  resources (the index), conflicts (two that describe one object), strict (objects that none does)
--   special kinds    handlers/role with grants, handlers/settings, handlers/license
--
-- Until the CRDs are installed, none of those files is loaded.

---@type ControllerGroup
return {
  name = "tower",
  watch = {
    apiVersion = "apiextensions.k8s.io/v1",
    kind = "CustomResourceDefinition",
    name = "organizations.tower.ansible.com",
    labelSelector = "app.kubernetes.io/part-of=itz-deployer", -- the old operator's CRDs are left to it
    keep = {},
    optional = true,
    renew = 300,
  },
  members = function()
    return require("reconcile.tower.controllers")
  end,
}
