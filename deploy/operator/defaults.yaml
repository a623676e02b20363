# The settings that come with the installation. A site's own go into itz-deployer-config, which wins key by key
# and which nothing here creates or overwrites.
apiVersion: v1
kind: ConfigMap
metadata:
  name: itz-deployer-defaults
data:
  ansibleRunnerImage: itz-deployer-runner:0.1.0
