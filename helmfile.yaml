# The stack, for every place it runs. `devkit up` and `devkit apply` run this file, and so can you:
#
#   helmfile -e prod --kube-context NAME [--state-values-file yours.yaml] sync
#
# Each release has a `key` in the state values. cluster/values/defaults.yaml says what goes under it.

environments:
  embedded:
    values: [cluster/pins.yaml, cluster/values/defaults.yaml, cluster/values/embedded.yaml]
  kind:
    values: [cluster/pins.yaml, cluster/values/defaults.yaml, cluster/values/kind.yaml]
  prod:
    values: [cluster/pins.yaml, cluster/values/defaults.yaml, cluster/values/prod.yaml]

---
bases: [cluster/values/sources.yaml.gotmpl]  # the repositories, and a template with each upstream chart

helmDefaults:
  createNamespace: true
  forceConflicts: true  # what is written here wins over a `kubectl edit`
  historyMax: 5
  syncReleaseLabels: true
  timeout: 900

templates:
  common:
    labels:
      # Tells our releases from others of the same name. Every command renders it, so it runs the guards.
      installer: '{{ tpl (readFile "cluster/values/guards.gotmpl") . }}devkit'
    values:
      - cluster/values/releases/{{ .Release.Name }}.yaml.gotmpl
      - cluster/values/overrides.yaml.gotmpl
    disableValidationOnInstall: true  # `helmfile apply` diffs before the CRDs exist

  upstream:
    inherit: [template: common]
    wait: true
    trackMode: helm-legacy  # Helm 4 would also wait for custom resources that only a later hook makes ready

  ours:
    inherit: [template: common]
    namespace: devkit-system
    chart: cluster/charts/{{ .Release.Name }}

releases:
  - name: gpu-operator
    namespace: gpu-operator
    inherit: [template: upstream, template: gpuOperator]
    labels: {key: gpuOperator}
    condition: gpuOperator.enabled
    version: '{{ .Values.charts | get "gpu-operator" }}'
    disableOpenAPIValidation: true  # a hook upgrades its CRDs, after Helm would have validated

  - name: nvidia-device-plugin
    namespace: nvidia-device-plugin
    inherit: [template: upstream, template: devicePlugin]
    labels: {key: devicePlugin}
    condition: devicePlugin.enabled
    version: '{{ readFile "cluster/tools/device-plugin.mod" | regexFind `/k8s-device-plugin v\S+` | splitList " v" | last }}'

  - name: kai-scheduler
    namespace: kai-scheduler
    inherit: [template: upstream, template: kai]
    labels: {key: kai}
    condition: kai.enabled
    version: '{{ readFile "cluster/tools/go.mod" | regexFind `/KAI-scheduler v\S+` | splitList " " | last }}'
    hooks:  # Helm installs only KAI's operator, which then starts the scheduler and the webhooks
      - events: [postsync]
        command: kubectl
        args:
          - --context={{ .Release.KubeContext }}
          - wait
          - configs.kai.scheduler/kai-config
          - --for=condition=Ready
          - --timeout=15m

  - name: kuberay-operator
    namespace: kuberay-system
    inherit: [template: upstream, template: kuberay]
    labels: {key: kuberay}
    condition: kuberay.enabled
    version: '{{ readFile "cluster/tools/go.mod" | regexFind `/ray-operator v\S+` | splitList " v" | last }}'

  - name: kyverno
    namespace: kyverno
    inherit: [template: upstream, template: kyverno]
    labels: {key: kyverno}
    condition: kyverno.enabled
    version: '{{ .Values.charts.kyverno }}'

  - name: kube-prometheus-stack
    namespace: monitoring
    inherit: [template: upstream, template: prometheus]
    labels: {key: prometheus}
    condition: prometheus.enabled
    version: '{{ .Values.charts | get "kube-prometheus-stack" }}'

  - name: dynamo-platform
    namespace: dynamo-system
    inherit: [template: upstream, template: dynamo]
    labels: {key: dynamo}
    condition: dynamo.enabled
    version: '{{ .Values.charts | get "dynamo-platform" }}'

  - name: devkit-base
    inherit: [template: ours]
    labels: {key: base}
    condition: base.enabled
    needs: [kai-scheduler/kai-scheduler]

  - name: devkit-queues
    inherit: [template: ours]
    labels: {key: queues}
    condition: queues.enabled
    needs: [kai-scheduler/kai-scheduler]

  - name: devkit-policy
    inherit: [template: ours]
    labels: {key: policy}
    condition: policy.enabled
    needs: [kyverno/kyverno]

  - name: devkit-monitoring
    inherit: [template: ours]
    labels: {key: monitoring}
    condition: monitoring.enabled
    needs: [monitoring/kube-prometheus-stack]
