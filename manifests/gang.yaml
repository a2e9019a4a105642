# Two pods that start together or not at all. With three, on a cluster of 2 GPUs, none would start.
#   devkit kubectl apply -f manifests/gang.yaml
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata:
  name: gang
spec:
  queue: team-a  # its quota is 1 GPU, so it borrows the other
  minMember: 2
  priorityClassName: train
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata:
      name: gang-0
      annotations: {pod-group-name: gang}
    spec: &member
      schedulerName: kai-scheduler
      # runtimeClassName: nvidia  # on nvkind
      terminationGracePeriodSeconds: 0
      containers:
        - name: idle
          image: localhost/devkit-workload:1
          command: [sleep, "3600"]
          resources:
            limits: {nvidia.com/gpu: 1}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: gang-1
      annotations: {pod-group-name: gang}
    spec: *member
