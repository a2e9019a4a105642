"""Reading a live cluster's queues, nodes and pods. Nothing here needs more than the right to get and list."""

import gc
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from devkit.clusters.cluster import Cluster
from devkit.core.errors import DevkitError
from devkit.core.objects import Obj, name_of
from devkit.queues.gangs import STOCK_PRIORITIES, label
from devkit.queues.nodes import Node
from devkit.queues.snapshot import Group, Pod, Snapshot
from devkit.queues.tree import Queue, QueueTree
from devkit.system.api import Forbidden, NotFound
from devkit.system.kube import Kube

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class Unreadable(DevkitError):
    """The login may not list what a snapshot needs."""


def snapshot(cluster: Cluster) -> Snapshot:
    """Each list is read a page at a time, and each object is cut down as it arrives."""
    kube = cluster.kube
    with _collector_paused(), ThreadPoolExecutor(1) as beside:
        pods = beside.submit(_pods, kube)  # the server prepares their pages while the rest is parsed
        try:
            tree = QueueTree(map(_queue, queue_objects(cluster)))
            classes = list_if_allowed(kube, "PriorityClass")
            priorities = {name_of(obj): obj.get("value", 0) for obj in classes} or STOCK_PRIORITIES
            nodes = [Node.from_object(obj) for obj in kube.each("Node")]
            groups = [Group.from_object(obj, priorities) for obj in kube.each("PodGroup")]
            return Snapshot.assemble(tree, nodes, groups, pods.result(), priorities)
        except Forbidden as error:
            fix = "get the right to list queues, podgroups, nodes and pods: see manifests/viewer-role.yaml"
            raise Unreadable(error.problem, fix=fix) from error


@contextmanager
def _collector_paused() -> Iterator[None]:
    """JSON has no cycles, and searching each page for them costs as much as parsing it."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def queue_objects(cluster: Cluster) -> list[Obj]:
    try:
        return cluster.kube.list("Queue")
    except NotFound as error:
        fix = "install the stack there, or name another cluster"
        raise DevkitError(f"KAI is not installed in {cluster.name!r}", fix=fix) from error


def _queue(obj: Obj) -> Queue:
    try:
        return Queue.from_object(obj)
    except ValueError as error:  # the API server takes any text as a duration
        raise DevkitError(f"queue {name_of(obj)!r}: {error}", fix="correct it in the cluster") from error


def _pods(kube: Kube) -> list[Pod]:
    """A reservation pod holds the GPU that fractional pods share, and their fractions are counted instead."""
    pods = kube.each("Pod", fields=_UNFINISHED)
    return [Pod.from_object(obj) for obj in pods if label(obj, "app") != "kai-resource-reservation"]


def list_if_allowed(kube: Kube, kind: str) -> list[Obj]:
    try:
        return kube.list(kind)
    except Forbidden:
        return []
