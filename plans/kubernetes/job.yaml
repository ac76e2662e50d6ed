# Warms the cache once. Change the image and the plan, then:
#
#   kubectl create secret generic preheat \
#     --from-literal=redis-url=redis://... --from-literal=postgres-url=postgresql://...
#   kubectl apply -f job.yaml
#
# A Job runs only once under one name: `kubectl delete job preheat` before the next apply.
apiVersion: v1
kind: ConfigMap
metadata:
  name: preheat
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
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 2700  # spans every try, where --deadline bounds one
  ttlSecondsAfterFinished: 86400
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
            - --deadline=10m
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
