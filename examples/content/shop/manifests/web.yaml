# The order of files and documents does not matter: kinds decide it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: ${{replicas}}
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      serviceAccountName: shop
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
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: pages, mountPath: /pages}
      volumes:
        - {name: pages, configMap: {name: shop}}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports:
    - {port: 80, targetPort: 8080}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  index.html: |
    <h1>${greeting}</h1>
