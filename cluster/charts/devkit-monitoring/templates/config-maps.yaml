apiVersion: v1
kind: ConfigMap
metadata:
  name: devkit-dashboard
  labels: {{ toJson .Values.dashboardLabels }}
data:
  devkit.json: {{ .Files.Get "files/dashboard.yaml" | fromYaml | toJson | quote }}
{{- with .Values.prometheus }}
{{- if not (regexMatch `^https?://[-a-z0-9]+\.[-a-z0-9]+(\.svc[-.a-z0-9]*)?:[0-9]+(/[-\w./]*)?$` .) }}
  {{- fail "write `prometheus` as http://SERVICE.NAMESPACE:PORT" }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: devkit-prometheus
data:
  address: {{ quote . }}
{{- end }}
