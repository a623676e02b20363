# The kubelet's probes come from the node, which no NetworkPolicy blocks.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: itz-deployer
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: itz-deployer}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: metrics}]
      from:
        - namespaceSelector:
            matchLabels: {metrics: enabled}
        - namespaceSelector:
            matchLabels: {network.openshift.io/policy-group: monitoring}
  egress:
    # DNS. OpenShift's pods listen on 5353.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 5353, protocol: UDP}
        - {port: 5353, protocol: TCP}
    # The API server, Git and IBM Cloud. A proxy or another port needs a rule of its own.
    # A rule sees the port behind the Service `kubernetes`, which on IBM Cloud is 2040.
    - ports: [{port: 443}, {port: 6443}, {port: 2040}]
