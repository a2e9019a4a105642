# Ray work names its queue. What lacked the label before this rule came may still be edited and deleted.
resources:
  ray.io: [rayjobs, rayclusters, rayservices, raycronjobs]

validations:
  - expression: >-
      object.metadata.?labels[?'kai.scheduler/queue'].orValue('') != '' ||
      (request.operation == 'UPDATE' && oldObject.metadata.?labels[?'kai.scheduler/queue'].orValue('') == '')
    messageExpression: >-
      'this ' + request.kind.kind + ' names no queue: add the label `kai.scheduler/queue: QUEUE` under its own
      metadata.labels (`kubectl get queues` lists them)'
