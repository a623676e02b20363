-- The tower.ansible.com kinds. Until their CRDs are installed, nothing more of this folder is loaded.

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
