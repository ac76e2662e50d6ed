{{/* What the hook's pod and follow's share. It ends inside the container, so the caller can add to that. */}}
{{- define "preheat.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
volumes:
  - {name: plan, configMap: {name: {{ .name }}}}
  - {name: scratch, emptyDir: {sizeLimit: 1Gi}}
containers:
  - name: preheat
    image: {{ quote .values.image }}
    args:
      - {{ .command }}
      - /plans/{{ .name }}.yaml
      - {{ .option }}
      - --log-format=json
      - --termination-log=/dev/termination-log
    env:
      - name: PREHEAT_REDIS_URL
        valueFrom: {secretKeyRef: {name: {{ quote .values.secret }}, key: redis-url}}
      - name: PREHEAT_POSTGRES_URL
        valueFrom: {secretKeyRef: {name: {{ quote .values.secret }}, key: postgres-url, optional: true}}
      - name: PREHEAT_PUSH_URL
        valueFrom: {secretKeyRef: {name: {{ quote .values.secret }}, key: push-url, optional: true}}
      - {name: TMPDIR, value: /scratch}
    terminationMessagePolicy: FallbackToLogsOnError
    resources: {{ toJson .values.resources }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts:
      - {name: plan, mountPath: /plans, readOnly: true}
      - {name: scratch, mountPath: /scratch}
{{- end }}
