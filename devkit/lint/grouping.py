"""Rules for how KAI reads a workload: whether it sees it at all, its labels, and the size of its gang."""

from collections.abc import Iterator

from devkit.core.names import is_dns_label, suggest
from devkit.core.objects import QUEUE_LABEL, SCHEDULER, Obj, dig
from devkit.lint.findings import Fault, LintContext, error, warning
from devkit.queues import gangs
from devkit.queues.gangs import RAY_KINDS, Keys, Member, annotation, label, members_of
from devkit.queues.tree import DEFAULT_QUEUE

_TOPOLOGY = "kai.scheduler/topology"
_PLACEMENTS = (f"{_TOPOLOGY}-required-placement", f"{_TOPOLOGY}-preferred-placement")
_LABELS = (QUEUE_LABEL, gangs.PRIORITY_LABEL, gangs.RAY_PRIORITY_LABEL, gangs.PREEMPTIBILITY_LABEL)
_ANNOTATIONS = (gangs.MIN_MEMBER_ANNOTATION, gangs.SKIP_GROUPER_ANNOTATION, _TOPOLOGY, *_PLACEMENTS)


def is_for_kai(workload: Obj, scene: LintContext) -> bool:
    """Whether KAI will schedule it, or its author thinks so."""
    members = members_of(workload)
    return (
        (workload["kind"] in RAY_KINDS and scene.kuberay_plugin)
        or any(member.spec.get("schedulerName") == SCHEDULER for member in members)
        or _mentions_queue(workload, members)
    )


def _mentions_queue(workload: Obj, members: tuple[Member, ...]) -> bool:
    holders = [workload, *(member.template for member in members)]
    return any(label(holder, QUEUE_LABEL) or annotation(holder, QUEUE_LABEL) for holder in holders)


def check_outsider(workload: Obj, scene: LintContext) -> Iterator[Fault]:
    """Warn of Ray work that is not meant for KAI, on a cluster that has queues."""
    if workload["kind"] in RAY_KINDS and scene.complete:
        message = f"it has no {QUEUE_LABEL} label, so it would run outside the queues"
        fix = f"add that label, and set schedulerName: {SCHEDULER} in each pod template"
        yield warning(("metadata", "labels"), message, fix)


def check(workload: Obj, scene: LintContext) -> Iterator[Fault]:
    """Check that KAI would make of a workload the gang that its author means."""
    members = members_of(workload)
    yield from _scheduler(workload, members, scene)
    yield from _misplaced(workload, members)
    if gangs.is_grouped_by_hand(workload):
        for member in members:
            if member.pods and not annotation(member.template, gangs.POD_GROUP_ANNOTATION):
                message = f"KAI makes no PodGroup for it, and {_pods(member)} name none, so they would wait"
                yield error(member.keys, message, f"annotate the template with {gangs.POD_GROUP_ANNOTATION}")
        return
    yield from _queue(workload, members)
    yield from _priority(workload, members, scene)
    if workload["kind"] == "Job":
        yield from _job_gang(workload, members[0])
    elif workload["kind"] in RAY_KINDS:
        yield from _ray_gang(workload, members)


def _pods(member: Member) -> str:
    is_ray_group = "headGroupSpec" in member.keys or "workerGroupSpecs" in member.keys
    return f"the pods of {member.name!r}" if is_ray_group else "its pods"


def _scheduler(workload: Obj, members: tuple[Member, ...], scene: LintContext) -> Iterator[Fault]:
    is_ray = workload["kind"] in RAY_KINDS
    if is_ray and scene.kuberay_plugin:
        return
    outside = [member for member in members if member.spec.get("schedulerName") != SCHEDULER]
    fix = f"set schedulerName: {SCHEDULER} in each pod template"
    if is_ray:
        fix += ", or pass --kuberay-plugin if KubeRay sets it"
    if len(outside) == len(members):
        message = f"it names a queue, but no pod names {SCHEDULER}, so it would run outside the queue"
        yield warning((*members[0].keys, "spec", "schedulerName"), message, fix)
    else:
        for member in outside:
            message = f"{_pods(member)} lack schedulerName: {SCHEDULER}, so KAI never sees the whole gang"
            report = error if member.minimum else warning
            yield report((*member.keys, "spec", "schedulerName"), message, fix)
    submitter = ("spec", "submitterPodTemplate", "spec", "schedulerName")
    if dig(workload, *submitter) == SCHEDULER:
        message = "the submitter pod is in none of the gang's subgroups, so KAI may leave it pending"
        yield warning(submitter, message, "leave the submitter to the default scheduler")


def _misplaced(workload: Obj, members: tuple[Member, ...]) -> Iterator[Fault]:
    """Labels that were written as annotations, and the reverse."""
    holders: dict[Keys, Obj] = {(): workload}
    for member in members:
        holders[member.keys] = member.template
    for keys, holder in holders.items():
        for key in _LABELS:
            if annotation(holder, key) and not label(holder, key) and not label(workload, key):
                message = f"{key} is an annotation, and KAI reads it only as a label"
                if key == QUEUE_LABEL:
                    message += f"; the queue in use is {gangs.gang_of(workload).queue!r}"
                yield warning((*keys, "metadata", "annotations", key), message, "move it to metadata.labels")
        for key in _ANNOTATIONS:
            if label(holder, key) and not annotation(holder, key):
                message = f"{key} is a label, and KAI reads it only as an annotation"
                yield warning((*keys, "metadata", "labels", key), message, "move it to metadata.annotations")


def _queue(workload: Obj, members: tuple[Member, ...]) -> Iterator[Fault]:
    queue = gangs.gang_of(workload).queue
    if not _mentions_queue(workload, members) and queue == DEFAULT_QUEUE:
        message = f"it has no {QUEUE_LABEL} label, so it lands in {DEFAULT_QUEUE!r}"
        yield warning(("metadata", "labels"), message, f"add {QUEUE_LABEL} to metadata.labels")
    own = [label(member.template, QUEUE_LABEL) for member in members]
    for member, name in zip(members, own, strict=True):
        if name and name != queue:
            message = f"{_pods(member)} name queue {name!r}, but a gang has one queue, and KAI uses {queue!r}"
            yield warning((*member.keys, "metadata", "labels", QUEUE_LABEL), message, "name one queue")
    if any(own) and not own[0] and not label(workload, QUEUE_LABEL):
        message = f"only workers have the {QUEUE_LABEL} label, and the first pod that KAI sees decides"
        yield warning(("metadata", "labels"), message, f"label the {workload['kind']} itself")
    elif workload["kind"] in RAY_KINDS and queue != DEFAULT_QUEUE and not label(workload, QUEUE_LABEL):
        message = f"it has no {QUEUE_LABEL} label of its own, so devkit's policy rejects it"
        yield warning(("metadata", "labels"), message, f"add {QUEUE_LABEL}: {queue} to metadata.labels")


def _priority(workload: Obj, members: tuple[Member, ...], scene: LintContext) -> Iterator[Fault]:
    classes = {gangs.priority_class_of(workload, member): member for member in reversed(members)}
    for name, member in classes.items():
        if name and name not in scene.priorities and scene.complete:
            yield _unknown_class(name, member, scene)
    names = sorted({name or gangs.DEFAULT_CLASS for name in classes})
    if len(names) > 1:
        message = f"its pods have the priority classes {', '.join(map(repr, names))}, but a gang has one"
        yield warning(("metadata",), message, f"label the {workload['kind']} with {gangs.PRIORITY_LABEL}")


def _unknown_class(name: str, member: Member, scene: LintContext) -> Fault:
    unknown = f"priority class {name!r} is not known"
    fix = suggest(name, scene.priorities)
    if name != member.spec.get("priorityClassName"):  # a label names it
        message = f"{unknown}; without it KAI uses {gangs.DEFAULT_CLASS!r} instead"
        return warning(("metadata", "labels"), message, fix)
    report = error if scene.cluster.priority_classes else warning  # only a live cluster makes it certain
    keys = (*member.keys, "spec", "priorityClassName")
    return report(keys, f"{unknown}; without it Kubernetes refuses its pods", fix)


def _job_gang(job: Obj, member: Member) -> Iterator[Fault]:
    key = gangs.MIN_MEMBER_ANNOTATION
    if member.pods and member.minimum > member.pods:
        message = f"{key} is {member.minimum}, but the Job runs {member.pods} at a time, so none would start"
        yield error(
            ("metadata", "annotations", key), message, "lower it, or raise parallelism and completions"
        )
    elif member.pods > 1 and member.request() and not annotation(job, key):
        yield warning(
            ("spec", "parallelism"),
            f"its {member.pods} pods are not a gang: KAI starts each as it fits",
            f'annotate the Job itself with {key}: "{member.pods}", or with "1" if the pods are independent',
        )


def _ray_gang(workload: Obj, members: tuple[Member, ...]) -> Iterator[Fault]:
    _, cluster = gangs.ray_cluster_of(workload)
    for member in members:
        placed = [key for key in _PLACEMENTS if annotation(member.template, key)]
        if placed and not annotation(member.template, _TOPOLOGY):
            keys = (*member.keys, "metadata", "annotations", placed[0])
            yield error(keys, f"{placed[0]} names a level of no topology", f"add {_TOPOLOGY} beside it")

    for member, group in zip(members[1:], cluster.get("workerGroupSpecs") or [], strict=True):
        keys = member.keys[:-1]
        subject = f"group {member.name!r}"
        least, wanted, most = gangs.replicas_of(group)
        if not is_dns_label(member.name):
            message = (
                f"groupName {member.name!r} is not a lower-case DNS label, so KAI cannot make its PodGroup"
            )
            yield error((*keys, "groupName"), message, "use up to 63 lower-case letters, digits and '-'")
        if least > wanted:
            message = f"{subject} has minReplicas {least} and replicas {wanted}, so KAI makes no PodGroup"
            yield error((*keys, "minReplicas"), message, f"set replicas to {least} or more")
        elif not least and wanted > most:
            message = f"{subject} has replicas {wanted} and maxReplicas {most}: KAI waits for pods never made"
            yield error((*keys, "replicas"), message, "lower replicas, or raise maxReplicas")
        elif group.get("suspend") and wanted:
            message = f"{subject} is suspended, but KAI still waits for its pods"
            yield warning((*keys, "suspend"), message, "set its replicas and minReplicas to 0")
        elif member.minimum < member.pods and not cluster.get("enableInTreeAutoscaling"):
            yield warning(
                (*keys, "minReplicas"),
                f"{subject} has minReplicas {least} and replicas {wanted} with no autoscaler: "
                f"KAI may start it with {member.minimum} of its {member.pods} pods",
                "make the two equal, so that all start together",
            )
