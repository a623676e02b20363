local API = "operators.coreos.com/v1alpha1"

return {
  CATALOG = { apiVersion = API, kind = "CatalogSource" },
  CSV = { apiVersion = API, kind = "ClusterServiceVersion" },
  GROUP = { apiVersion = "operators.coreos.com/v1", kind = "OperatorGroup" },
  PACKAGE = { apiVersion = "packages.operators.coreos.com/v1", kind = "PackageManifest" },
  PLAN = { apiVersion = API, kind = "InstallPlan" },
  SUBSCRIPTION = { apiVersion = API, kind = "Subscription" },
}
