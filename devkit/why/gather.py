"""Gathering what `devkit.why` reasons from."""

import contextlib
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

from devkit.clusters.cluster import Cluster
from devkit.core.diagnosis import Diagnosis
from devkit.core.names import suggest
from devkit.core.objects import Obj, dig, is_bound, name_of
from devkit.queues import gangs, live
from devkit.queues.nodes import Node
from devkit.queues.snapshot import Snapshot
from devkit.system.api import ApiError, Forbidden, NotFound
from devkit.system.kube import Kube
from devkit.why import Case, diagnose, pods, setbacks
from devkit.why.case import created, happened

KINDS = (*gangs.WORKLOAD_KINDS, "PodGroup")
_TELLING = "type=Warning,reason!=Unschedulable,reason!=FailedScheduling,reason!=Unhealthy"
_GROUPED = ",reason!=PodGrouperWarning"  # healthy pods get these too

# A caller that keeps asking reads this many of the cluster's pods a second, on average, and no more.
_PODS_PER_SECOND = 100
_snapshots: WeakKeyDictionary[Kube, tuple[Snapshot, float]] = WeakKeyDictionary()


def explain(cluster: Cluster, name: str, namespace: str) -> Diagnosis | None:
    """`name` may be `KIND/NAME`. None if there is no such object, and no pod of that name was evicted."""
    kube = cluster.kube
    prefix, _, name = name.rpartition("/")
    kinds = [kind for kind in KINDS if prefix.lower() in ("", kind.lower(), f"{kind.lower()}s")]
    if not name.strip("."):
        return None
    if workload := _first(kube, kinds, name, namespace):
        return diagnose(_case(cluster, workload), time.time())
    if "Pod" in kinds:
        victim = re.compile(rf"[Pp]od:? {re.escape(f'{namespace}/{name}')}( |$)")
        about = [event for event in _evictions(kube, namespace) if victim.search(event["message"])]
        if last := max(about, key=happened, default=None):
            return setbacks.eviction(last, _evictor(kube, last))
    return None


def near_name(cluster: Cluster, name: str, namespace: str) -> str:
    """The fix for a name that `explain` does not find."""
    found = (obj for kind in gangs.WORKLOAD_KINDS for obj in _each(cluster.kube, kind, namespace))
    names = {name_of(obj) for obj in found if not dig(obj, "metadata", "ownerReferences")}
    return suggest(name, names) if names else "pass --namespace if it is in another"


def _case(cluster: Cluster, workload: Obj) -> Case:
    kube, namespace = cluster.kube, workload["metadata"]["namespace"]
    ray_cluster = None
    if cluster_name := dig(workload, "status", "rayClusterName"):
        ray_cluster = _first(kube, ["RayCluster"], cluster_name, namespace)
    own = _pods_of(kube, ray_cluster or workload)
    group = _group_name(workload, own)
    pod_group = _first(kube, ["PodGroup"], group, namespace)
    peers = []
    if pod_group and (workload["kind"] == "Pod" or not dig(pod_group, "metadata", "ownerReferences")):
        names = set(map(name_of, own))
        peers = [pod for pod in _pods_of(kube, pod_group) if name_of(pod) not in names]

    evictions = [e for e in _evictions(kube, namespace, group) if happened(e) >= created(workload)]
    case = Case(
        workload,
        own,
        peers,
        pod_group,
        ray_cluster,
        warnings=list(_each(kube, "Event", namespace, _TELLING + (_GROUPED if pod_group else ""))),
        evictions=evictions,
        evictor=_evictor(kube, max(evictions, key=happened)) if evictions else None,
        profile=cluster.profile,
    )
    placed = next(filter(is_bound, case.alive), None)
    node = placed and _if_allowed(kube, "Node", placed["spec"]["nodeName"])
    return replace(
        case,
        log=_last_words(kube, case),
        snapshot=_snapshot(cluster) if case.waiting and pod_group else None,
        on_fake_nodes=bool(node and Node.from_object(node).fake),
    )


def _pods_of(kube: Kube, owner: Obj) -> list[Obj]:
    name, namespace = name_of(owner), owner["metadata"]["namespace"]
    match owner["kind"]:
        case "Pod":
            return [owner]
        case "RayCluster":
            return kube.list("Pod", namespace, labels=f"ray.io/cluster={name}") if len(name) < 64 else []
        case "Job":
            return kube.list("Pod", namespace, labels=f"controller-uid={owner['metadata']['uid']}")
        case "PodGroup":
            everyone = kube.each("Pod", namespace)
            return [pod for pod in everyone if gangs.annotation(pod, gangs.POD_GROUP_ANNOTATION) == name]
    return []


def _group_name(workload: Obj, own: list[Obj]) -> str:
    if workload["kind"] == "PodGroup":
        return name_of(workload)
    names = (gangs.annotation(pod, gangs.POD_GROUP_ANNOTATION) for pod in sorted(own, key=is_bound))
    generated = f"pg-{name_of(workload)}-{workload['metadata']['uid']}"
    return next(filter(None, names), None) or gangs.pod_group_name(workload) or generated


def _snapshot(cluster: Cluster) -> Snapshot | None:
    snapshot, expiry = _snapshots.get(cluster.kube, (None, 0))
    if time.monotonic() >= expiry:
        try:
            snapshot = live.snapshot(cluster)
        except live.Unreadable:
            return None
        size = len(snapshot.outside) + sum(len(group.pods) for group in snapshot.groups)
        _snapshots[cluster.kube] = snapshot, time.monotonic() + size / _PODS_PER_SECOND
    return snapshot


def _last_words(kube: Kube, case: Case) -> str:
    if crash := pods.crash(case):
        pod, status, _ = crash
        path = kube.path("Pod", name_of(pod), pod["metadata"]["namespace"]) + "/log"
        previous = "true" if "running" in status["state"] else None
        query = {"container": status["name"], "tailLines": 40, "limitBytes": 2**16, "previous": previous}
        with contextlib.suppress(ApiError):
            return kube.api.text("GET", path, query=query, timeout=10)
    return ""


def _evictions(kube: Kube, namespace: str, group: str | None = None) -> list[Obj]:
    events = _each(kube, "Event", namespace, "involvedObject.kind=PodGroup,reason!=Unschedulable")
    events = (event for event in events if event["reason"] in ("Evict", setbacks.STALE))
    return [event for event in events if group in (None, event["involvedObject"]["name"])]


def _evictor(kube: Kube, event: Obj) -> Obj | None:
    name, namespace = setbacks.evictor_of(event)
    return _if_allowed(kube, "PodGroup", name, namespace) if name else None


def _first(kube: Kube, kinds: list[str], name: str, namespace: str) -> Obj | None:
    """Being forbidden one kind matters only if no other has the name."""
    refusal = None
    for kind in kinds:
        try:
            if found := kube.find(kind, name, namespace):
                return found
        except Forbidden as error:
            refusal = error
    if refusal:
        raise refusal
    return None


def _if_allowed(kube: Kube, kind: str, name: str, namespace: str | None = None) -> Obj | None:
    try:
        return kube.find(kind, name, namespace)
    except Forbidden:
        return None


def _each(kube: Kube, kind: str, namespace: str, fields: str | None = None) -> Iterator[Obj]:
    with contextlib.suppress(Forbidden, NotFound):
        yield from kube.each(kind, namespace, fields=fields)
