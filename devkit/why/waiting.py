"""Why pods have no node."""

from dataclasses import replace

from devkit.core.diagnosis import NO_FIX, Diagnosis, one_line, some
from devkit.core.objects import QUEUE_LABEL, SCHEDULER, Obj, dig, name_of
from devkit.queues import gangs
from devkit.queues.forecast import forecast
from devkit.queues.snapshot import Group, Pod
from devkit.why.case import Case

_IF_IT_LASTS = "wait a moment; if it lasts, see which component `devkit status` marks"


def unplaced(case: Case, now: float) -> Diagnosis:
    pod = case.waiting[0]
    if (scheduler := pod["spec"].get("schedulerName")) != SCHEDULER:
        cause = (
            f"pod {name_of(pod)} waits for {scheduler}, not for KAI: {_report(case) or 'it has not answered'}"
        )
        return Diagnosis("other-scheduler", cause, f"set schedulerName: {SCHEDULER} to run it in a queue")
    if not case.pod_group:
        return _ungrouped(case, pod)
    report = _report(case)
    if not case.snapshot:
        fix = "for a closer answer, ask for the right to list the cluster's queues, nodes and pods"
        return Diagnosis("unschedulable", f"KAI reports: {report or 'nothing yet'}", fix)

    name = name_of(case.pod_group)
    group = Group.from_object(case.pod_group, case.snapshot.priorities)
    members = [pod for pod in case.alive if gangs.annotation(pod, gangs.POD_GROUP_ANNOTATION) == name]
    group = replace(group, pods=tuple(map(Pod.from_object, members)))
    outlook = forecast(case.snapshot, group, now)
    found = outlook.diagnosis
    if outlook.verdict == "wait":
        core, elastic = group.split()
        if elastic and all(pod.node for pod in core):
            cause = (
                f"it runs with its minimum of {group.size} pods or more, and the next waits: {found.cause}"
            )
            return replace(found, cause=cause)
        return found
    if outlook.verdict == "start" and (leaving := case.snapshot.leaving):
        going = some(f"{pod.namespace}/{pod.name}" for pod in leaving)
        return Diagnosis("making-room", f"there is room for it once the pods {going} have gone", NO_FIX)
    if report and (levels := _required_levels(case.pod_group)):
        cause = f"its pods must share one {some(levels)}, and KAI finds none with room: {report}"
        return Diagnosis("topology", cause, "use smaller segments, or wait for a domain to empty")
    if report and outlook.verdict == "start":
        fix = "if it lasts, check the pods' volumes, ports, pod affinity and other resources"
        return Diagnosis("unschedulable", f"{found.cause}, but KAI last reported: {report}", fix)
    return replace(found, fix=_IF_IT_LASTS)


def misplaced_queue(case: Case) -> Diagnosis | None:
    """A queue that was named where KAI does not look."""
    used = dig(case.pod_group, "spec", "queue")
    for holder in (case.workload, *case.pods):
        named = gangs.annotation(holder, QUEUE_LABEL)
        if used and named and named != used and not gangs.label(case.workload, QUEUE_LABEL):
            cause = f"it is in queue {used!r}, not {named!r}: KAI ignores {QUEUE_LABEL} as an annotation"
            return Diagnosis("queue", cause, "make it a label, and create the job again")
    return None


def _ungrouped(case: Case, pod: Obj) -> Diagnosis:
    if name := gangs.annotation(pod, gangs.POD_GROUP_ANNOTATION):
        cause = f"pod {name_of(pod)} belongs to PodGroup {name!r}, which does not exist"
        return Diagnosis("no-pod-group", cause, "create that PodGroup in the pod's namespace")
    for event in case.warnings_on(*case.waiting):
        harmless = any(
            words in event["message"] for words in ("not found", "already exists", "been modified")
        )
        if event["reason"] == "PodGrouperWarning" and not harmless:
            cause = f"KAI cannot make its PodGroup: {one_line(event['message'])}"
            return Diagnosis("no-pod-group", cause, "correct what the message names")
    return Diagnosis("starting", "KAI has not made its PodGroup yet", _IF_IT_LASTS)


def _report(case: Case) -> str:
    """The scheduler's own words."""
    for condition in dig(case.waiting[0], "status", "conditions", default=[]):
        if condition["type"] == "PodScheduled" and condition.get("message"):
            return one_line(condition["message"])
    conditions = dig(case.pod_group, "status", "schedulingConditions", default=[])
    return one_line(conditions[-1].get("message", "")) if conditions else ""


def _required_levels(pod_group: Obj) -> list[str]:
    parts = [pod_group["spec"], *dig(pod_group, "spec", "subGroups", default=[])]
    return [level for part in parts if (level := dig(part, "topologyConstraint", "requiredTopologyLevel"))]
