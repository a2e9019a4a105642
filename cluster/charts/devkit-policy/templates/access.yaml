{{- with .Values.access }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: devkit-queue-access
  labels:
    devkit.dev/queue-access: "true"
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
