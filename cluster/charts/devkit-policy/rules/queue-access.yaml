# Only those on a queue's list may put work in it, by any route that KAI follows to a queue.
# `variables.lists` comes from the engine: the data of each access ConfigMap.
readsAccessLists: true

resources:  # a write to a status or a binding can change labels and annotations too
  "": [pods, pods/status, pods/binding, bindings, replicationcontrollers, replicationcontrollers/status]
  apps:
    - deployments
    - replicasets
    - replicasets/status
    - statefulsets
    - statefulsets/status
    - daemonsets
    - daemonsets/status
  batch: [jobs, jobs/status, cronjobs, cronjobs/status]
  ray.io: [rayjobs, rayclusters, rayservices, raycronjobs]
  scheduling.run.ai: [podgroups]

matchConditions:
  - name: may-change-the-queue
    expression: >-
      request.operation == 'CREATE' || ['labels', 'annotations', 'ownerReferences'].exists(part,
        dyn(object.metadata)[?part] != dyn(oldObject.metadata)[?part]) ||
      (request.kind.kind != 'Pod' && dyn(object).?spec != dyn(oldObject).?spec)

variables:
  {{- /* An edit is judged by what it adds, so these are worked out for the object before and after. */}}
  {{- range $it, $object := dict "new" "dyn(object)" "old" "dyn(oldObject)" }}

  # The object whose labels KAI reads before the pod's.
  - name: {{ $it }}Top
    expression: >-
      request.kind.kind == 'CronJob' ? {{ $object }}.spec.jobTemplate : {{ $object }}

  # Each Ray kind keeps its cluster in another place.
  - name: {{ $it }}Ray
    expression: >-
      {{ $object }}.?spec.rayClusterSpec.or({{ $object }}.?spec.rayClusterConfig)
        .or({{ $object }}.?spec.jobTemplate.rayClusterSpec).or({{ $object }}.?spec).orValue({})

  # The pod, or the templates of pods.
  - name: {{ $it }}Pods
    expression: >-
      request.kind.kind == 'Pod' ? [{{ $object }}] :
      [variables.{{ $it }}Top.?spec.template, variables.{{ $it }}Ray.?headGroupSpec.template,
       {{ $object }}.?spec.submitterPodTemplate, {{ $object }}.?spec.jobTemplate.submitterPodTemplate]
        .map(pod, pod.hasValue(), pod.value()) +
      variables.{{ $it }}Ray.?workerGroupSpecs.orValue([]).map(group, group.template)

  # KubeRay can hand its pods to KAI whatever their template says.
  - name: {{ $it }}KaiPods
    expression: >-
      variables.{{ $it }}Pods.filter(pod,
        request.kind.group == 'ray.io' || pod.?spec.schedulerName.orValue('') == 'kai-scheduler')

  - name: {{ $it }}Parts
    expression: >-
      [{{ $object }}, variables.{{ $it }}Top] + variables.{{ $it }}Pods

  # Every queue that is named, and where KAI sends a pod that names none.
  - name: {{ $it }}Queues
    expression: >-
      variables.{{ $it }}Parts.map(part, part.?metadata.labels[?'kai.scheduler/queue'].orValue('')) +
      (request.kind.kind == 'PodGroup' ? [{{ $object }}.?spec.queue.orValue('')] : []) +
      variables.{{ $it }}KaiPods
        .filter(pod, ![variables.{{ $it }}Top, pod].exists(part,
          part.?metadata.labels[?'kai.scheduler/queue'].hasValue()))
        .map(pod, [variables.{{ $it }}Top.?metadata.labels.project.or(pod.?metadata.labels.project).orValue('')]
          .map(project, project == '' ? 'default-queue' : string(project) +
            pod.?metadata.labels[?'kai.scheduler/node-pool'].optMap(pool, '-' + string(pool)).orValue(''))[0])

  - name: {{ $it }}Groups
    expression: >-
      variables.{{ $it }}Pods.map(pod, pod.?metadata.annotations[?'pod-group-name'].orValue('')) +
      (request.kind.kind == 'Binding' ? [{{ $object }}.?metadata.annotations[?'pod-group-name'].orValue('')] : [])

  # KAI follows only the first owner, and none from an object that its pod-grouper is told to skip.
  - name: {{ $it }}Owners
    expression: >-
      size(variables.{{ $it }}KaiPods) == 0 ||
      variables.{{ $it }}Top.?metadata.annotations[?'kai.scheduler/skip-podgrouper'].orValue('') == 'true' ? [] :
      variables.{{ $it }}Parts.map(part, part.?metadata.ownerReferences[?0].uid.orValue(''))
  {{- end }}

  {{- range list "Queues" "Groups" "Owners" }}
  - name: added{{ . }}
    expression: >-
      variables.new{{ . }}.filter(name, name != '' && (request.operation == 'CREATE' || !(name in variables.old{{ . }})))
  {{- end }}

  - name: identities
    expression: >-
      ['user:' + request.userInfo.username] + request.userInfo.?groups.orValue([]).map(group, 'group:' + group)

  # The queues that are closed to this user, list by list.
  - name: closed
    expression: >-
      variables.lists.map(list, list.filter(queue,
        !string(list[queue]).split('\n').exists(line, line.trim() in variables.identities)))

  # A rule cannot look up a PodGroup, so one in a listed queue bears that queue's name: NAME.QUEUE.
  - name: refused
    expression: >-
      variables.closed.map(queues, queues.filter(queue,
        queue in variables.addedQueues || variables.addedGroups.exists(group, group.endsWith('.' + queue))
      )).filter(queues, size(queues) > 0)

validations:
  - expression: size(variables.refused) == 0
    messageExpression: >-
      string(request.userInfo.username) + ' may not use the queue ' + string(variables.refused[0][0]) +
      ': choose another, or ask to be added to its access list in {{ .Release.Namespace }}'

  - expression: >-
      request.kind.kind != 'PodGroup' || !variables.lists.exists(list, dyn(object).?spec.queue.orValue('') in list) ||
      (request.operation == 'UPDATE' && dyn(oldObject).?spec.queue == dyn(object).?spec.queue) ||
      object.metadata.name.endsWith('.' + dyn(object).spec.queue) || object.metadata.name.startsWith('pg-')
    messageExpression: >-
      'the queue ' + string(dyn(object).spec.queue) + ' has an access list, so name this PodGroup ' +
      string(object.metadata.name) + '.' + string(dyn(object).spec.queue) + ', also in its pods\' pod-group-name'

  # An owner, or a PodGroup that KAI named, may be in any queue.
  - expression: >-
      (size(variables.addedOwners) == 0 && !variables.addedGroups.exists(group, group.startsWith('pg-'))) ||
      variables.closed.all(queues, size(queues) == 0)
    messageExpression: >-
      'this ' + request.kind.kind + ' would take its queue from an owner or from a PodGroup named pg-*, and some
      queues are closed to ' + string(request.userInfo.username) + ': remove the ownerReferences, and give
      pod-group-name another name'
