apiVersion: v2
name: itz-deployer
description: A Kubernetes operator that runs a release of a Git repository once, under a policy written in Lua
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
keywords: [operator, tekton, ansible, awx, lua]
annotations:
  artifacthub.io/license: Apache-2.0
  artifacthub.io/operator: "true"
