# One playbook writes a ConfigMap. Once it has succeeded, a second one checks the result.
apiVersion: techzone.techzone.ibm.com/v1alpha1
kind: Deployment
metadata:
  name: hello
spec:
  repoName: hello
  release: v1.0.0
  parameters: parameters.yaml
  values:
    audience: TechZone
    pauseSeconds: 6
  ansible:
    ansiblePlaybook: install.yml
  postDeployment:
    repoName: hello
    release: v1.0.0
    parameters: parameters.yaml
    values:
      audience: TechZone
    ansible:
      ansiblePlaybook: verify.yml
