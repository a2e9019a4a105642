# More objects with no fault, for the queues of sound.yaml.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: ddp
  labels: {kai.scheduler/queue: team}
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          schedulerName: kai-scheduler
          containers: [{name: pytorch, image: torch, resources: {limits: {nvidia.com/gpu: 1}}}]
    Worker:
      replicas: 2
      template:
        spec:
          schedulerName: kai-scheduler
          containers: [{name: pytorch, image: torch, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: set
  labels: {kai.scheduler/queue: team}
spec:
  replicatedJobs:
    - name: leader
      template:
        spec:
          template:
            spec:
              schedulerName: kai-scheduler
              containers: [{name: main, image: torch}]
    - name: ranks
      replicas: 3
      template:
        spec:
          parallelism: 1
          template:
            spec:
              schedulerName: kai-scheduler
              containers: [{name: main, image: torch, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 2
  selector: {matchLabels: {app: api}}
  template:
    metadata:
      labels: {app: api, kai.scheduler/queue: team}
    spec:
      schedulerName: kai-scheduler
      containers: [{name: main, image: vllm, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: serve
  labels: {kai.scheduler/queue: team}
spec:
  rayClusterConfig:
    headGroupSpec:
      template:
        spec:
          schedulerName: kai-scheduler
          containers: [{name: ray, image: ray}]
    workerGroupSpecs:
      - groupName: replicas
        replicas: 2
        template:
          spec:
            schedulerName: kai-scheduler
            containers: [{name: ray, image: ray, resources: {limits: {nvidia.com/gpu: 1}}}]
