"""Why pods have no node."""

from dataclasses import replace

from devkit.clusters import builders
from devkit.core.diagnosis import NO_FIX, Diagnosis, one_line, some
from devkit.core.objects import QUEUE_LABEL, SCHEDULER, Obj, dig, name_of, requested
from devkit.lint.pods import fraction
from devkit.pod.agent.contract import SERVER_LABEL
from devkit.queues import gangs
from devkit.queues.forecast import forecast
from devkit.queues.snapshot import Group, Pod, Snapshot
from devkit.why.facts import WorkloadFacts

IF_IT_LASTS = "wait a moment; if it lasts, see which component `devkit status` marks"
_HARMLESS_RACES = ("not found", "already exists", "been modified")  # in the warnings of KAI's pod grouper


def unplaced(case: WorkloadFacts, now: float) -> Diagnosis:
    """Explain why the workload's waiting pods have no node."""
    pod = case.waiting[0]
    scheduler = pod["spec"].get("schedulerName")
    if scheduler != SCHEDULER:
        answer = _scheduler_message(case) or "it has not answered"
        cause = f"pod {name_of(pod)} waits for {scheduler}, not for KAI: {answer}"
        fix = f"set schedulerName: {SCHEDULER} to run it in a queue"
        return Diagnosis("other-scheduler", cause, fix, _wants_gpus(case))
    for waiting in case.waiting:
        for fault in fraction(waiting, (), case.profile.why_no_fractions()):
            return Diagnosis("gpu-fraction", fault.message, fault.fix, about_gpus=True)
    if not case.pod_group:
        return _ungrouped(case, pod)
    if not case.snapshot:
        cause = f"KAI reports: {_scheduler_message(case) or 'nothing yet'}"
        fix = "for a closer answer, ask for the right to list the cluster's queues, nodes and pods"
        return Diagnosis("unschedulable", cause, fix, _wants_gpus(case))
    return _by_forecast(case, case.pod_group, case.snapshot, now)


def _by_forecast(case: WorkloadFacts, pod_group: Obj, snapshot: Snapshot, now: float) -> Diagnosis:
    name = name_of(pod_group)
    members = [pod for pod in case.alive if gangs.annotation(pod, gangs.POD_GROUP_ANNOTATION) == name]
    group = Group.from_object(pod_group, snapshot.priorities)
    group = replace(group, pods=tuple(map(Pod.from_object, members)))
    expected = forecast(snapshot, group, now)
    found = expected.diagnosis
    servers = {gangs.label(pod, SERVER_LABEL) for pod in members} - {None, ""}
    if found.reason == "incomplete" and servers == {"graph-keeper"}:
        cause = f"Dynamo's operator has not made the server's pods, and all {group.size} start together"
        return Diagnosis(
            "no-pods", cause, f"if it lasts, see {case.kubectl('describe dynamographdeployments')}"
        )
    if found.reason == "incomplete" and _more_pods_are_coming(case):
        cause = f"its controller is still making its pods, of which {group.size} start together"
        return Diagnosis("no-pods", cause, IF_IT_LASTS)
    if expected.verdict == "wait":
        core, elastic = group.split()
        if elastic and all(pod.node for pod in core):
            runs = f"it runs with its minimum of {group.size} pods or more"
            return replace(found, cause=f"{runs}, and the next waits: {found.cause}")
        return found

    # By the forecast it need not wait, so look for what the forecast leaves out.
    if expected.verdict == "start" and snapshot.leaving:
        leaving = some(f"{pod.namespace}/{pod.name}" for pod in snapshot.leaving)
        return Diagnosis("making-room", f"there is room for it once the pods {leaving} have gone", NO_FIX)
    message = _scheduler_message(case)
    levels = _required_levels(pod_group)
    if message and levels:
        cause = f"its pods must share one {some(levels)}, and KAI finds none with room: {message}"
        fix = "use smaller segments, or wait for a domain to empty"
        return Diagnosis("topology", cause, fix, _wants_gpus(case))
    if message and expected.verdict == "start":
        cause = f"{found.cause}, but KAI last reported: {message}"
        fix = "if it lasts, check the pods' volumes, ports, pod affinity and other resources"
        return Diagnosis("unschedulable", cause, fix, _wants_gpus(case))
    return replace(found, fix=IF_IT_LASTS)


def unplaced_submitter(case: WorkloadFacts) -> Diagnosis | None:
    """Explain a job whose gang has left no room for the pod that submits it, if that is so."""
    for pod in case.submitters:
        for condition in dig(pod, "status", "conditions", default=[]):
            if condition.get("reason") == "Unschedulable":
                said = one_line(condition.get("message", "")).partition(". ")[0]
                cause = (
                    f"its pods run, and KubeRay's submitter, which is not of the gang, has no node: {said}"
                )
                return Diagnosis("unschedulable", cause, "set submissionMode to HTTPMode, which needs no pod")
    return None


def _more_pods_are_coming(case: WorkloadFacts) -> bool:
    """Whether KubeRay has yet to make some of the gang. After an eviction it may make each pod twice."""
    if case.kind not in gangs.RAY_KINDS:
        return False
    if gangs.label(case.pod_group or {}, builders.GROUP_LABEL) == name_of(case.workload):
        return True  # devkit made this PodGroup for a pair, and counted exactly the pods of both halves
    wanted = sum(member.minimum for member in gangs.members_of(case.workload))
    return sum(pod in case.alive for pod in case.pods) < wanted


def misplaced_queue(case: WorkloadFacts) -> Diagnosis | None:
    """Explain a queue that was named in an annotation, where KAI does not look, if one was."""
    used = dig(case.pod_group, "spec", "queue")
    for holder in (case.workload, *case.pods):
        named = gangs.annotation(holder, QUEUE_LABEL)
        if used and named and named != used and not gangs.label(case.workload, QUEUE_LABEL):
            cause = f"it is in queue {used!r}, not {named!r}: KAI ignores {QUEUE_LABEL} as an annotation"
            return Diagnosis("queue", cause, "make it a label, and create the job again")
    return None


def _ungrouped(case: WorkloadFacts, pod: Obj) -> Diagnosis:
    name = gangs.annotation(pod, gangs.POD_GROUP_ANNOTATION)
    if name:
        cause = f"pod {name_of(pod)} belongs to PodGroup {name!r}, which does not exist"
        return Diagnosis("no-pod-group", cause, "create that PodGroup in the pod's namespace")
    for event in case.warnings_on(*case.waiting):
        harmless = any(words in event["message"] for words in _HARMLESS_RACES)
        if event["reason"] == "PodGrouperWarning" and not harmless:
            cause = f"KAI cannot make its PodGroup: {one_line(event['message'])}"
            return Diagnosis("no-pod-group", cause, "correct what the message names")
    return Diagnosis("starting", "KAI has not made its PodGroup yet", IF_IT_LASTS)


def _wants_gpus(case: WorkloadFacts) -> bool:
    return any(requested(pod["spec"]) for pod in case.waiting)


def _scheduler_message(case: WorkloadFacts) -> str:
    """The scheduler's own words."""
    for condition in dig(case.waiting[0], "status", "conditions", default=[]):
        if condition["type"] == "PodScheduled" and condition.get("message"):
            return one_line(condition["message"])
    conditions = dig(case.pod_group, "status", "schedulingConditions", default=[])
    return one_line(conditions[-1].get("message", "")) if conditions else ""


def _required_levels(pod_group: Obj) -> list[str]:
    parts = [pod_group["spec"], *dig(pod_group, "spec", "subGroups", default=[])]
    levels = [dig(part, "topologyConstraint", "requiredTopologyLevel") for part in parts]
    return [level for level in levels if level]
