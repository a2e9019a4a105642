# A GRPO trainer and its Gym on two Ray clusters: one gang, one registry, and a watcher on each head.
#   devkit kubectl apply -f manifests/pair/
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata:
  name: rl-pair
spec:
  queue: team-a
  minMember: 3  # the trainer's head and worker, and the Gym's head
  priorityClassName: train
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rl
  labels: {kai.scheduler/queue: team-a}
  annotations: {kai.scheduler/skip-podgrouper: "true"}  # or KAI makes a PodGroup for each half
spec:
  entrypoint: >-  # the sidecar submits only once, so it waits for Ray's job agent
    python -m devkit.pod.workloads.grpo
    $(until true 2>/dev/null </dev/tcp/localhost/52365; do sleep 0.2; done)
  entrypointNumGpus: 1
  submissionMode: SidecarMode
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", object-store-memory: "200000000"}
      template:
        metadata:
          annotations: {pod-group-name: rl-pair}
        spec:
          schedulerName: kai-scheduler
          serviceAccountName: nemo-rl-endpoint-registry
          containers:
            - name: ray
              image: localhost/devkit-workload:1
              resources:
                requests: {cpu: 100m, memory: 1Gi}
            - name: peer-watcher
              image: localhost/devkit-workload:1  # any image with Python will do
              command: [python, -m, devkit_agent.watcher]
              workingDir: /opt/agent
              env:
                - {name: JOB_ID, value: rl}
                - {name: TRAINER_CLUSTER_NAME, value: rayjobs/rl}
                - {name: SELF_CLUSTER_NAME, value: rayjobs/rl}
                - {name: PEER_CLUSTER_NAME, value: rl-gym}
              volumeMounts: [{name: agent, mountPath: /opt/agent/devkit_agent}]
          volumes: [{name: agent, configMap: {name: devkit-agent}}]
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {object-store-memory: "200000000"}
        template:
          metadata:
            annotations: {pod-group-name: rl-pair}
          spec:
            schedulerName: kai-scheduler
            serviceAccountName: nemo-rl-endpoint-registry
            # runtimeClassName: nvidia  # on nvkind
            containers:
              - name: ray
                image: localhost/devkit-workload:1
                env:  # with these, the workload asks the registry for its Gym
                  - {name: JOB_ID, value: rl}
                  - {name: TRAINER_CLUSTER_NAME, value: rayjobs/rl}
                resources:
                  requests: {cpu: 250m, memory: 2Gi}
                  limits: {nvidia.com/gpu: 1}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: rl-gym
  labels: {kai.scheduler/queue: team-a}
  annotations: {kai.scheduler/skip-podgrouper: "true"}
spec:
  rayVersion: 2.61.0
  authOptions: {mode: token}
  headGroupSpec:
    rayStartParams: {object-store-memory: "200000000"}
    template:
      metadata:
        annotations: {pod-group-name: rl-pair}
      spec:
        schedulerName: kai-scheduler
        serviceAccountName: nemo-rl-endpoint-registry
        containers:
          - name: ray
            image: localhost/devkit-workload:1
            resources:
              requests: {cpu: 100m, memory: 1Gi}
          - name: gym
            image: localhost/devkit-workload:1
            command: [python, -m, devkit.pod.workloads.gym, --job-id, rl]
            env:
              - {name: TRAINER_CLUSTER_NAME, value: rayjobs/rl}
          - name: peer-watcher
            image: localhost/devkit-workload:1
            command: [python, -m, devkit_agent.watcher]
            workingDir: /opt/agent
            env:
              - {name: JOB_ID, value: rl}
              - {name: TRAINER_CLUSTER_NAME, value: rayjobs/rl}
              - {name: SELF_CLUSTER_NAME, value: rl-gym}
              - {name: PEER_CLUSTER_NAME, value: rayjobs/rl}
            volumeMounts: [{name: agent, mountPath: /opt/agent/devkit_agent}]
        volumes: [{name: agent, configMap: {name: devkit-agent}}]
