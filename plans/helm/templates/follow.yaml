{{- if .Values.follow }}
{{- $name := printf "%s-follow" .Release.Name }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
data:
  {{ $name }}.yaml: {{ toJson .Values.plan }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  # One process holds the plan's lock. In a rolling update the second pod would never get ready.
  replicas: 1
  strategy: {type: Recreate}
  progressDeadlineSeconds: 900
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ $name }}}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9187"
        # The plan is read at the start, so a new one needs a new pod.
        checksum/plan: {{ sha256sum .Values.plan | quote }}
    spec:
      {{- include "preheat.pod" (dict "name" $name "command" "follow" "option" "--listen=0.0.0.0:9187" "values" .Values) | nindent 6 }}
          ports: [{name: metrics, containerPort: 9187}]
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
{{- end }}
