apiVersion: kai.scheduler/v1alpha1
kind: Topology
metadata:
  name: devkit
spec:
  levels:  # widest first
    - nodeLabel: nvidia.com/gpu.clique  # a rack: the nodes that share one NVLink domain
    - nodeLabel: kubernetes.io/hostname
