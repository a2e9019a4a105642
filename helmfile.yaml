# The stack, for every place it runs. An environment's values switch releases on and off.

environments:
  embedded:  # KAI and KubeRay run as processes there, so it takes only our own charts
    values: [cluster/values/embedded.yaml]

---
helmDefaults:
  createNamespace: true
  historyMax: 5

releases:
  - name: devkit-base
    namespace: devkit-system
    chart: cluster/charts/devkit-base
    condition: base.enabled
    values: [cluster/values/devkit-base.yaml.gotmpl]

  - name: devkit-queues
    namespace: devkit-system
    chart: cluster/charts/devkit-queues
    condition: queues.enabled
    values: [cluster/values/devkit-queues.yaml.gotmpl]
