# Objects with no fault, for tests to break one value at a time.
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: org}
spec:
  reclaimMinRuntime: 15m
  resources:
    gpu: {quota: 4, limit: 8, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: team}
spec:
  parentQueue: org
  priority: 100
  resources:
    gpu: {quota: 2, limit: -1, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sft
  labels: {kai.scheduler/queue: team}
spec:
  entrypoint: python sft.py
  entrypointNumGpus: 1
  submissionMode: SidecarMode
  shutdownAfterJobFinishes: true
  backoffLimit: 10
  runtimeEnvYAML: |
    env_vars: {RATE: "2e-5"}
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", object-store-memory: "200000000"}
      template:
        spec:
          schedulerName: kai-scheduler
          containers:
            - name: ray
              image: ray
              resources: {requests: {cpu: 500m}, limits: {memory: 2Gi}}
    workerGroupSpecs:
      - groupName: workers
        replicas: 3
        minReplicas: 3
        maxReplicas: 3
        template:
          spec:
            schedulerName: kai-scheduler
            containers:
              - name: ray
                image: ray
                env: [{name: RATE, value: "2e-5"}]
                resources: {requests: {cpu: 2}, limits: {memory: 32Gi, nvidia.com/gpu: 1}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: eval
  labels: {kai.scheduler/queue: team}
  annotations: {kai.scheduler/batch-min-member: "2"}
spec:
  parallelism: 2
  template:
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      containers:
        - name: main
          image: torch
          resources: {limits: {nvidia.com/gpu: 2}}
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes: [{name: shm, emptyDir: {medium: Memory}}]
---
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata: {name: pair}
spec: {queue: team, minMember: 4, priorityClassName: train}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 500
