# GRPO of a small model on one GPU, with its rewards worked out in process.
#   devkit kubectl apply -f manifests/grpo.yaml
# or, for a run folder and a verdict:
#   devkit submit -f manifests/grpo.yaml --expect 'validation/reward >= 0.8'
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: grpo
  labels:
    kai.scheduler/queue: team-b
spec:
  entrypoint: >-  # the sidecar submits only once, so it waits for Ray's job agent
    python -m devkit.pod.workloads.grpo
    $(until true 2>/dev/null </dev/tcp/localhost/52365; do sleep 0.2; done)
  entrypointNumGpus: 1  # or Ray runs it on the head
  submissionMode: SidecarMode  # with backoffLimit, an evicted job queues again whole
  backoffLimit: 3
  shutdownAfterJobFinishes: true  # or it keeps its GPU
  rayClusterSpec:
    rayVersion: 2.61.0  # as in the image
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", object-store-memory: "200000000"}
      template:
        spec:
          schedulerName: kai-scheduler
          containers:
            - name: ray
              image: localhost/devkit-workload:1
              resources:
                requests: {cpu: 100m, memory: 1Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {object-store-memory: "200000000"}
        template:
          spec:
            schedulerName: kai-scheduler
            # runtimeClassName: nvidia  # on nvkind
            containers:
              - name: ray
                image: localhost/devkit-workload:1
                resources:
                  requests: {cpu: 250m, memory: 2Gi}
                  limits: {nvidia.com/gpu: 1}
