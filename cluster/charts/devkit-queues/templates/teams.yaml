{{- $half := divf .Values.gpus 2 }}
{{- range $name, $quota := dict "org" .Values.gpus "team-a" $half "team-b" $half }}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: {{ $name }}
spec:
  {{- if ne $name "org" }}
  parentQueue: org
  {{- end }}
  resources:  # KAI reads a resource that is left out as forbidden
    gpu: {quota: {{ $quota }}, limit: -1, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
{{- end }}
