"""Reading a live cluster's queues, nodes and pods. Nothing here needs more than the right to get and list."""

from devkit.model import lint
from devkit.model.objects import Obj, condition_holds, dig
from devkit.stack.cluster import Cluster
from devkit.system.api import Forbidden
from devkit.system.kube import Kube

# A job may tolerate any other taint, such as the one that many clusters put on their GPU nodes.
_NOT_FOR_JOBS = ("kwok.x-k8s.io/node", "node-role.kubernetes.io/control-plane")


def for_lint(cluster: Cluster) -> lint.Cluster:
    """Without the right to list nodes or priority classes, lint does without them."""
    return lint.Cluster(
        queues=cluster.kube.list("Queue"),
        nodes=[node for node in _if_allowed(cluster.kube, "Node") if _takes_jobs(node)],
        priority_classes=_if_allowed(cluster.kube, "PriorityClass"),
        runtime_class=cluster.profile.runtime_class,
    )


def _takes_jobs(node: Obj) -> bool:
    return (
        condition_holds(node, "Ready")
        and not dig(node, "spec", "unschedulable")
        and not any(taint["key"] in _NOT_FOR_JOBS for taint in dig(node, "spec", "taints", default=[]))
    )


def _if_allowed(kube: Kube, kind: str) -> list[Obj]:
    try:
        return kube.list(kind)
    except Forbidden:
        return []
