# Everyone who submits a job needs the workload image and the address of Prometheus. Neither is a secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: devkit-profile-reader
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [devkit-profile, devkit-prometheus]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: devkit-profile-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: devkit-profile-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
