{{- /* Each file in rules/ becomes one policy, in the form that the engine takes. */}}
{{- $kyverno := eq .Values.engine "kyverno" }}
{{- $actions := ternary (list "Deny") (list "Audit" "Warn") .Values.enforce }}
{{- $marked := dict "devkit.dev/queue-access" "true" }}
{{- range $path, $_ := .Files.Glob "rules/*.yaml" }}
{{- $name := printf "devkit-%s" (base $path | trimSuffix ".yaml") }}
{{- $rule := tpl ($.Files.Get $path) $ | fromYaml }}
---
{{- if $kyverno }}
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
{{- else }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec:
  policyName: {{ $name }}
  validationActions: {{ toJson $actions }}
  {{- if $rule.readsAccessLists }}
  paramRef:
    namespace: {{ $.Release.Namespace }}
    selector: {matchLabels: {{ toJson $marked }}}
    parameterNotFoundAction: Allow
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{- end }}
metadata:
  name: {{ $name }}
spec:
  {{- if $kyverno }}
  validationActions: {{ toJson $actions }}
  evaluation:
    background: {enabled: false}  # a scan has no user to judge
  {{- else if $rule.readsAccessLists }}
  paramKind: {apiVersion: v1, kind: ConfigMap}
  {{- end }}
  failurePolicy: {{ ternary "Fail" "Ignore" $.Values.enforce }}
  matchConstraints:
    resourceRules:
      {{- range $group, $resources := $rule.resources }}
      - apiGroups: [{{ quote $group }}]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: {{ toJson $resources }}
      {{- end }}
  matchConditions:
    - name: not-a-controller
      expression: |-
        !(request.userInfo.username in {{ concat $.Values.controllers $.Values.extraControllers | toJson }})
    {{- with $rule.matchConditions }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- if $rule.readsAccessLists }}
  variables:
    - name: lists
      expression: |-
        {{- if $kyverno }}
        dyn(resource.List('v1', 'configmaps', '{{ $.Release.Namespace }}', {{ toJson $marked }}))
          .items.map(found, found.?data.orValue({}))
        {{- else }}
        [dyn(params).?data.orValue({})]
        {{- end }}
    {{- toYaml $rule.variables | nindent 4 }}
  {{- end }}
  validations:
    {{- toYaml $rule.validations | nindent 4 }}
{{- end }}
