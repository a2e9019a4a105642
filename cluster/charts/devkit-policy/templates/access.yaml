{{- with .Values.access }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: devkit-queue-access
  labels:
    devkit.dev/queue-access: "true"
  {{- if not $.Values.enforce }}
  annotations:
    devkit.dev/audit-only: "true"  # for `devkit plan`, whose user may not read the rules
  {{- end }}
data:
  {{- range $queue, $allowed := . }}
  {{ quote $queue }}: |
    {{- range $allowed.users }}
    user:{{ . }}
    {{- end }}
    {{- range $allowed.groups }}
    group:{{ . }}
    {{- end }}
  {{- end }}
{{- end }}
