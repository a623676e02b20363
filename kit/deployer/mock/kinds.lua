-- The kinds that a mock cluster starts with. A name with * is cluster-scoped.
local NAMES_BY_API_VERSION = {
  { "techzone.techzone.ibm.com/v1alpha1", "Deployment" }, -- first, so that it is what "Deployment" means
  {
    "v1",
    "ConfigMap Event LimitRange Namespace* Node* PersistentVolumeClaim Pod ResourceQuota Secret Service ServiceAccount",
  },
  { "apps/v1", "ControllerRevision DaemonSet Deployment StatefulSet" },
  { "batch/v1", "CronJob Job" },
  { "rbac.authorization.k8s.io/v1", "ClusterRole* ClusterRoleBinding* Role RoleBinding" },
  { "tekton.dev/v1", "Pipeline PipelineRun Task TaskRun" },
  { "tekton.dev/v1beta1", "StepAction" },
  { "console.openshift.io/v1", "ConsoleNotification*" },
  { "route.openshift.io/v1", "Route" },
}

local kinds = {}
for _, group in ipairs(NAMES_BY_API_VERSION) do
  for name, star in group[2]:gmatch("(%a+)(%*?)") do
    kinds[#kinds + 1] = { apiVersion = group[1], kind = name, namespaced = star == "" }
  end
end
return kinds
