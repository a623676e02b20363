images:
  # Whole references, with a tag or a digest.
  operator: itz-deployer:0.1.0
  runner: itz-deployer-runner:0.1.0
  # These two are for the operator's image. A run pulls with the Secrets of its own service account.
  pullPolicy: IfNotPresent
  pullSecrets: []

namespace:
  # Where the operator runs and keeps its state. By default, the release's namespace.
  name: ""
  # Create that namespace, under the `restricted` profile. It must differ from the release's, and stays at uninstall.
  create: false

# The operator's settings, such as gitBaseURL. They go into the ConfigMap itz-deployer-defaults.
# The chart never touches itz-deployer-config, which wins key by key.
settings: {}

# The site's policy, as text by file name: site.lua, engines/mine.lua. The files of a folder `policy` in the chart are
# added. With neither, the ConfigMap itz-deployer-policies is yours to manage.
policy: {}

crds:
  # The Deployment kind. It is upgraded with the chart, and stays at uninstall.
  enabled: true

tower:
  # The tower.ansible.com kinds, which configure AWX, and the rights to them. The kinds stay at uninstall.
  enabled: false

monitoring:
  # A ServiceMonitor, alerts and a Grafana dashboard. It needs the Prometheus operator.
  enabled: false
  # For the ServiceMonitor and the PrometheusRule, if your Prometheus selects them by label.
  labels: {}

networkPolicy:
  # In: metrics, from OpenShift's monitoring and namespaces labelled metrics=enabled. Out: DNS, 443, 6443 and 2040.
  enabled: false
  # More rules, such as one for a proxy, or for Git or AWX on another port.
  extraIngress: []
  extraEgress: []

techzone:
  # OpenShift as TechZone runs it. WHOEVER MAY CREATE A DEPLOYMENT OR A POD IN `default` BECOMES AN ADMINISTRATOR OF THE
  # CLUSTER, and playbooks run as root in privileged containers. It needs the namespace openshift-gitops.
  enabled: false

replicas: 2
# Flags, such as --watch-namespaces=team-*
extraArgs: []
# As in a container, for HTTPS_PROXY and the like.
env: []
# Merged over requests of 10m and 64Mi, and limits of 1 and 512Mi.
resources: {}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
