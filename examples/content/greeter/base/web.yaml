apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
spec:
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000 # on OpenShift, leave this to the cluster
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: web
          image: ${image}
          imagePullPolicy: IfNotPresent
          command: [python3, -m, http.server, "8080", --directory, /pages]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: pages, mountPath: /pages}
      volumes:
        - {name: pages, configMap: {name: pages}}
