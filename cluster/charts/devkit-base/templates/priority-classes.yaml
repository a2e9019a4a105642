{{- if .Values.priorityClasses }}
{{- /* KAI may evict work whose priority is below 100. */}}
{{- range $name, $value := dict "train" 50 "build-preemptible" 75 "build" 100 "inference" 125 }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/resource-policy: keep  # jobs name them
value: {{ $value }}
{{- end }}
{{- end }}
