{{- $queues := list }}
{{- if .Values.tree }}
  {{- $queues = mustFromJson .Values.tree }}
{{- else if not (kindIs "invalid" .Values.gpus) }}
  {{- $queues = include "teams" .Values.gpus | fromYamlArray }}
{{- end }}

{{- /* Helm would delete a queue that holds work, so it may delete none. `devkit apply --prune` does. */}}
{{- $common := dict "apiVersion" "scheduling.run.ai/v2" "kind" "Queue" }}
{{- $_ := set $common "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- range $queues }}
---
{{ mergeOverwrite . (deepCopy $common) | toYaml }}
{{- end }}
