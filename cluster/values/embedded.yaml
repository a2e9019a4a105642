# The upstream programs run as processes here, so only our own charts are installed.
kai: {enabled: false}
kuberay: {enabled: false}
kyverno: {enabled: false}
prometheus: {enabled: false}
base: {priorityClasses: true}
