# Runs pipeline.yaml and pipelinerun.yaml. It needs Tekton Pipelines, and a Secret:
#   kubectl create secret generic entitlement --from-file=key=FILE
# Whoever may read the PipelineRun can read that key in its params.
apiVersion: techzone.techzone.ibm.com/v1alpha1
kind: Deployment
metadata:
  name: hello-tekton
spec:
  repoName: hello
  release: v1.0.0
  parameters: parameters.yaml
  values:
    audience: TechZone
    image: registry.example.com/ansible-runner:1 # any image with sh
  valuesFrom:
    - name: ENTITLEMENT_KEY # every step gets this variable
      secretKeyRef: {name: entitlement, key: key}
