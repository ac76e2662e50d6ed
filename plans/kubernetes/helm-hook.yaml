# Warms the cache before Helm installs or upgrades a release; a failure stops the release.
# Copy it into the chart's templates/, and change the image and the plan.
#
# Hooks run before the chart's ordinary resources are created or updated. So the plan is a hook
# too, with a lower weight, and the Secret and both servers must exist beforehand:
#
#   kubectl create secret generic preheat \
#     --from-literal=redis-url=redis://... --from-literal=postgres-url=postgresql://...
#
# Give a schema migration's hook a weight below 10, so that it runs first.
apiVersion: v1
kind: ConfigMap
metadata:
  name: preheat
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "9"
    helm.sh/hook-delete-policy: before-hook-creation
data:
  plan.yaml: |
    name: shop
    ttl: {base: 1h, jitter: 20%}
    rollout: [10%, 50%, 100%]
    tiers:
      - name: bestsellers
        key: "product:{id}"
        hot_keys:
          query: SELECT id FROM products ORDER BY sold DESC LIMIT 100000
        query: SELECT id, name, price FROM products WHERE id = ANY($1)
---
apiVersion: batch/v1
kind: Job
metadata:
  name: preheat
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "10"
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 1
  activeDeadlineSeconds: 280  # inside Helm's default --timeout of 5m; raise them together
  podFailurePolicy:
    rules:
      # A drained or preempted pod is replaced, and uses up no retry.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      # 1 failed for good, 2 wrong plan, 3 a gate said no. An outage (4), a held lock (5) and
      # a signal are retried.
      - action: FailJob
        onExitCodes: {containerName: preheat, operator: In, values: [1, 2, 3]}
  template:
    spec:
      restartPolicy: Never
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
            - run
            - /plans/plan.yaml
            - --deadline=2m
            - --log-format=json
            - --termination-log=/dev/termination-log
          env:
            - name: PREHEAT_REDIS_URL
              valueFrom: {secretKeyRef: {name: preheat, key: redis-url}}
            - name: PREHEAT_POSTGRES_URL
              valueFrom: {secretKeyRef: {name: preheat, key: postgres-url}}
            # If the Secret has a push-url, that Pushgateway gets the metrics.
            - name: PREHEAT_PUSH_URL
              valueFrom: {secretKeyRef: {name: preheat, key: push-url, optional: true}}
            - {name: TMPDIR, value: /scratch}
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
          configMap: {name: preheat}
        # On disk: with medium: Memory it would count against the memory limit.
        - name: scratch
          emptyDir: {sizeLimit: 1Gi}
