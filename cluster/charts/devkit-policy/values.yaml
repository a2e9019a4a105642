# kyverno: ValidatingPolicies. native: ValidatingAdmissionPolicies, which the API server runs itself.
engine: kyverno

# false lets everything through, with a warning and an audit record for what would be rejected.
enforce: true

# Who may use which queue. A queue that is not listed is open to all.
#   team-a: {users: [alice@example.com], groups: [research]}
access: {}

# These make objects out of others that the rules have already judged, so the rules let them pass.
controllers:
  - system:serviceaccount:kuberay-system:kuberay-operator
  - system:serviceaccount:kai-scheduler:pod-grouper
  - system:kube-controller-manager
  - system:serviceaccount:kube-system:cronjob-controller
  - system:serviceaccount:kube-system:daemon-set-controller
  - system:serviceaccount:kube-system:deployment-controller
  - system:serviceaccount:kube-system:job-controller
  - system:serviceaccount:kube-system:replicaset-controller
  - system:serviceaccount:kube-system:replication-controller
  - system:serviceaccount:kube-system:statefulset-controller

# More user names of that sort. Whoever may create their kind of workload may then use any queue.
extraControllers: []
