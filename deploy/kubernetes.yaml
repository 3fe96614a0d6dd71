# Replicas of the server that scale on their queues. It passes the API's schemas, and has not been applied to a cluster.
#
#     kubectl create secret generic sayso --from-literal api-key=... --from-literal metrics-key=...
#     kubectl apply -f deploy/kubernetes.yaml
#
# Build the Dockerfile, push the image, and name it below. Scaling needs Prometheus to scrape /metrics with metrics-key
# as its bearer token, and prometheus-adapter to serve sayso_requests_queued as a metric of the pods.

apiVersion: apps/v1
kind: Deployment
metadata:
  name: sayso
spec:
  selector:
    matchLabels: { app: sayso }
  template:
    metadata:
      labels: { app: sayso }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 140 # the pause before SIGTERM, and --drain-seconds
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: sayso
          image: registry.example.com/sayso:latest
          # Each new pod downloads its models, so name those that you need. For GPUs, add --device cuda, and
          # nvidia.com/gpu to the limits.
          args: [serve, --model, parakeet, --engines, "2", --max-active, "8", --log-format, json]
          env:
            - name: TRANSCRIBE_API_KEY
              valueFrom:
                secretKeyRef: { name: sayso, key: api-key }
            - name: TRANSCRIBE_METRICS_KEY
              valueFrom:
                secretKeyRef: { name: sayso, key: metrics-key }
          ports:
            - { name: http, containerPort: 8000 }
          # The threads and the memory budget follow these limits.
          resources:
            limits: { cpu: "4", memory: 6Gi }
          startupProbe: # half an hour for the downloads
            httpGet: { path: /health, port: http }
            periodSeconds: 5
            failureThreshold: 360
          readinessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop: # SIGTERM closes the port at once, and the service takes a moment to forget the pod
              exec: { command: [sleep, "10"] }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: cache, mountPath: /home/sayso/.cache }
            - { name: uploads, mountPath: /tmp }
      volumes:
        - { name: cache, emptyDir: {} }
        - { name: uploads, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: sayso
  labels: { app: sayso }
spec:
  selector: { app: sayso }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: sayso
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: sayso }
  minReplicas: 1
  maxReplicas: 8
  # The larger demand wins. The queue is empty whenever there are enough pods, so alone it would shed busy ones.
  metrics:
    - type: Pods
      pods:
        metric: { name: sayso_requests_queued }
        target: { type: AverageValue, averageValue: "4" }
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 80 }
  behavior:
    scaleDown: { stabilizationWindowSeconds: 600 } # a new pod takes minutes to be ready
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sayso
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: sayso }
