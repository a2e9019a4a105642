"""Reading Kubernetes objects, which devkit handles as the plain dicts that the API sends."""

from datetime import datetime
from typing import Any

from devkit.core.units import quantity

Obj = dict[str, Any]

GPU = "nvidia.com/gpu"
SCHEDULER = "kai-scheduler"
QUEUE_LABEL = "kai.scheduler/queue"
RUN_LABEL = "devkit.dev/run"
GYM_LABEL = "devkit.dev/gym"
HOST_LABEL = "kubernetes.io/hostname"
MANAGED = {"app.kubernetes.io/managed-by": "devkit"}
# A job may tolerate any other taint, such as the one that many clusters put on their GPU nodes.
_NOT_FOR_JOBS = ("kwok.x-k8s.io/node", "node-role.kubernetes.io/control-plane")


def dig(value: Any, *keys: str, default: Any = None) -> Any:
    """`value[key1][key2]...`, or `default` where the way ends."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return default if value is None else value


def name_of(obj: Obj) -> str:
    return str(obj["metadata"]["name"])


def moment(timestamp: str | None) -> float:
    """A Kubernetes time in seconds since 1970, or 0 if it is none."""
    try:
        return datetime.fromisoformat((timestamp or "").replace("Z", "+00:00")).timestamp()
    except ValueError:
        return 0


def condition_holds(obj: Obj, kind: str) -> bool:
    conditions = dig(obj, "status", "conditions", default=[])
    return any(entry["type"] == kind and entry["status"] == "True" for entry in conditions)


def is_bound(pod: Obj) -> bool:
    return bool(dig(pod, "spec", "nodeName"))


def is_finished(pod: Obj) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def is_leaving(obj: Obj) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def is_schedulable(node: Obj) -> bool:
    """Whether a pod that asks for a GPU, and tolerates nothing else, may land on this node."""
    taints = dig(node, "spec", "taints", default=[])
    return (
        condition_holds(node, "Ready")
        and not dig(node, "spec", "unschedulable")
        and all(taint["effect"] == "PreferNoSchedule" or taint["key"] == GPU for taint in taints)
    )


def takes_jobs(node: Obj) -> bool:
    return (
        condition_holds(node, "Ready")
        and not dig(node, "spec", "unschedulable")
        and not any(taint["key"] in _NOT_FOR_JOBS for taint in dig(node, "spec", "taints", default=[]))
    )


def allocatable(node: Obj, resource: str = GPU) -> float:
    return quantity(dig(node, "status", "allocatable", resource, default=0))


def requested(pod_spec: Obj, resource: str = GPU) -> float:
    """What a pod takes from its node. A limit with no request counts as the request."""

    def amount(container: Obj) -> float:
        limit = dig(container, "resources", "limits", resource, default=0)
        return quantity(dig(container, "resources", "requests", resource, default=limit))

    inits = pod_spec.get("initContainers") or []
    sidecars = [container for container in inits if container.get("restartPolicy") == "Always"]
    return max([sum(map(amount, [*(pod_spec.get("containers") or []), *sidecars])), *map(amount, inits)])
