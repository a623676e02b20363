-- The operator's own kind.
return { apiVersion = "techzone.techzone.ibm.com/v1alpha1", kind = "Deployment" }
