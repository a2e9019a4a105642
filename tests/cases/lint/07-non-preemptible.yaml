apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: lab
spec:
  resources:
    cpu:
      quota: -1
      limit: -1
      overQuotaWeight: 1
    memory:
      quota: -1
      limit: -1
      overQuotaWeight: 1
    gpu:
      quota: 4
      limit: 4
      overQuotaWeight: 1
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: vision
spec:
  parentQueue: lab
  resources:
    cpu:
      quota: -1
      limit: -1
      overQuotaWeight: 1
    memory:
      quota: -1
      limit: -1
      overQuotaWeight: 1
    gpu:
      quota: 2
      limit: 4
      overQuotaWeight: 1
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: speech
spec:
  parentQueue: lab
  resources:
    cpu:
      quota: -1
      limit: -1
      overQuotaWeight: 1
    memory:
      quota: -1
      limit: -1
      overQuotaWeight: 1
    gpu:
      quota: 2
      limit: 4
      overQuotaWeight: 1
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sft-captions
  namespace: default
  labels:
    kai.scheduler/queue: vision
    priorityClassName: build
spec:
  entrypoint: python /workspace/sft.py
  submissionMode: HTTPMode
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.54.0
    headGroupSpec:
      rayStartParams:
        num-cpus: '0'
      template:
        spec:
          schedulerName: kai-scheduler
          containers:
            - name: ray-head
              image: rayproject/ray:2.54.0-py312-gpu
              resources:
                requests:
                  cpu: '2'
                  memory: 8Gi
                limits:
                  cpu: '2'
                  memory: 8Gi
    workerGroupSpecs:
      - groupName: trainers
        replicas: 3
        minReplicas: 3
        maxReplicas: 3
        rayStartParams: {}
        template:
          spec:
            schedulerName: kai-scheduler
            runtimeClassName: nvidia
            containers:
              - name: ray-worker
                image: rayproject/ray:2.54.0-py312-gpu
                resources:
                  requests:
                    cpu: '2'
                    memory: 16Gi
                    nvidia.com/gpu: 1
                  limits:
                    cpu: '2'
                    memory: 16Gi
                    nvidia.com/gpu: 1
