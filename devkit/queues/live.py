"""Reading a live cluster's queues, nodes and pods. Nothing here needs more than the right to get and list."""

from devkit.model import lint
from devkit.model.objects import Obj, takes_jobs
from devkit.stack.cluster import Cluster
from devkit.system.api import Forbidden
from devkit.system.kube import Kube


def for_lint(cluster: Cluster) -> lint.Cluster:
    """Without the right to list nodes or priority classes, lint does without them."""
    return lint.Cluster(
        queues=cluster.kube.list("Queue"),
        nodes=[node for node in _if_allowed(cluster.kube, "Node") if takes_jobs(node)],
        priority_classes=_if_allowed(cluster.kube, "PriorityClass"),
        runtime_class=cluster.profile.runtime_class,
    )


def _if_allowed(kube: Kube, kind: str) -> list[Obj]:
    try:
        return kube.list(kind)
    except Forbidden:
        return []
