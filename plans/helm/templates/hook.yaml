{{- $plan := required "give the plan with --set-file plan=plan.yaml" .Values.plan }}
{{- if .Values.hook }}
{{- $name := printf "%s-warm-up" .Release.Name }}
{{- /* follow holds the lock of the plan's name through an upgrade. With none, the hook's plan is named for its file. */}}
{{- if .Values.follow }}
{{- $plan = regexReplaceAll "(?m)^name:.*" $plan "" }}
{{- if (fromYaml $plan).name }}{{ fail "with both hook and follow, the plan's name: must begin a line of its own" }}{{ end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "9"
    helm.sh/hook-delete-policy: before-hook-creation
data:
  {{ $name }}.yaml: {{ toJson $plan }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "10"
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 1
  activeDeadlineSeconds: {{ mul .Values.deadlineSeconds 2 | add 40 }}
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      # An outage (4), a held lock (5) and a signal are retried.
      - action: FailJob
        onExitCodes: {containerName: preheat, operator: In, values: [1, 2, 3]}
  template:
    spec:
      restartPolicy: Never
      {{- $deadline := printf "--deadline=%ds" (int .Values.deadlineSeconds) }}
      {{- include "preheat.pod" (dict "name" $name "command" "run" "option" $deadline "values" .Values) | nindent 6 }}
{{- end }}
