# The Helm repositories that the charts in defaults.yaml name.
gpu-operator: https://helm.ngc.nvidia.com/nvidia
device-plugin: https://nvidia.github.io/k8s-device-plugin
dynamo: https://helm.ngc.nvidia.com/nvidia/ai-dynamo
kuberay: https://ray-project.github.io/kuberay-helm
kyverno: https://kyverno.github.io/kyverno
