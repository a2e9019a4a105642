"""What KAI makes of a RayJob, RayCluster, Job or Pod: which pods start together, where, and how urgently.

The objects are live ones, or manifests whose shape lint accepts.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from devkit.core.objects import QUEUE_LABEL, Obj, dig, requested
from devkit.queues.tree import DEFAULT_QUEUE, RESOURCES

Keys = tuple[str | int, ...]  # the way from an object to one of its values

RAY_KINDS = ("RayJob", "RayCluster")
WORKLOAD_KINDS = (*RAY_KINDS, "Job", "Pod")
HEAD_GROUP = "headgroup"

PRIORITY_LABEL = "priorityClassName"
RAY_PRIORITY_LABEL = "ray.io/priority-class-name"
PREEMPTIBILITY_LABEL = "kai.scheduler/preemptibility"
MIN_MEMBER_ANNOTATION = "kai.scheduler/batch-min-member"
SKIP_GROUPER_ANNOTATION = "kai.scheduler/skip-podgrouper"
POD_GROUP_ANNOTATION = "pod-group-name"

STOCK_PRIORITIES = {"train": 50, "build-preemptible": 75, "build": 100, "inference": 125}
DEFAULT_CLASS = "train"
PREEMPTIBILITY = {"preemptible": True, "non-preemptible": False}
NON_PREEMPTIBLE_FROM = 100


def _container(cpu: str, memory: str) -> Obj:
    return {"resources": {"requests": {"cpu": cpu, "memory": memory}}}


# What KubeRay adds to the pods that it makes.
_SUBMITTER = _container("500m", "200Mi")
_AUTOSCALER = _container("500m", "512Mi")
_WAIT_FOR_HEAD = _container("200m", "256Mi")


@dataclass(frozen=True)
class Member:
    """Pods made from one template."""

    name: str
    minimum: int  # how many must start together
    pods: int  # how many are made; those above the minimum are elastic
    template: Obj
    keys: Keys  # of the template
    added: tuple[Obj, ...] = ()  # containers that the operator adds
    added_init: tuple[Obj, ...] = ()

    @property
    def spec(self) -> Obj:
        return self.template.get("spec") or {}

    def request(self, resource: str = "gpu") -> float:
        """What one pod takes from its queue, in the queue's units."""
        if resource == "gpu" and (fraction := annotation(self.template, "gpu-fraction")):
            return float(fraction) * int(annotation(self.template, "gpu-fraction-num-devices") or 1)
        spec = {
            "containers": [*dig(self.spec, "containers", default=[]), *self.added],
            "initContainers": [*dig(self.spec, "initContainers", default=[]), *self.added_init],
        }
        return round(requested(spec, RESOURCES[resource].key) / RESOURCES[resource].scale, 6)


@dataclass(frozen=True)
class Gang:
    queue: str
    priority_class: str
    priority: int
    preemptible: bool
    members: tuple[Member, ...]

    @property
    def size(self) -> int:
        return sum(member.minimum for member in self.members)

    def total(self, resource: str = "gpu") -> float:
        """What must be free for the gang to start, in the queue's units."""
        return round(sum(member.minimum * member.request(resource) for member in self.members), 6)


def gang_of(
    workload: Obj, priorities: Mapping[str, int] = STOCK_PRIORITIES, pod_group: Obj | None = None
) -> Gang:
    """`priorities` are the cluster's classes. A `pod_group`, live or hand-made, overrules the labels."""
    members = members_of(workload)
    holders = [workload, *(member.template for member in members)]
    if pod_group:
        queue, priority_class, preemptibility = (
            dig(pod_group, "spec", key) for key in ("queue", "priorityClassName", "preemptibility")
        )
    else:
        queue = _first_label(holders, QUEUE_LABEL) or _first_label(holders, "project")
        priority_class = next(filter(None, (priority_class_of(workload, member) for member in members)), None)
        preemptibility = _first_label(holders, PREEMPTIBILITY_LABEL)
    return Gang(queue or DEFAULT_QUEUE, *rank(priority_class, preemptibility, priorities), members)


def rank(
    priority_class: str | None, preemptibility: str | None, priorities: Mapping[str, int]
) -> tuple[str, int, bool]:
    """The class that KAI uses, its priority, and whether the work is preemptible."""
    name = priority_class if priority_class and priority_class in priorities else DEFAULT_CLASS
    priority = priorities.get(name, STOCK_PRIORITIES[DEFAULT_CLASS])
    return name, priority, PREEMPTIBILITY.get(preemptibility or "", priority < NON_PREEMPTIBLE_FROM)


def members_of(workload: Obj) -> tuple[Member, ...]:
    """Empty for a RayJob that runs on an existing cluster."""
    if workload["kind"] == "Pod":
        return (Member("pod", 1, 1, workload, ()),)
    if workload["kind"] == "Job":
        pods = int(dig(workload, "spec", "parallelism", default=1))
        pods = min(pods, int(dig(workload, "spec", "completions", default=pods)))
        minimum = int(annotation(workload, MIN_MEMBER_ANNOTATION) or 1)
        return (Member("pod", minimum, pods, dig(workload, "spec", "template"), ("spec", "template")),)

    keys, cluster = ray_cluster_of(workload)
    if not cluster:
        return ()
    added = [_SUBMITTER] if dig(workload, "spec", "submissionMode") == "SidecarMode" else []
    if cluster.get("enableInTreeAutoscaling"):
        resources = dig(cluster, "autoscalerOptions", "resources")
        added.append({"resources": resources} if resources else _AUTOSCALER)
    head = cluster["headGroupSpec"]["template"]
    members = [Member(HEAD_GROUP, 1, 1, head, (*keys, "headGroupSpec", "template"), tuple(added))]
    for index, group in enumerate(cluster.get("workerGroupSpecs") or []):
        least, wanted, most = replicas_of(group)
        hosts = 0 if group.get("suspend") else int(dig(group, "numOfHosts", default=1))
        members.append(
            Member(
                name=group["groupName"],
                minimum=(least or wanted) * hosts,
                pods=max(least, min(wanted, most)) * hosts,
                template=group["template"],
                keys=(*keys, "workerGroupSpecs", index, "template"),
                added_init=(_WAIT_FOR_HEAD,),
            )
        )
    return tuple(members)


def ray_cluster_of(workload: Obj) -> tuple[Keys, Obj]:
    """Where the spec of the Ray cluster is, and that spec. It is empty if the workload makes no cluster."""
    if workload["kind"] == "RayCluster":
        return ("spec",), workload["spec"]
    borrowed = dig(workload, "spec", "clusterSelector")
    return ("spec", "rayClusterSpec"), {} if borrowed else dig(workload, "spec", "rayClusterSpec", default={})


def replicas_of(group: Obj) -> tuple[int, int, int]:
    """A worker group's minReplicas, replicas and maxReplicas, with KubeRay's defaults."""
    least, wanted = (int(group.get(key) or 0) for key in ("minReplicas", "replicas"))
    return least, wanted, int(dig(group, "maxReplicas", default=2**31 - 1))


def priority_class_of(workload: Obj, member: Member) -> str | None:
    """The class that these pods ask for, whether or not it exists."""
    return (
        (label(workload, RAY_PRIORITY_LABEL) if workload["kind"] in RAY_KINDS else None)
        or _first_label([workload, member.template], PRIORITY_LABEL)
        or member.spec.get("priorityClassName")
    )


def is_grouped_by_hand(workload: Obj) -> bool:
    """Whether KAI leaves it to the user to make the PodGroup."""
    if (
        workload["kind"] == "Pod"
        and pod_group_name(workload)
        and not dig(workload, "metadata", "ownerReferences")
    ):
        return True
    holders = [workload, *(member.template for member in members_of(workload))]
    return any(annotation(holder, SKIP_GROUPER_ANNOTATION) == "true" for holder in holders)


def pod_group_name(workload: Obj) -> str | None:
    """The PodGroup that the workload's pods say they belong to."""
    names = (annotation(member.template, POD_GROUP_ANNOTATION) for member in members_of(workload))
    return next(filter(None, names), None)


def label(holder: Obj, key: str) -> Any:
    return dig(holder, "metadata", "labels", key)


def annotation(holder: Obj, key: str) -> Any:
    return dig(holder, "metadata", "annotations", key)


def _first_label(holders: list[Obj], key: str) -> Any:
    return next(filter(None, (label(holder, key) for holder in holders)), None)
