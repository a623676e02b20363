apiVersion: apps/v1
kind: Deployment
metadata:
  name: itz-deployer
  labels: {app.kubernetes.io/name: itz-deployer}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: itz-deployer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: itz-deployer}
    spec:
      serviceAccountName: itz-deployer
      enableServiceLinks: false
      # No user id: OpenShift assigns one, and elsewhere the image's serves.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: itz-deployer}
      containers:
        - name: operator
          image: itz-deployer:0.1.0
          imagePullPolicy: IfNotPresent
          args:
            - --leader-elect
            - --metrics-bind-address=:8443
            - --zap-encoder=json
          ports:
            - {name: probes, containerPort: 8081}
            - {name: metrics, containerPort: 8443}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: git-cache, mountPath: /tmp}
      volumes:
        # The cache trims itself to 1 GiB, and fetches under way come on top of that.
        - name: git-cache
          emptyDir: {sizeLimit: 4Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: itz-deployer
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: itz-deployer}
---
apiVersion: v1
kind: Service
metadata:
  name: itz-deployer-metrics
  labels: {app.kubernetes.io/name: itz-deployer}
spec:
  selector: {app.kubernetes.io/name: itz-deployer}
  ports:
    - {name: https, port: 8443, targetPort: metrics}
