# A Ray cluster that stays up: a head and one GPU worker, scheduled as a gang.
#   devkit kubectl apply -f manifests/raycluster.yaml
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: workbench
  labels:
    kai.scheduler/queue: team-a  # a label: KAI ignores an annotation
spec:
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
      minReplicas: 1  # the size of the gang; workers above it can be evicted singly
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
