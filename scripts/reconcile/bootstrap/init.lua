-- The bootstrap keeps in place what runs need from the cluster. Each component is a controller, and is in one of three
-- states, which a gauge and an Event report: Ready (in place, or off), Waiting or Failed.
--
-- It writes only what differs, deletes only what it created, and grants or deletes nothing on the strength of a setting
-- that it cannot read. An object that fails does not hold up the others.
--
--   sync.lua          makes a controller of a component, and turns its failures into that state
--   objects.lua       applies and deletes one object
--   run_access.lua    the `pipeline` account and the Git token in each namespace
--   role_binding.lua  that account's ClusterRoleBinding
--   argocd.lua        the shared Tasks through Argo CD; argocd_instance.lua has the instance
--   tasks.lua         the shared Tasks without Argo CD
--   manifests.lua     the objects that ship with the policy; shipped.lua reads their files

---@type Controller[]
return {
  (require("reconcile.bootstrap.run_access")),
  (require("reconcile.bootstrap.role_binding")),
  (require("reconcile.bootstrap.argocd")),
  (require("reconcile.bootstrap.tasks")),
  (require("reconcile.bootstrap.manifests")),
}
