# Each pod holds one GPU in the queue that it is named after.
apiVersion: v1
kind: Pod
metadata:
  name: team-a
  labels: {kai.scheduler/queue: team-a}
spec:
  schedulerName: kai-scheduler
  terminationGracePeriodSeconds: 0
  containers:
    - name: idle
      image: localhost/devkit-workload:1
      command: [sleep, "3600"]
      resources: {limits: {nvidia.com/gpu: 1}}
---
apiVersion: v1
kind: Pod
metadata:
  name: team-b
  labels: {kai.scheduler/queue: team-b}
spec:
  schedulerName: kai-scheduler
  terminationGracePeriodSeconds: 0
  containers:
    - name: idle
      image: localhost/devkit-workload:1
      command: [sleep, "3600"]
      resources: {limits: {nvidia.com/gpu: 1}}
