# What kwok does for fake nodes and their pods. Neither gets an address, so nothing ever tries to reach them.

# devkit makes the nodes ready. This keeps them so, and without a stage for nodes kwok would tend no pod.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: revive}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - jq: {key: '.status.conditions[] | select(.type == "Ready").status', operator: NotIn, values: ["True"]}
  steps:
    - patch:
        subresource: status
        root: status
        template: |
          conditions: [{type: Ready, status: "True", lastHeartbeatTime: {{ Now | Quote }}}]
---
# A pod that asked for a fake node counts as running until it is deleted.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pretend}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .status.phase, operator: In, values: [Pending]}
      - jq:
          key: >-
            select(.spec.nodeSelector.type == "kwok" or any(.spec.tolerations[]?; .key == "kwok.x-k8s.io/node"))
            | .metadata.name
          operator: Exists
  steps:
    - patch:
        subresource: status
        root: status
        type: strategic
        template: |
          phase: Running
          message: this pod is on a kwok node, and runs nothing
          startTime: {{ Now | Quote }}
          conditions:
            - {type: Ready, status: "True", lastTransitionTime: {{ Now | Quote }}}
          containerStatuses:
          {{ range .spec.containers }}
            - name: {{ .name | Quote }}
              image: {{ .image | Quote }}
              ready: true
              state: {running: {startedAt: {{ Now | Quote }}}}
          {{ end }}
---
# One that came only because it tolerates every taint is real work, and must not seem to run.
# A DaemonSet would replace its pod without end, so that one stays Pending.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: refuse}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .status.phase, operator: In, values: [Pending]}
      - jq: {key: ".metadata.ownerReferences[]?.kind", operator: NotIn, values: [DaemonSet]}
      - jq:
          key: >-
            select(.spec.nodeSelector.type == "kwok" or any(.spec.tolerations[]?; .key == "kwok.x-k8s.io/node"))
            | .metadata.name
          operator: DoesNotExist
  steps:
    - patch:
        subresource: status
        root: status
        template: |
          phase: Failed
          reason: FakeNode
          message: a kwok node runs nothing; have this pod tolerate only the taints that it needs to
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: delete}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: Exists}
  steps:
    - delete: true
