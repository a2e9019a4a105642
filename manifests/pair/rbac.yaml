# What the pods of the pair may touch. The registry is created by server-side apply, so a Role can name it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nemo-rl-endpoint-registry
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nemo-rl-endpoint-registry
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nemo-rl-endpoints-rl]
    verbs: [get, watch, create, patch, delete]
  - apiGroups: [ray.io]
    resources: [rayjobs]
    resourceNames: [rl]
    verbs: [get, watch, patch]
  - apiGroups: [ray.io]
    resources: [rayclusters]
    resourceNames: [rl-gym]
    verbs: [watch, delete]
  - apiGroups: [ray.io]
    resources: [rayclusters]  # KubeRay makes up the name of the trainer's
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nemo-rl-endpoint-registry
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nemo-rl-endpoint-registry}
subjects:
  - {kind: ServiceAccount, name: nemo-rl-endpoint-registry}
