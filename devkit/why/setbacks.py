"""Pods that were taken away. Only events remember these."""

import re

from devkit.core.diagnosis import Diagnosis, clock, one_line
from devkit.core.objects import Obj, dig
from devkit.why.case import Case, created, happened

HOST_MEMORY_LOW = "HostMemoryLow"
STALE = "StaleJob"


def latest(case: Case, since: float = 0) -> Diagnosis | None:
    ended = [event for event in case.warnings if event["reason"] == HOST_MEMORY_LOW and case.had_pod(event)]
    evictions = [event for event in case.evictions if event["reason"] != STALE or _ended_stale(case, event)]
    event = max([*evictions, *ended], key=happened, default=None)
    if not event or happened(event) < since:
        return None
    return host_memory(event) if event["reason"] == HOST_MEMORY_LOW else eviction(event, case.evictor)


def _ended_stale(case: Case, event: Obj) -> bool:
    """KAI repeats StaleJob each second, which uses up the PodGroup's allowance of events before the Evict.

    So a gang that stayed stale, and has none of its pods from then, is taken to have been evicted.
    """
    return event.get("count", 1) >= 10 and all(created(pod) > happened(event) for pod in case.alive)


def host_memory(event: Obj) -> Diagnosis:
    pod = event["involvedObject"]["name"]
    return Diagnosis(
        "memory",
        f"the node ended pod {pod} at {clock(happened(event))}. {one_line(event['message'])}",
        "free memory on the host, or make the job use less",
    )


def evictor_of(event: Obj) -> tuple[str, str]:
    """The name and namespace of the PodGroup that an Evict event made room for; empty if there is none."""
    notes = dig(event, "metadata", "annotations", default={})
    return notes.get("evictor-pod-group-name", ""), notes.get("evictor-pod-group-namespace", "")


def eviction(event: Obj, evictor: Obj | None) -> Diagnosis:
    """The message says `preempted` for every action, so the annotation decides."""
    name, namespace = evictor_of(event)
    owner = re.sub(r"^pg-(.+)-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$", r"\1", name)
    who, queue = f"{namespace}/{owner}", dig(evictor, "spec", "queue")
    evicted = f"it was evicted at {clock(happened(event))}"
    action = dig(event, "metadata", "annotations", "evictor-action-type")
    match action or event["reason"]:
        case "reclaim":
            claimant = f"queue {queue!r}" if queue else "another queue"
            cause = f"{evicted}, when {claimant} reclaimed what it had borrowed, for {who}"
            return Diagnosis("reclaimed", cause, "stay within the queue's quota, or resume from a checkpoint")
        case "preempt":
            cause = f"{evicted}, preempted by {who}, which has a higher priority in the same queue"
            return Diagnosis("preempted", cause, "raise its priority class, or the queue's preemptMinRuntime")
        case "consolidation":
            cause = f"{evicted}, when KAI repacked the nodes to fit {who}"
            return Diagnosis("repacked", cause, "resume from a checkpoint, or make it non-preemptible")
        case "stalegangeviction" | "StaleJob":
            return Diagnosis(
                "stale-gang",
                "it was evicted as a stale gang, and not by reclaim: "
                f"at {clock(happened(event))} too few of its pods were running",
                "find the pod that ended first; if some may finish early, lower the gang's minimum",
            )
    return Diagnosis("evicted", f"{evicted}: {one_line(event['message'])}", "start it again")
