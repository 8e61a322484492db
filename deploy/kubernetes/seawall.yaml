# Set the image, the origin and Redis, then:
#   kubectl create secret generic seawall --from-literal=token="$(openssl rand -hex 24)"
#   kubectl apply -f deploy/kubernetes/seawall.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: seawall
data:
  # Running pods reload this when it changes.
  proxy.toml: |
    [server]
    # Traffic keeps arriving until every proxy in the cluster has heard that the pod is going.
    shutdown_delay = "5s"

    [origin]
    url = "http://api:3000"

    [redis]
    url = "redis://redis:6379"

    [memory]
    size = "256MiB"

    [admin]
    listen = "0.0.0.0:8081"
    token = "${SEAWALL_TOKEN}"

    [log]
    format = "json"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: seawall
spec:
  replicas: 3
  selector:
    matchLabels: { app.kubernetes.io/name: seawall }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: seawall }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8081"
    spec:
      automountServiceAccountToken: false
      # server.shutdown_delay, then server.shutdown_grace, then time to hand over to Redis.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: seawall }
      containers:
        - name: seawall
          image: seawall:0.1.0
          args: [--config, /etc/seawall/proxy.toml]
          env:
            - name: SEAWALL_TOKEN
              valueFrom:
                secretKeyRef: { name: seawall, key: token }
            # Without a CPU limit, the default would be a worker for each of the host's cores.
            - name: SEAWALL_SERVER_WORKERS
              valueFrom:
                resourceFieldRef: { resource: requests.cpu }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 8081 }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 3
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 768Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            # A subPath mount would never see a change.
            - { name: config, mountPath: /etc/seawall, readOnly: true }
      volumes:
        - name: config
          configMap: { name: seawall }
---
apiVersion: v1
kind: Service
metadata:
  name: seawall
spec:
  selector: { app.kubernetes.io/name: seawall }
  ports:
    - { name: http, port: 80, targetPort: http }
---
# Apart from the service above, so that exposing the proxy does not expose this.
apiVersion: v1
kind: Service
metadata:
  name: seawall-admin
spec:
  selector: { app.kubernetes.io/name: seawall }
  ports:
    - { name: admin, port: 8081, targetPort: admin }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: seawall
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: seawall }
