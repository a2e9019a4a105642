# The profile names the workload image, which everyone who submits a job needs. It holds nothing secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: devkit-profile-reader
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [devkit-profile]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: devkit-profile-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: devkit-profile-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
