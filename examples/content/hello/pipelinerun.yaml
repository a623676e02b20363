apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  generateName: hello-
spec:
  pipelineRef: {name: hello}
  timeouts: {pipeline: 10m}
