# So that `images:` in an overlay reaches the runner image too.
images:
  - {kind: ConfigMap, path: data/ansibleRunnerImage}
