# Warms the cache, and then keeps it true from PostgreSQL's changes. Change the image and the plan,
# have an administrator run the SQL that `preheat follow plan.yaml --setup` prints, then:
#
#   kubectl create secret generic preheat \
#     --from-literal=redis-url=redis://... --from-literal=postgres-url=postgresql://...
#   kubectl apply -f deployment.yaml
#   kubectl rollout status deployment/preheat-follow
#
# The plan is read at the start: after a change, `kubectl rollout restart deployment/preheat-follow`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: preheat-follow
data:
  plan.yaml: |
    name: shop
    ttl: {base: 1h, jitter: 20%}
    follow:
      publication: preheat  # with no slot named, a deleted Deployment leaves none to hold WAL
    tiers:
      - name: bestsellers
        key: "product:{id}"
        hot_keys:
          query: SELECT id FROM products ORDER BY sold DESC LIMIT 100000
        query: SELECT id, name, price FROM products WHERE id = ANY($1)
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: preheat-follow
spec:
  # One process holds the plan's lock. In a rolling update the second pod would never get ready.
  replicas: 1
  strategy: {type: Recreate}
  progressDeadlineSeconds: 900  # must outlast the warm-up
  selector:
    matchLabels: {app.kubernetes.io/name: preheat-follow}
  template:
    metadata:
      labels: {app.kubernetes.io/name: preheat-follow}
      # Scrape the pod and not a Service, which would drop it just when it lags.
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9187"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: preheat
          image: preheat:2.0.0
          args:
            - follow
            - /plans/plan.yaml
            - --listen=0.0.0.0:9187
            - --log-format=json
            - --termination-log=/dev/termination-log
          env:
            - name: PREHEAT_REDIS_URL
              valueFrom: {secretKeyRef: {name: preheat, key: redis-url}}
            - name: PREHEAT_POSTGRES_URL
              valueFrom: {secretKeyRef: {name: preheat, key: postgres-url}}
            - {name: TMPDIR, value: /scratch}
          ports: [{name: metrics, containerPort: 9187}]
          # Ready once the cache is warm and the changes since then are applied.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          # An outage of Redis or PostgreSQL does not fail this, since a restart would not help.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          # preheat needs 24 MiB, and up to 30 MiB more for each million keys.
          resources:
            requests: {cpu: 250m, memory: 64Mi}
            limits: {cpu: "1", memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: plan, mountPath: /plans, readOnly: true}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: plan
          configMap: {name: preheat-follow}
        # On disk: with medium: Memory it would count against the memory limit.
        - name: scratch
          emptyDir: {sizeLimit: 1Gi}
