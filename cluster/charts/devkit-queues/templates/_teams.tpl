{{- /* The default tree, for this many GPUs. */}}
{{- define "teams" }}
{{- $half := divf . 2 }}
{{- range $name, $quota := dict "org" . "team-a" $half "team-b" $half }}
- metadata:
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
{{- end }}
