base:
  enabled: true
  priorityClasses: true  # KAI's chart is not installed here
queues:
  enabled: true
  gpus: 2  # `devkit up` passes the cluster's own count
