-- The `watch` of a controller that has no kind of its own: one object that always exists.
return { apiVersion = "v1", kind = "Namespace", name = "kube-system", keep = {} }
