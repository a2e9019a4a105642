"""Small manifests for probing a scheduler: queues, gangs, and pods that only hold their place."""

from typing import Any

from devkit.clusters.profile import Profile
from devkit.core.objects import GPU, HOST_LABEL, MANAGED, QUEUE_LABEL, SCHEDULER, Obj

UNLIMITED = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
ON_GPU_NODES = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}  # many clusters taint them
GROUP_LABEL = "devkit.dev/group"


def metadata(name: str, namespace: str | None = None, labels: dict[str, str] | None = None) -> Obj:
    """An object's metadata, with the label that marks it as devkit's."""
    fields: Obj = {"name": name}
    if namespace:
        fields["namespace"] = namespace
    fields["labels"] = MANAGED | (labels or {})
    return fields


def namespace(name: str) -> Obj:
    """A Namespace, marked as devkit's."""
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata(name)}


def queue(name: str, *, quota: float = 0, limit: float = -1, weight: float = 1, **spec: Any) -> Obj:
    """A Queue that limits only GPUs."""
    gpu = {"quota": quota, "limit": limit, "overQuotaWeight": weight}
    return {
        "apiVersion": "scheduling.run.ai/v2",
        "kind": "Queue",
        "metadata": metadata(name),
        "spec": {**spec, "resources": {"gpu": gpu, "cpu": UNLIMITED, "memory": UNLIMITED}},
    }


def idle_pod_spec(profile: Profile, gpus: int, *, node: str | None = None, scheduler: str = SCHEDULER) -> Obj:
    """The spec of a pod that holds some GPUs and sleeps."""
    container: Obj = {"name": "idle", "image": profile.image, "command": ["sleep", "3600"]}
    spec: Obj = {"schedulerName": scheduler, "terminationGracePeriodSeconds": 0, "containers": [container]}
    if gpus:
        container["resources"] = {"limits": {GPU: gpus}}
        if profile.runtime_class:
            spec["runtimeClassName"] = profile.runtime_class
    if node:
        spec |= pinned_to(node)
    return spec


def pinned_to(node: str) -> Obj:
    """The part of a pod spec that leaves the scheduler one node to choose, if the pod fits there."""
    return {"nodeSelector": {HOST_LABEL: node}, "tolerations": [ON_GPU_NODES]}


def toleration(text: str) -> Obj:
    """The toleration of a taint that is written KEY[=VALUE][:EFFECT]."""
    rest, _, effect = text.partition(":")
    key, has_value, value = rest.partition("=")
    match: Obj = {"operator": "Equal", "value": value} if has_value else {"operator": "Exists"}
    return {"key": key, **match, **({"effect": effect} if effect else {})}


def pod(name: str, namespace: str, spec: Obj, *, group: str, queue: str) -> Obj:
    """A Pod, labelled with its group and queue."""
    labels = {GROUP_LABEL: group, QUEUE_LABEL: queue}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata(name, namespace, labels), "spec": spec}


def pod_group(name: str, namespace: str, queue: str, size: int, *, priority: str = "train") -> Obj:
    """A PodGroup that starts only once `size` pods fit."""
    return {
        "apiVersion": "scheduling.run.ai/v2alpha2",
        "kind": "PodGroup",
        "metadata": metadata(name, namespace, {GROUP_LABEL: name, QUEUE_LABEL: queue}),
        "spec": {"minMember": size, "queue": queue, "priorityClassName": priority},
    }


def gang(name: str, namespace: str, queue: str, spec: Obj, size: int) -> list[Obj]:
    """A PodGroup and its `size` pods."""
    pods = [pod(f"{name}-{index}", namespace, spec, group=name, queue=queue) for index in range(size)]
    for member in pods:
        member["metadata"]["annotations"] = {"pod-group-name": name}
    return [pod_group(name, namespace, queue, size), *pods]
